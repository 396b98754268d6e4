//! Names that pasted code uses and a scenario lacks, and what to write instead.

use std::sync::LazyLock;

use regex::Regex;

use crate::problem::Problem;
use crate::scenario::sources::OWN_PROGRAM;

type Advice = &'static [(&'static str, &'static str)];

const GLOBALS: Advice = &[
    (
        "require module exports",
        "a scenario is an ES module: use import and export. To test a program that needs packages, use `lab app`",
    ),
    ("mongoose", OWN_PROGRAM),
    (
        "MongoClient Mongo connect client",
        "lab makes the connection: write db.getMongo() for it, and use the `db` that the function is given",
    ),
    ("db", "it is the first argument of setup, transaction and verify, and lab.db in a script"),
    ("setTimeout setInterval", "write sleep(ms), or until(name, condition)"),
    ("MongoError MongoServerError MongoBulkWriteError", "test error.code or error.hasErrorLabel(…)"),
    ("Buffer Binary", "write BinData(0, base64)"),
    ("rs sh", "use lab.stepDown() and the other faults, or db.adminCommand(…)"),
    ("process fetch Deno", "a scenario reaches the database and nothing else"),
];

const MEMBERS: Advice = &[
    ("insert", "write insertOne or insertMany"),
    ("update", "write updateOne or updateMany"),
    ("remove", "write deleteOne or deleteMany"),
    ("save", "write replaceOne with { upsert: true }"),
    ("count itcount size", "write countDocuments(filter), or toArray().length"),
    ("ensureIndex", "write createIndex"),
    ("indexes listIndexes", "write getIndexes()"),
    ("dropIndexes", "write dropIndex for each"),
    ("initializeOrderedBulkOp initializeUnorderedBulkOp", "write bulkWrite"),
    ("watch", "a scenario has no change streams: poll with until, or test your own program with `lab app`"),
    ("pretty", "leave it out"),
    ("tryNext", "write next()"),
    ("collation maxTimeMS readConcern readPref comment allowDiskUse", "pass it in the options of find or aggregate"),
    ("explain", "write db.runCommand({ explain: … })"),
    ("renameCollection", "write db.adminCommand({ renameCollection: … })"),
    ("dropDatabase", "leave it out: each trial gets an empty database, which lab drops"),
    ("listCollections getCollectionInfos", "write db.getCollectionNames()"),
    ("dropCollection", "write db.NAME.drop()"),
    ("command admin stats serverStatus currentOp hello version", "write db.runCommand(…) or db.adminCommand(…)"),
    ("db", "write getDB(name)"),
    ("withSession", "write startSession(), and endSession() in a finally"),
    ("connect close", "leave it out: lab opens and closes the connection"),
    ("eq neq", "write assert.deepStrictEqual or check"),
];

fn find(advice: Advice, name: &str) -> Option<&'static str> {
    advice.iter().find(|(names, _)| names.split(' ').any(|each| each == name)).map(|(_, advice)| *advice)
}

pub fn global(name: &str) -> Option<&'static str> {
    find(GLOBALS, name)
}

pub fn member(name: &str) -> Option<&'static str> {
    find(MEMBERS, name)
}

/// QuickJS says only "not a function", so the name is looked for in the source, from the line of the call on.
pub fn function(source: &str, methods_of_db: &[&str]) -> Option<Problem> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\bdb)?\s*\.(\w+)\(").expect("a valid pattern"));
    CALL.captures_iter(source).find_map(|call| {
        let name = call.get(2)?.as_str();
        let is_on_db = call.get(1).is_some();
        let problem = match member(name) {
            _ if is_on_db && !methods_of_db.contains(&name) => {
                Problem::unknown("a database", "method", name, methods_of_db)
            }
            Some(_) if ["then", "catch", "finally"].contains(&name) => {
                Problem::mistake(format!("this value has no method `{name}`"))
            }
            _ => return None,
        };
        Some(Problem {
            help: member(name).map(str::to_owned).or(problem.help.clone()),
            is_unknown_name: true,
            ..problem
        })
    })
}
