//! Makes `lab`'s cluster pass for the one that a client was set up for.

use std::collections::BTreeMap;

use bson::{Bson, Document};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Disguise {
    /// In place of the replica set's own name.
    pub set_name: Option<String>,
    /// For each name that may log in, the database that has its user. SCRAM's proof does not cover the database, so a
    /// login can be sent to another one than the client names.
    pub logins: BTreeMap<String, String>,
    /// No member changes its role. So the primary can answer what is sent to a secondary, and no real lag shows. And the
    /// proxy can say when heartbeats come.
    pub is_steady: bool,
}

/// The login of one connection.
pub struct Login<'a> {
    databases: &'a BTreeMap<String, String>,
    /// Of the login that has begun.
    database: Option<&'a str>,
}

pub fn is_login(command: &str) -> bool {
    matches!(command, "saslStart" | "saslContinue" | "authenticate")
}

impl<'a> Login<'a> {
    pub fn new(disguise: &'a Disguise) -> Self {
        Self { databases: &disguise.logins, database: None }
    }

    /// A `hello` may ask how a user can log in, and may take the first step.
    pub fn redirect(&mut self, mut command: Document) -> Document {
        if let Some(Bson::String(user)) = command.get_mut("saslSupportedMechs")
            && let Some((name, database)) =
                user.split_once('.').and_then(|(_, name)| self.databases.get_key_value(name))
        {
            *user = format!("{database}.{name}");
        }
        if let Ok(first_step) = command.get_document_mut("speculativeAuthenticate") {
            self.step(first_step, "db");
        }
        if command.contains_key("saslStart") || command.contains_key("saslContinue") {
            self.step(&mut command, "$db");
        }
        command
    }

    fn step(&mut self, step: &mut Document, database_key: &str) {
        if step.contains_key("saslStart") {
            self.database = user_name(step).and_then(|name| self.databases.get(&name)).map(String::as_str);
        }
        if let Some(database) = self.database {
            step.insert(database_key, database);
        }
    }
}

/// SCRAM's first message is `n,,n=NAME,r=NONCE`.
fn user_name(first_step: &Document) -> Option<String> {
    let message = std::str::from_utf8(first_step.get_binary_generic("payload").ok()?).ok()?;
    Some(message.split(',').nth(2)?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "="))
}

#[cfg(test)]
mod tests {
    use bson::{Binary, doc, spec::BinarySubtype};

    use super::*;

    fn first_step(name: &str, key: &str, database: &str) -> Document {
        let payload = Binary { subtype: BinarySubtype::Generic, bytes: format!("n,,n={name},r=1").into() };
        doc! { "saslStart": 1, "payload": payload, key: database }
    }

    #[test]
    fn each_step_of_a_known_login_goes_to_its_database_and_no_other_does() {
        let disguise = Disguise { logins: [("a,b".to_owned(), "own".to_owned())].into(), ..Disguise::default() };
        let mut login = Login::new(&disguise);
        let hello = |database: &str| {
            let first_step = first_step("a=2Cb", "db", database);
            doc! { "hello": 1, "saslSupportedMechs": format!("{database}.a,b"), "speculativeAuthenticate": first_step }
        };
        let next_step = |database: &str| doc! { "saslContinue": 1, "$db": database };
        assert_eq!(login.redirect(hello("shop")), hello("own"));
        assert_eq!(login.redirect(next_step("shop")), next_step("own"));
        assert_eq!(login.redirect(first_step("c", "$db", "shop")), first_step("c", "$db", "shop"));
        assert_eq!(login.redirect(next_step("shop")), next_step("shop"));
    }
}
