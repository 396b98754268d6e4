//! mongosh's options, each read as the field of the driver's that has the function's name.

use std::str::FromStr;
use std::time::Duration;

use bson::{Bson, Document};
use mongodb::options::*;

use super::{Failure, Fields};
use crate::problem::{Context, Problem, Result};

/// An option that needs only its type checked has no function of its own.
macro_rules! options {
    ($($field:ident $(: $type:ty)? = $name:literal $($alias:literal)*,)*) => {
        /// What a scenario calls each field.
        #[allow(non_upper_case_globals)]
        pub(super) mod names {
            $(pub const $field: &[&str] = &[$name, $($alias),*];)*
        }

        $(options!(@reader $field $name $($type)?);)*
    };
    (@reader $field:ident $name:literal) => {};
    (@reader $field:ident $name:literal $type:ty) => {
        pub(super) fn $field(fields: &mut Fields) -> Result<Option<$type>> {
            fields.take($name)
        }
    };
}

options! {
    allow_disk_use: bool = "allowDiskUse",
    array_filters: Vec<Document> = "arrayFilters",
    batch_size = "batchSize",
    bypass_document_validation: bool = "bypassDocumentValidation",
    collation = "collation",
    comment: Bson = "comment",
    hint = "hint",
    let_vars: Document = "let",
    limit = "limit",
    max_time: Duration = "maxTimeMS",
    ordered: bool = "ordered",
    projection: Document = "projection",
    read_concern = "readConcern",
    return_document = "returnDocument" "returnNewDocument",
    selection_criteria = "readPreference",
    skip: u64 = "skip",
    sort: Document = "sort",
    upsert: bool = "upsert",
    write_concern = "writeConcern",
}

pub const TRANSACTION_OPTIONS: [&str; 4] = ["readConcern", "writeConcern", "readPreference", "maxCommitTimeMS"];
#[rustfmt::skip]
const COLLATION: [&str; 9] = [
    "locale", "strength", "caseLevel", "caseFirst", "numericOrdering", "alternate", "maxVariable", "normalization",
    "backwards",
];

pub fn transaction_options(fields: &mut Fields) -> Result<TransactionOptions> {
    Ok(TransactionOptions::builder()
        .read_concern(read_concern(fields)?)
        .write_concern(write_concern(fields)?)
        .selection_criteria(selection_criteria(fields)?)
        .max_commit_time(fields.take::<Duration>("maxCommitTimeMS")?)
        .build())
}

/// Zero means that there is none.
fn amount<T: TryFrom<u64>>(fields: &mut Fields, name: &str) -> Result<Option<T>> {
    let amount = fields.take::<u64>(name)?.filter(|amount| *amount != 0);
    amount.map(T::try_from).transpose().map_err(|_| Problem::mistake(format!("`{name}` is too large")))
}

pub(super) fn limit<T: TryFrom<u64>>(fields: &mut Fields) -> Result<Option<T>> {
    amount(fields, "limit")
}

pub(super) fn batch_size(fields: &mut Fields) -> Result<Option<u32>> {
    amount(fields, "batchSize")
}

pub(super) fn hint(fields: &mut Fields) -> Result<Option<Hint>> {
    match fields.take("hint")? {
        Some(Bson::String(name)) => Ok(Some(Hint::Name(name))),
        Some(Bson::Document(keys)) => Ok(Some(Hint::Keys(keys))),
        Some(_) => Err(Problem::mistake("`hint` must be the name or the keys of an index")),
        None => Ok(None),
    }
}

pub(super) fn return_document(fields: &mut Fields) -> Result<Option<ReturnDocument>> {
    let returns_new = fields.choice("returnDocument", &["before", "after"])?.map(|when| when == "after");
    let returns_new = returns_new.or(fields.take("returnNewDocument")?);
    Ok(returns_new.map(|new| if new { ReturnDocument::After } else { ReturnDocument::Before }))
}

pub(super) fn collation(fields: &mut Fields) -> Result<Option<Collation>> {
    fn parsed<T: FromStr<Err = mongodb::error::Error>>(word: Option<String>) -> Result<Option<T>> {
        word.map(|word| word.parse().map_err(Failure::from)).transpose().or_mistake("collation")
    }
    let Some(given) = fields.take("collation")? else { return Ok(None) };
    let mut fields = Fields::new("collation", given, &COLLATION)?;
    let strength = fields.take::<u64>("strength")?.map(|strength| CollationStrength::try_from(strength as u32));
    let collation = Collation::builder()
        .locale(fields.take::<String>("locale")?.unwrap_or_default())
        .strength(strength.transpose().map_err(Failure::from).or_mistake("collation")?)
        .case_level(fields.take::<bool>("caseLevel")?)
        .case_first(parsed::<CollationCaseFirst>(fields.take("caseFirst")?)?)
        .numeric_ordering(fields.take::<bool>("numericOrdering")?)
        .alternate(parsed::<CollationAlternate>(fields.take("alternate")?)?)
        .max_variable(parsed::<CollationMaxVariable>(fields.take("maxVariable")?)?)
        .normalization(fields.take::<bool>("normalization")?)
        .backwards(fields.take::<bool>("backwards")?);
    Ok(Some(collation.build()))
}

/// An option that is written either as a word or as `{ key: word }`.
fn word(fields: &mut Fields, name: &'static str, key: &'static str, choices: &[&str]) -> Result<Option<String>> {
    let document = match fields.take(name)? {
        None => return Ok(None),
        Some(Bson::Document(document)) => document,
        Some(word) => bson::doc! { key: word },
    };
    Fields::new(name, document, &[key])?.choice(key, choices)
}

pub(super) fn read_concern(fields: &mut Fields) -> Result<Option<ReadConcern>> {
    let levels = ["local", "available", "majority", "linearizable", "snapshot"];
    Ok(word(fields, "readConcern", "level", &levels)?.map(ReadConcern::custom))
}

pub(super) fn write_concern(fields: &mut Fields) -> Result<Option<WriteConcern>> {
    let concern: Option<WriteConcern> =
        fields.nested("writeConcern", &["w", "j", "wtimeout", "journal", "wtimeoutMS"])?;
    match concern.as_ref().and_then(|concern| concern.w.as_ref()) {
        Some(Acknowledgment::Nodes(0)) => Err(Problem::mistake("the driver does not support `w: 0`")),
        Some(Acknowledgment::Custom(mode)) if crate::text::nearest(mode, &["majority"]).is_some() => {
            Err(Problem::unknown("w", "built-in value", mode, &["majority"]))
        }
        _ => Ok(concern),
    }
}

pub(super) fn selection_criteria(fields: &mut Fields) -> Result<Option<SelectionCriteria>> {
    let modes = [
        ("primary", ReadPreference::Primary),
        ("primaryPreferred", ReadPreference::PrimaryPreferred { options: None }),
        ("secondary", ReadPreference::Secondary { options: None }),
        ("secondaryPreferred", ReadPreference::SecondaryPreferred { options: None }),
        ("nearest", ReadPreference::Nearest { options: None }),
    ];
    let chosen = word(fields, "readPreference", "mode", &modes.each_ref().map(|(name, _)| *name))?;
    Ok(modes.into_iter().find(|(name, _)| Some(*name) == chosen.as_deref()).map(|(_, mode)| mode.into()))
}
