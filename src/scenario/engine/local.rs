//! The calls that are answered without leaving the coroutine.

use bson::{Bson, Document};
use rand::RngExt;

use super::{State, random, wrapped};
use crate::mongo::Args;
use crate::problem::{Context, Problem, Result};

/// Gives the arguments back if the call is not one of these.
pub(super) fn answer(state: &State, name: &str, values: Vec<Bson>) -> Result<Result<Bson, Vec<Bson>>> {
    let random = &mut *state.random.borrow_mut();
    Ok(Ok(match name {
        "int" => random::int(random, Args::new("random.int", values))?,
        "float" => random.random::<f64>().into(),
        "distinct" => random::distinct(random, Args::new("random.distinct", values))?,
        "uuid" => random::uuid(random),
        "bsonsize" => {
            let document: Document = Args::new("bsonsize", values).required("doc")?;
            (document.to_vec().or_mistake("bsonsize")?.len() as i64).into()
        }
        "canonical" => {
            let mut args = Args::new("a BSON type", values);
            let (kind, text): (String, Option<String>) = (args.required("type")?, args.optional("text")?);
            wrapped::describe(wrapped::parse(&kind, text.as_deref())?).1.into()
        }
        "mistake" => return Err(Problem::mistake(Args::new("mistake", values).required::<String>("message")?)),
        "unknown" => unknown(Args::new("unknown", values))?,
        _ => return Ok(Err(values)),
    }))
}

fn unknown(mut args: Args) -> Result<Bson> {
    let (owner, what, name): (String, String, String) =
        (args.required("owner")?, args.required("what")?, args.required("name")?);
    let known: Vec<String> = args.required("known")?;
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    // Shared code may ask for a parameter that only some scenarios have, and give it a default.
    if args.required("onlyIfNear")? && crate::text::nearest(&name, &known).is_none() {
        return Ok(Bson::Undefined);
    }
    let problem = Problem::unknown(&owner, &what, &name, &known);
    Err(if known.is_empty() {
        problem.help("loop over it with for…of, or make an array of it with [...it]")
    } else {
        problem
    })
}
