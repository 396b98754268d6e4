//! What a scenario can ask of `lab`, with its arguments checked.

use std::time::Duration;

use bson::{Bson, Document};
use mongodb::options::TransactionOptions;

use crate::fault::{FAIL_COMMAND_DATA, Nodes, When};
use crate::mongo::value::{Style, render};
use crate::mongo::{Args, Failure, Fields, Operation, TRANSACTION_OPTIONS, transaction_options};
use crate::problem::{Problem, Result};
use crate::results::Outcome;
use crate::text::shortened;
use crate::trial::Judgement;

pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);
pub const LONGEST_VALUE: usize = 2000;
const LONGEST_NAME: usize = 1000;
const LONGEST_PRINT: usize = 100_000;

pub enum Call {
    /// On a named session, or else on the function's own `db`.
    Send(Option<usize>, SessionCall),
    Print(String),
    Anywhere(Anywhere),
    Reject(String),
    ExpectViolation(String),
    History(Outcome, u64),
    Lab(Lab),
}

pub enum SessionCall {
    Operate(Box<Operation>),
    Start(Box<TransactionOptions>),
    Commit,
    Abort,
}

/// The calls that mean the same in every function that may wait.
pub enum Anywhere {
    Check(String, Judgement),
    Observe(String, String),
    Skip(String),
    Sleep(Duration),
    Until(String, Duration),
    NotYet,
    UntilEnded,
}

/// The calls of `script` and `meanwhile`.
pub enum Lab {
    Version,
    Session(String),
    Background(String, Option<usize>, SessionCall),
    Blocked(usize),
    Join(usize),
    WithTransaction(usize, Box<TransactionOptions>),
    /// What the body threw: a database error, or something else.
    BodyEnded(usize, Result<(), Option<Box<Failure>>>),
    Oplog(usize),
    ServerLog(Option<i64>),
    Fault(FaultSpec),
    Undo(usize),
}

pub enum FaultSpec {
    Pause(Nodes),
    Kill(Nodes),
    StepDown,
    SetParameter(String, Bson),
    FailCommand(Document, When),
    LoseReplies(String, When),
}

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "send", "check", "expectError", "observe", "print", "skip", "sleep", "until", "notYet", "untilEnded", "reject",
    "expectViolation", "history", "version", "session", "background", "blocked", "join", "withTransaction", "bodyEnded",
    "oplog", "serverLog", "undo", "pause", "kill", "stepDown", "setParameter", "failCommand", "loseReplies",
];

impl Call {
    /// `failures` are the errors that the running function has met, which it names by their index.
    pub fn parse(name: &str, values: Vec<Bson>, failures: &[Failure]) -> Result<Self> {
        let name = NAMES.iter().find(|each| **each == name).expect("the prelude makes only these calls");
        if *name == "check" && values.get(2) == Some(&Bson::Undefined) {
            return Err(
                Problem::mistake("check: `expected` is undefined").help("leave it out to expect true, or pass null")
            );
        }
        let mut args = Args::new(name, values);
        let failure = |args: &mut Args| Ok(args.optional::<u64>("error")?.and_then(|id| failures.get(id as usize)));
        let call = match *name {
            "send" => return send(args).map(|(session, command)| Self::Send(session, command)),
            "background" => {
                let name = label(&mut args)?;
                return send(args).map(|(session, command)| Self::Lab(Lab::Background(name, session, command)));
            }
            "print" => return Ok(Self::Print(args.rest().iter().map(printed).collect::<Vec<_>>().join(" "))),
            "check" => {
                let (name, actual) = (label(&mut args)?, args.required("actual")?);
                let expected =
                    Some(args.required("expected")?).filter(|it| *it != Bson::Undefined).unwrap_or(true.into());
                Self::Anywhere(Anywhere::Check(name, Judgement::of_value(&actual, &expected)))
            }
            "expectError" => {
                let (name, expected) = (label(&mut args)?, args.fields("expected", &["code", "label", "kind"])?);
                Self::Anywhere(Anywhere::Check(name, Judgement::of_error(expected, failure(&mut args)?)?))
            }
            "observe" => {
                let (name, value) = (label(&mut args)?, args.required("value")?);
                Self::Anywhere(Anywhere::Observe(name, render(&value, Style::Json, LONGEST_VALUE)))
            }
            "skip" => Self::Anywhere(Anywhere::Skip(shortened(&args.required::<String>("reason")?, LONGEST_NAME))),
            "sleep" => Self::Anywhere(Anywhere::Sleep(args.required("ms")?)),
            "until" => {
                Self::Anywhere(Anywhere::Until(label(&mut args)?, args.optional("timeout")?.unwrap_or(DEFAULT_WAIT)))
            }
            "notYet" => Self::Anywhere(Anywhere::NotYet),
            "untilEnded" => Self::Anywhere(Anywhere::UntilEnded),
            "reject" => Self::Reject(shortened(&args.required::<String>("reason")?, LONGEST_NAME)),
            "expectViolation" => Self::ExpectViolation(label(&mut args)?),
            "history" => {
                let outcome =
                    bson::deserialize_from_bson(args.required("outcome")?).expect("the prelude names an outcome");
                Self::History(outcome, args.required("offset")?)
            }
            "bodyEnded" => {
                let (session, threw): (_, bool) = (index(&mut args)?, args.required("threw")?);
                let error = failure(&mut args)?.cloned().map(Box::new);
                Self::Lab(Lab::BodyEnded(session, if threw { Err(error) } else { Ok(()) }))
            }
            _ => Self::Lab(lab(&mut args)?),
        };
        args.end().map(|()| call)
    }
}

fn printed(value: &Bson) -> String {
    value.as_str().map_or_else(|| render(value, Style::Shell, LONGEST_VALUE), |text| shortened(text, LONGEST_PRINT))
}

/// The name of a check, a wait, a session or a background call.
fn label(args: &mut Args) -> Result<String> {
    let name: String = args.required("name")?;
    if name.chars().nth(LONGEST_NAME).is_some() {
        return Err(Problem::mistake(format!("{}: a name can have at most {LONGEST_NAME} characters", args.call)));
    }
    Ok(name)
}

fn index(args: &mut Args) -> Result<usize> {
    args.required::<u64>("index").map(|index| index as usize)
}

fn options(args: &mut Args) -> Result<Box<TransactionOptions>> {
    transaction_options(&mut args.fields("options", &TRANSACTION_OPTIONS)?).map(Box::new)
}

fn send(mut args: Args) -> Result<(Option<usize>, SessionCall)> {
    let session = args.optional::<u64>("session")?.map(|index| index as usize);
    let (database, collection) = (args.optional("database")?, args.required("collection")?);
    let method: String = args.required("method")?;
    let verbs = ["startTransaction", "commitTransaction", "abortTransaction"];
    let Some(verb) = verbs.into_iter().find(|verb| *verb == method) else {
        return Ok((
            session,
            SessionCall::Operate(Operation::parse(database, collection, &method, args.rest())?.into()),
        ));
    };
    args.call = verb;
    let command = match verb {
        "startTransaction" => SessionCall::Start(options(&mut args)?),
        "commitTransaction" => SessionCall::Commit,
        _ => SessionCall::Abort,
    };
    args.end().map(|()| (session, command))
}

fn lab(args: &mut Args) -> Result<Lab> {
    let nodes = |args: &mut Args| Nodes::parse(args.call, &args.required::<String>("nodes")?);
    Ok(match args.call {
        "version" => Lab::Version,
        "session" => Lab::Session(label(args)?),
        "blocked" => Lab::Blocked(index(args)?),
        "join" => Lab::Join(index(args)?),
        "withTransaction" => Lab::WithTransaction(index(args)?, options(args)?),
        "oplog" => Lab::Oplog(index(args)?),
        "serverLog" => Lab::ServerLog(args.fields("filter", &["id"])?.take("id")?),
        "undo" => Lab::Undo(index(args)?),
        "pause" => Lab::Fault(FaultSpec::Pause(nodes(args)?)),
        "kill" => Lab::Fault(FaultSpec::Kill(nodes(args)?)),
        "stepDown" => Lab::Fault(FaultSpec::StepDown),
        "setParameter" => Lab::Fault(FaultSpec::SetParameter(args.required("name")?, args.required("value")?)),
        "failCommand" => {
            let data = args.fields("data", FAIL_COMMAND_DATA)?.rest();
            if !data.get_array("failCommands").is_ok_and(|commands| !commands.is_empty()) {
                return Err(Problem::mistake("failCommand: `data` needs failCommands, an array of command names"));
            }
            Lab::Fault(FaultSpec::FailCommand(data, when(args.fields("when", &WHEN)?)?))
        }
        _ => Lab::Fault(FaultSpec::LoseReplies(args.required("command")?, when(args.fields("when", &WHEN)?)?)),
    })
}

const WHEN: [&str; 2] = ["times", "probability"];

fn when(mut fields: Fields) -> Result<When> {
    match (fields.take::<u64>("times")?, fields.take::<f64>("probability")?) {
        (Some(times), None) => Ok(When::Times(times)),
        (None, Some(probability)) if (0.0..=1.0).contains(&probability) => Ok(When::Probability(probability)),
        _ => Err(Problem::mistake("`when` must be either { times: N } or { probability: P }, with P from 0 to 1")),
    }
}
