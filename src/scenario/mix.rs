//! What a scenario exports as `mix`.

use bson::{Bson, Document};

use crate::load::RequestType;
use crate::mongo::Fields;
use crate::problem::{Problem, Result};

const MOST_TYPES: usize = 32;

#[derive(Default)]
pub struct Mix {
    pub types: Vec<RequestType>,
    /// Of any type. The others do not queue.
    pub has_keys: bool,
}

impl Mix {
    /// In `described`, a function is `{ function: NAME_OF_ITS_CONSTRUCTOR }`.
    pub fn read(described: Document) -> Result<Self> {
        if !(1..=MOST_TYPES).contains(&described.len()) {
            return Err(Problem::mistake(format!("a mix has 1 to {MOST_TYPES} types, not {}", described.len())));
        }
        let mut mix = Self::default();
        for (name, value) in described {
            let wrong = |what: &str| Problem::mistake(format!("the type `{name}` of the mix needs {what}"));
            let Bson::Document(fields) = value else { return Err(wrong("to be an object")) };
            let mut fields = Fields::new("a type of the mix", fields, &["weight", "request", "transaction", "keys"])?;
            let weight = fields.take::<f64>("weight")?.filter(|weight| (1e-9..=1e15).contains(weight));
            let mut has = |hook: &str| match fields.take::<Bson>(hook)? {
                None => Ok(false),
                Some(Bson::Document(it)) if matches!(it.get_str("function"), Ok("Function" | "AsyncFunction")) => {
                    Ok(true)
                }
                Some(_) => Err(wrong(&format!("a plain function as `{hook}`"))),
            };
            has("request")?;
            mix.has_keys |= has("keys")?;
            match (weight, has("transaction")?) {
                _ if name.trim().is_empty() => return Err(wrong("a name")),
                _ if name.trim() == "all" => return Err(wrong("another name, since `all` is the row of totals")),
                (None, _) => return Err(wrong("a `weight` above 0")),
                (_, false) => return Err(wrong("a `transaction`")),
                (Some(weight), true) => mix.types.push(RequestType { name, weight }),
            }
        }
        Ok(mix)
    }
}
