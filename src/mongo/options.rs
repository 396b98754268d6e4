//! mongosh's options, as the driver's types.

use std::str::FromStr;
use std::time::Duration;

use bson::{Bson, Document};
use mongodb::options::*;

use super::{Failure, Fields};
use crate::problem::{Context, Problem, Result};

pub const TRANSACTION_OPTIONS: [&str; 4] = ["readConcern", "writeConcern", "readPreference", "maxCommitTimeMS"];
const COLLATION: [&str; 9] = [
    "locale",
    "strength",
    "caseLevel",
    "caseFirst",
    "numericOrdering",
    "alternate",
    "maxVariable",
    "normalization",
    "backwards",
];

/// Every option of every method, under the driver's names. A method lists those that it takes.
#[derive(Default)]
pub struct Options {
    pub allow_disk_use: Option<bool>,
    pub array_filters: Option<Vec<Document>>,
    pub bypass_document_validation: Option<bool>,
    pub collation: Option<Collation>,
    pub comment: Option<Bson>,
    pub hint: Option<Hint>,
    pub let_vars: Option<Document>,
    pub limit: Option<u64>,
    pub max_time: Option<Duration>,
    pub ordered: Option<bool>,
    pub projection: Option<Document>,
    pub read_concern: Option<ReadConcern>,
    pub return_document: Option<ReturnDocument>,
    pub selection_criteria: Option<SelectionCriteria>,
    pub skip: Option<u64>,
    pub sort: Option<Document>,
    pub upsert: Option<bool>,
    pub write_concern: Option<WriteConcern>,
}

impl Options {
    pub fn parse(mut fields: Fields) -> Result<Self> {
        if fields.is_empty() {
            return Ok(Self::default());
        }
        let hint = match fields.take("hint")? {
            Some(Bson::String(name)) => Some(Hint::Name(name)),
            Some(Bson::Document(keys)) => Some(Hint::Keys(keys)),
            Some(_) => return Err(Problem::mistake("`hint` must be the name or the keys of an index")),
            None => None,
        };
        let returns_new = fields.choice("returnDocument", &["before", "after"])?.map(|when| when == "after");
        let returns_new = returns_new.or(fields.take("returnNewDocument")?);
        Ok(Self {
            allow_disk_use: fields.take("allowDiskUse")?,
            array_filters: fields.take("arrayFilters")?,
            bypass_document_validation: fields.take("bypassDocumentValidation")?,
            collation: fields.take("collation")?.map(collation).transpose()?,
            comment: fields.take("comment")?,
            hint,
            let_vars: fields.take("let")?,
            limit: fields.take("limit")?.filter(|limit| *limit != 0),
            max_time: fields.take("maxTimeMS")?,
            ordered: fields.take("ordered")?,
            projection: fields.take("projection")?,
            read_concern: read_concern(&mut fields)?,
            return_document: returns_new.map(|new| if new { ReturnDocument::After } else { ReturnDocument::Before }),
            selection_criteria: read_preference(&mut fields)?,
            skip: fields.take("skip")?,
            sort: fields.take("sort")?,
            upsert: fields.take("upsert")?,
            write_concern: write_concern(&mut fields)?,
        })
    }
}

pub fn transaction_options(fields: &mut Fields) -> Result<TransactionOptions> {
    Ok(TransactionOptions::builder()
        .read_concern(read_concern(fields)?)
        .write_concern(write_concern(fields)?)
        .selection_criteria(read_preference(fields)?)
        .max_commit_time(fields.take::<Duration>("maxCommitTimeMS")?)
        .build())
}

fn collation(given: Document) -> Result<Collation> {
    fn parsed<T: FromStr<Err = mongodb::error::Error>>(word: Option<String>) -> Result<Option<T>> {
        word.map(|word| word.parse().map_err(Failure::from)).transpose().or_mistake("collation")
    }
    let mut fields = Fields::new("collation", given, &COLLATION)?;
    let strength = fields.take::<u64>("strength")?.map(|strength| CollationStrength::try_from(strength as u32));
    Ok(Collation::builder()
        .locale(fields.take::<String>("locale")?.unwrap_or_default())
        .strength(strength.transpose().map_err(Failure::from).or_mistake("collation")?)
        .case_level(fields.take::<bool>("caseLevel")?)
        .case_first(parsed::<CollationCaseFirst>(fields.take("caseFirst")?)?)
        .numeric_ordering(fields.take::<bool>("numericOrdering")?)
        .alternate(parsed::<CollationAlternate>(fields.take("alternate")?)?)
        .max_variable(parsed::<CollationMaxVariable>(fields.take("maxVariable")?)?)
        .normalization(fields.take::<bool>("normalization")?)
        .backwards(fields.take::<bool>("backwards")?)
        .build())
}

fn read_concern(fields: &mut Fields) -> Result<Option<ReadConcern>> {
    let Some(concern) = fields.take("readConcern")? else { return Ok(None) };
    let levels = ["local", "available", "majority", "linearizable", "snapshot"];
    Ok(Fields::new("readConcern", concern, &["level"])?.choice("level", &levels)?.map(ReadConcern::custom))
}

fn write_concern(fields: &mut Fields) -> Result<Option<WriteConcern>> {
    let concern: Option<WriteConcern> = fields.nested("writeConcern", &["w", "j", "wtimeout"])?;
    match concern.as_ref().and_then(|concern| concern.w.as_ref()) {
        Some(Acknowledgment::Nodes(0)) => Err(Problem::mistake("the driver does not support `w: 0`")),
        Some(Acknowledgment::Custom(mode)) if crate::text::nearest(mode, &["majority"]).is_some() => {
            Err(Problem::unknown("w", "built-in value", mode, &["majority"]))
        }
        _ => Ok(concern),
    }
}

fn read_preference(fields: &mut Fields) -> Result<Option<SelectionCriteria>> {
    let modes = ["primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest"];
    let preference = fields.choice("readPreference", &modes)?.map(|mode| match mode.as_str() {
        "primaryPreferred" => ReadPreference::PrimaryPreferred { options: None },
        "secondary" => ReadPreference::Secondary { options: None },
        "secondaryPreferred" => ReadPreference::SecondaryPreferred { options: None },
        "nearest" => ReadPreference::Nearest { options: None },
        _ => ReadPreference::Primary,
    });
    Ok(preference.map(SelectionCriteria::ReadPreference))
}
