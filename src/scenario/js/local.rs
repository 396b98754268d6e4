//! The calls that are answered without leaving the coroutine.

use base64::Engine;
use bson::{Bson, Document};
use rand::RngExt;

use super::{State, missing, random, wrapped};
use crate::fault::FAULTS;
use crate::mongo::Args;
use crate::mongo::value::{Style, equal, render};
use crate::problem::{Context, Problem, Result};

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Local {
    Int,
    Float,
    Distinct,
    Uuid,
    Bsonsize,
    Canonical,
    Show,
    Equal,
    ToEjson,
    FromEjson,
    #[strum(serialize = "fromBase64")]
    FromBase64,
    DatabaseName,
    DataFile,
    Faults,
    CloseCursor,
    NextInBackground,
    Mistake,
    Unknown,
}

pub(super) fn answer(state: &State, call: Local, values: Vec<Bson>) -> Result<Bson> {
    let generator = &mut *state.random.borrow_mut();
    let mut args = Args::new(call.into(), values);
    Ok(match call {
        Local::Int => random::int(generator, args.of("random.int"))?,
        Local::Float => generator.random::<f64>().into(),
        Local::Distinct => random::distinct(generator, args.of("random.distinct"))?,
        Local::Uuid => random::uuid(generator),
        Local::Bsonsize => (args.required::<Document>("doc")?.to_vec().or_mistake("bsonsize")?.len() as i64).into(),
        Local::Canonical => {
            let kind = args.word("type")?;
            let text: Option<String> = args.optional("text")?;
            wrapped::describe(wrapped::parse(kind, text.as_deref())?).1.into()
        }
        Local::Show => match args.required("value")? {
            text @ Bson::String(_) => text,
            value => render(&value, Style::Shell, 200).into(),
        },
        Local::Equal => equal(&args.required("a")?, &args.required("b")?).into(),
        Local::ToEjson => {
            let value: Bson = args.required("value")?;
            let is_relaxed: bool = args.required("relaxed")?;
            if is_relaxed { value.into_relaxed_extjson() } else { value.into_canonical_extjson() }.to_string().into()
        }
        Local::FromEjson => {
            let text: String = args.of("EJSON.parse").required("text")?;
            serde_json::from_str::<serde_json::Value>(&text).or_mistake("EJSON")?.try_into().or_mistake("EJSON")?
        }
        Local::FromBase64 => {
            let bytes =
                base64::prelude::BASE64_STANDARD.decode(args.required::<String>("text")?).or_mistake("BinData")?;
            if args.required("asHex")? {
                crate::text::hex(&bytes).into()
            } else {
                String::from_utf8_lossy(&bytes).as_ref().into()
            }
        }
        Local::DatabaseName => state.database.borrow().as_str().into(),
        Local::DataFile => {
            state.sources.data_file(&args.of("load").required::<String>("path")?)?.to_string_lossy().as_ref().into()
        }
        Local::Faults => FAULTS.iter().map(|(name, _)| *name).collect(),
        Local::CloseCursor => {
            state.cursors.borrow_mut().remove(&args.required("cursor")?);
            Bson::Undefined
        }
        Local::NextInBackground => {
            state.background.replace(Some(args.required("name")?));
            Bson::Undefined
        }
        Local::Mistake => return Err(Problem::mistake(args.required::<String>("message")?)),
        Local::Unknown => unknown(args)?,
    })
}

fn unknown(mut args: Args) -> Result<Bson> {
    let owner: String = args.required("owner")?;
    let what: String = args.required("what")?;
    let name: String = args.required("name")?;
    let known: Vec<String> = args.required("known")?;
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    // Shared code may ask for a parameter that only some scenarios have, and give it a default.
    if args.required("onlyIfNear")? && crate::text::nearest(&name, &known).is_none() {
        return Ok(Bson::Undefined);
    }
    let problem = Problem::unknown(&owner, &what, &name, &known);
    Err(match missing::member(&name).filter(|_| what != "parameter") {
        _ if known.is_empty() => problem.help("loop over it with for…of, or make an array of it with [...it]"),
        Some(advice) => problem.help(advice),
        None => problem,
    })
}
