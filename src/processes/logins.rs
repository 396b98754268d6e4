//! Makes the user's logins work on `lab`'s cluster.
//!
//! Each becomes a user in a database of its own, to which the proxy sends the login whatever its `authSource`.

use std::collections::BTreeMap;

use bson::doc;
use futures_util::future::join_all;
use itertools::Itertools;

use super::Inherited;
use crate::data::LOGIN_DATABASES;
use crate::mongo::Failure;
use crate::problem::{Context, Problem, Result};

/// Of those in connection strings. A project's tests may have any number, and each takes time to create.
const MOST_KNOWN: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    pub name: String,
    pub password: String,
}

/// Each with its database. Of two with one name, the first counts.
pub struct Logins {
    given: Vec<(Login, String)>,
    /// Those of connection strings.
    known: Vec<(Login, String)>,
}

impl Login {
    /// A value of `--mongo-login`. Also notes its secret.
    pub fn parse(text: &str) -> Result<Self> {
        let Some((name, password)) =
            text.split_once(':').filter(|(name, password)| !name.is_empty() && !password.is_empty())
        else {
            return Err(Problem::mistake("--mongo-login needs a name and a password").help("write it as NAME:PASSWORD"));
        };
        crate::secret::stand_in(password);
        Ok(Self { name: name.to_owned(), password: password.to_owned() })
    }

    async fn create(&self, client: &mongodb::Client, number: usize) -> Result<(Self, String), Failure> {
        let database = client.database(&format!("{LOGIN_DATABASES}{number}"));
        database.run_command(doc! { "dropAllUsersFromDatabase": 1 }).await?;
        // The cluster checks no rights.
        database.run_command(doc! { "createUser": &self.name, "pwd": &self.password, "roles": [] }).await?;
        Ok((self.clone(), database.name().to_owned()))
    }
}

impl Logins {
    pub async fn create(client: &mongodb::Client, given: &[Login], inherited: &Inherited) -> Result<Self> {
        // The fewest that MongoDB takes, since each login is hashed here, and again by each program that starts.
        let rounds = doc! { "setParameter": 1, "scramIterationCount": 5000, "scramSHA256IterationCount": 5000 };
        client
            .database("admin")
            .run_command(rounds)
            .await
            .map_err(Failure::from)
            .or_trouble("cannot prepare the servers")?;
        let mut logins = Self { given: Vec::new(), known: Vec::new() };
        for (number, login) in given.iter().enumerate() {
            let doing = format!("MongoDB does not take the login of {}", login.name);
            logins.given.push(login.create(client, number).await.or_mistake(doing)?);
        }
        let known = inherited.connection_strings.iter().filter_map(|string| string.login.as_ref()).unique();
        let known = known.take(MOST_KNOWN).collect_vec();
        for login in &known {
            crate::secret::stand_in(&login.password);
        }
        let created = join_all((given.len()..).zip(known).map(|(number, login)| login.create(client, number))).await;
        // One that MongoDB does not take is a placeholder, and works on no other cluster either.
        logins.known.extend(created.into_iter().flatten());
        Ok(logins)
    }

    /// The database of each name. `likeliest` are the logins that belong to the address that a program has asked for.
    pub fn databases(&self, likeliest: &[&Login]) -> BTreeMap<String, String> {
        let known = self.known.iter().sorted_by_key(|(login, _)| !likeliest.contains(&login));
        let all = self.given.iter().chain(known).unique_by(|(login, _)| &login.name);
        all.map(|(login, database)| (login.name.clone(), database.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_logins_with_one_name_the_flag_wins_and_then_that_of_the_address() {
        let login = |text: &str| (Login::parse(text).unwrap(), text.to_owned());
        let logins = Logins { given: vec![login("a:1")], known: ["a:2", "b:3", "b:4"].map(login).to_vec() };
        assert_eq!(logins.databases(&[]).into_values().collect_vec(), ["a:1", "b:3"]);
        assert_eq!(logins.databases(&[&login("a:2").0, &login("b:4").0]).into_values().collect_vec(), ["a:1", "b:4"]);
    }
}
