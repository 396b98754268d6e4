//! Checks the arguments of a scenario's calls.

use bson::Bson;
use mongodb::options::{SessionOptions, TransactionOptions};

use crate::data::DataFile;
use crate::fault::{FAULTS, NodeRole};
use crate::mongo::value::{Style, number, render};
use crate::mongo::{Args, Failure, Fields, TRANSACTION_OPTIONS, transaction_options};
use crate::problem::{Problem, Result};
use crate::script::{Anywhere, Call, DEFAULT_WAIT, Lab, SessionCall, SessionVerb};
use crate::text::{quoted, shortened};
use crate::trace::{Assertion, LONGEST_VALUE};

const LONGEST_NAME: usize = 1000;
const LONGEST_PRINT: usize = 100_000;
pub const ASSERT_CHECK: &str = "every assert holds";

/// The calls that the JavaScript of `engine/` makes by name. A database call has a way of its own.
#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Verb {
    Check,
    Assert,
    ExpectError,
    Observe,
    Print,
    Skip,
    Sleep,
    Until,
    NotYet,
    UntilEnded,
    Reject,
    ExpectViolation,
    History,
    Import,
    StartSession,
    Session,
    EndSession,
    InTransaction,
    StartTransaction,
    CommitTransaction,
    AbortTransaction,
    WithTransaction,
    BodyEnded,
    Version,
    Blocked,
    Join,
    Oplog,
    ServerLog,
    Fault,
    Undo,
    Reached,
    Shards,
    Member,
    MemberSession,
    IsPrimary,
    StepUp,
}

/// `failures` are the errors that the running function has met, which it names by their index.
pub fn parse(verb: Verb, values: Vec<Bson>, failures: &[Failure]) -> Result<Call> {
    let given = values.len();
    let mut all = Args::new(verb.into(), values);
    let args = &mut all;
    let failure = |args: &mut Args| Ok(args.optional::<u64>("error")?.and_then(|id| failures.get(id as usize)));
    let index = |args: &mut Args| args.required::<u64>("index").map(|index| index as usize);
    let session = |args: &mut Args| args.required::<u64>("session");
    let reason = |args: &mut Args| Ok(shortened(&args.required::<String>("reason")?, LONGEST_NAME));
    let call = match verb {
        Verb::Print => return Ok(Call::Print(all.rest().iter().map(printed).collect::<Vec<_>>().join(" "))),
        Verb::Check => {
            let name = label(args)?;
            let actual = args.required("actual")?;
            let expected = if given > 2 { args.required("expected")? } else { Bson::Boolean(true) };
            if expected == Bson::Undefined {
                let help = "leave it out to expect true, or pass null";
                return Err(Problem::mistake("check: `expected` is undefined").help(help));
            }
            Call::Check(name, Assertion::of_value(&actual, &expected))
        }
        // One that fails throws, and is a violation only if nothing catches that.
        Verb::Assert => Call::Check(ASSERT_CHECK.into(), Assertion::of_value(&true.into(), &true.into())),
        Verb::ExpectError => {
            let name = label(args)?;
            let expected = args.fields("expected", &["code", "label", "kind"])?;
            Call::Check(name, Assertion::of_error(expected, failure(args)?)?)
        }
        Verb::Observe => {
            let name = label(args)?;
            let value = args.required("value")?;
            Call::Observe(name, render(&value, Style::Json, LONGEST_VALUE), number(&value).filter(|it| it.is_finite()))
        }
        Verb::Skip => Call::Anywhere(Anywhere::Skip(reason(args)?)),
        Verb::Sleep => Call::Anywhere(Anywhere::Sleep(args.required("ms")?)),
        Verb::Until => Call::Anywhere(Anywhere::Until(label(args)?, args.optional("timeout")?.unwrap_or(DEFAULT_WAIT))),
        Verb::NotYet => Call::Anywhere(Anywhere::NotYet),
        Verb::UntilEnded => Call::Anywhere(Anywhere::UntilEnded),
        Verb::Reject => Call::Reject(reason(args)?),
        Verb::ExpectViolation => Call::ExpectViolation(label(args)?),
        Verb::History => Call::History(
            args.word("outcome")?,
            args.required("offset")?,
            args.optional::<u64>("type")?.map(|it| it as usize),
        ),
        Verb::Import => {
            Call::Import(args.required("collection")?, DataFile { path: args.required::<String>("path")?.into() })
        }
        Verb::StartSession => Call::Session(SessionVerb::Open(None, session_options(args)?)),
        Verb::Session => Call::Session(SessionVerb::Open(Some(label(args)?), Box::default())),
        Verb::EndSession => Call::Session(SessionVerb::End(session(args)?)),
        Verb::InTransaction => Call::Session(SessionVerb::IsInTransaction(session(args)?)),
        Verb::StartTransaction => Call::Send(Some(session(args)?), SessionCall::Start(options(args)?)),
        Verb::CommitTransaction => Call::Send(Some(session(args)?), SessionCall::Commit),
        Verb::AbortTransaction => Call::Send(Some(session(args)?), SessionCall::Abort),
        Verb::WithTransaction => Call::Session(SessionVerb::WithTransaction(session(args)?, options(args)?)),
        Verb::BodyEnded => {
            let session = session(args)?;
            let threw: bool = args.required("threw")?;
            let error = failure(args)?.cloned().map(Box::new);
            Call::Session(SessionVerb::BodyEnded(session, if threw { Err(error) } else { Ok(()) }))
        }
        Verb::Version => Call::Lab(Lab::Version),
        Verb::Blocked => Call::Lab(Lab::Blocked(index(args)?)),
        Verb::Join => Call::Lab(Lab::Join(index(args)?)),
        Verb::Oplog => Call::Lab(Lab::Oplog(session(args)?)),
        Verb::ServerLog => Call::Lab(Lab::ServerLog(args.fields("filter", &["id"])?.take("id")?)),
        Verb::Fault => {
            let (name, parse) = FAULTS[index(args)?];
            args.call = name;
            Call::Lab(Lab::Fault(parse(args)?))
        }
        Verb::Undo => Call::Lab(Lab::Undo(index(args)?)),
        Verb::Reached => Call::Lab(Lab::Reached(index(args)?)),
        Verb::Shards => Call::Lab(Lab::Shards),
        Verb::Member => match (args.word("role")?, args.optional::<u64>("shard")?) {
            (role @ (NodeRole::Primary | NodeRole::Secondary), shard) => {
                Call::Lab(Lab::Member(role, shard.map(|it| it as usize)))
            }
            (role, _) => return Err(Problem::unknown("member", "role", &role.to_string(), &["primary", "secondary"])),
        },
        Verb::MemberSession => Call::Lab(Lab::MemberSession(index(args)?)),
        Verb::IsPrimary => Call::Lab(Lab::IsPrimary(index(args)?)),
        Verb::StepUp => Call::Lab(Lab::StepUp(index(args)?)),
    };
    all.end().map(|()| call)
}

/// The same call, to be sent and not waited for.
pub fn in_background(name: Bson, call: Call) -> Result<Call> {
    match call {
        Call::Send(session, call) => {
            Ok(Call::Lab(Lab::Background(label(&mut Args::new("background", vec![name]))?, session, call)))
        }
        _ => Err(Problem::mistake("`background` takes one database call, and `withTransaction` is several")),
    }
}

fn printed(value: &Bson) -> String {
    value.as_str().map_or_else(|| render(value, Style::Shell, LONGEST_VALUE), |text| quoted(text, LONGEST_PRINT))
}

/// The name of a check, a wait, a session or a background call.
fn label(args: &mut Args) -> Result<String> {
    let name: String = args.required("name")?;
    if name.chars().nth(LONGEST_NAME).is_some() {
        return Err(Problem::mistake(format!("{}: a name can have at most {LONGEST_NAME} characters", args.call)));
    }
    Ok(name)
}

fn options(args: &mut Args) -> Result<Box<TransactionOptions>> {
    transaction_options(&mut args.fields("options", &TRANSACTION_OPTIONS)?).map(Box::new)
}

/// mongosh takes the defaults for a session's transactions beside its other options, and the Node driver inside one.
fn session_options(args: &mut Args) -> Result<Box<SessionOptions>> {
    let own = ["causalConsistency", "snapshot", "defaultTransactionOptions"];
    let mut fields = args.fields("options", &[&own[..], &TRANSACTION_OPTIONS].concat())?;
    let mut options = Box::<SessionOptions>::default();
    options.causal_consistency = fields.take(own[0])?;
    options.snapshot = fields.take(own[1])?;
    let mut defaults: bson::Document = fields.take(own[2])?.unwrap_or_default();
    defaults.extend(fields.rest());
    options.default_transaction_options =
        Some(transaction_options(&mut Fields::new(own[2], defaults, &TRANSACTION_OPTIONS)?)?);
    Ok(options)
}
