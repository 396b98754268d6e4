//! Whether an operation stays inside the trial's own database.

use bson::{Bson, Document};

use super::Operation;
use super::commands::name_of;

/// Commands that act on the database that they are sent to, and on nothing else.
#[rustfmt::skip]
const LOCAL_COMMANDS: &[&str] = &[
    "aggregate", "buildInfo", "collMod", "collStats", "count", "create", "createIndexes", "dbStats", "delete",
    "distinct", "drop", "dropIndexes", "explain", "find", "findAndModify", "getMore", "hello", "insert", "killCursors",
    "listCollections", "listIndexes", "ping", "update",
];

/// How an operation reaches beyond the trial's database.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Reach {
    /// "getSiblingDB"
    pub what: String,
    /// The other database that it writes to.
    pub written: Option<String>,
    /// The body of a raw command.
    pub command: Option<Document>,
}

impl Operation {
    pub fn reach(&self) -> Option<Reach> {
        let what = self.reaches_beyond()?;
        Some(Reach { what, written: self.database.clone().filter(|_| self.writes()), command: self.command() })
    }

    fn reaches_beyond(&self) -> Option<String> {
        if self.database.is_some() {
            return Some(if self.method.name == "adminCommand" { self.method.name } else { "getSiblingDB" }.to_owned());
        }
        let command = self.command();
        if let Some(name) = command.as_ref().map(name_of).filter(|name| !LOCAL_COMMANDS.contains(name)) {
            return Some(format!("the command `{name}`"));
        }
        let names_database = command.as_ref().is_some_and(command_names_database)
            || self.pipeline().iter().flatten().any(stage_names_database);
        names_database.then(|| "a pipeline that names another database".to_owned())
    }
}

fn command_names_database(command: &Document) -> bool {
    let mut stages = command.get_array("pipeline").into_iter().flatten().filter_map(Bson::as_document);
    stages.any(stage_names_database) || command.get_document("explain").is_ok_and(command_names_database)
}

fn stage_names_database(stage: &Document) -> bool {
    let merge_into = stage.get_document("$merge").and_then(|merge| merge.get_document("into"));
    [stage.get_document("$out"), merge_into].iter().flatten().any(|target| target.contains_key("db"))
}
