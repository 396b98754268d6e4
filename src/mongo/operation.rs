//! A database call with mongosh's arguments, checked and ready to run.

use bson::{Bson, Document, doc};
use mongodb::options::UpdateModifications;

use super::Args;
use super::options::Options;
use super::value::{Style, render, render_document};
use crate::problem::{Problem, Result};

macro_rules! takes {
    (write $($more:literal)*) => { &["writeConcern", "comment", $($more),*] };
    (change $($more:literal)*) => { takes!(write "collation" "hint" "let" $($more)*) };
    (upsert $($more:literal)*) => { takes!(change "upsert" "bypassDocumentValidation" $($more)*) };
    (read $($more:literal)*) => { &["readConcern", "readPreference", "maxTimeMS", "collation", "comment", "hint", $($more),*] };
}

/// Each method with the options that it takes.
type Methods = &'static [(&'static str, &'static [&'static str])];

pub const COLLECTION_METHODS: Methods = &[
    ("insertOne", takes!(write "bypassDocumentValidation")),
    ("insertMany", takes!(write "bypassDocumentValidation" "ordered")),
    ("updateOne", takes!(upsert "arrayFilters")),
    ("updateMany", takes!(upsert "arrayFilters")),
    ("replaceOne", takes!(upsert)),
    ("deleteOne", takes!(change)),
    ("deleteMany", takes!(change)),
    ("findOne", takes!(read "projection" "sort" "skip" "let")),
    ("find", takes!(read "projection" "sort" "skip" "limit" "let" "allowDiskUse")),
    (
        "findOneAndUpdate",
        takes!(upsert "arrayFilters" "projection" "sort" "maxTimeMS" "returnDocument" "returnNewDocument"),
    ),
    ("findOneAndReplace", takes!(upsert "projection" "sort" "maxTimeMS" "returnDocument" "returnNewDocument")),
    ("findOneAndDelete", takes!(change "projection" "sort" "maxTimeMS")),
    ("aggregate", takes!(read "let" "allowDiskUse" "writeConcern" "bypassDocumentValidation")),
    ("countDocuments", takes!(read "skip" "limit")),
    ("distinct", takes!(read)),
    ("createIndex", INDEX_OPTIONS),
    ("drop", &[]),
];

const DATABASE_METHODS: Methods =
    &[("getCollectionNames", &[]), ("createCollection", CREATE_OPTIONS), ("runCommand", &[]), ("adminCommand", &[])];

#[rustfmt::skip]
const INDEX_OPTIONS: &[&str] = &[
    "name", "unique", "sparse", "hidden", "background", "expireAfterSeconds", "partialFilterExpression", "collation",
    "weights", "default_language", "wildcardProjection", "commitQuorum", "maxTimeMS", "writeConcern",
];

#[rustfmt::skip]
const CREATE_OPTIONS: &[&str] = &[
    "capped", "size", "max", "validator", "validationLevel", "validationAction", "collation", "timeseries",
    "expireAfterSeconds", "clusteredIndex", "changeStreamPreAndPostImages", "viewOn", "pipeline", "writeConcern",
];

pub struct Operation {
    pub method: &'static str,
    /// `None` is the trial's own database.
    pub database: Option<String>,
    /// Empty for a method of the database.
    pub collection: String,
    pub action: Action,
    pub(super) options: Box<Options>,
}

pub enum Action {
    InsertOne(Document),
    InsertMany(Vec<Document>),
    Update { filter: Document, update: UpdateModifications, many: bool },
    Replace { filter: Document, with: Document },
    Delete { filter: Document, many: bool },
    FindOne(Document),
    Find(Document),
    FindAndUpdate { filter: Document, update: UpdateModifications },
    FindAndReplace { filter: Document, with: Document },
    FindAndDelete(Document),
    Aggregate(Vec<Document>),
    Count(Document),
    Distinct { field: String, filter: Document },
    CreateIndex { command: Document, name: String },
    Drop,
    CollectionNames,
    Command(Document),
}

impl Operation {
    pub fn parse(database: Option<String>, collection: String, method: &str, values: Vec<Bson>) -> Result<Self> {
        let mut methods = COLLECTION_METHODS.iter().chain(DATABASE_METHODS);
        let &(method, known) = methods.find(|(name, _)| *name == method).expect("the prelude calls only these");
        let mut args = Args::new(method, values);
        let mut projection = None;
        let mut filter = || Ok(args.optional("filter")?.unwrap_or_default());
        let action = match method {
            "findOne" | "find" => {
                let filter = filter()?;
                projection = args.optional("projection")?;
                if method == "find" { Action::Find(filter) } else { Action::FindOne(filter) }
            }
            "countDocuments" => Action::Count(filter()?),
            "insertOne" => Action::InsertOne(without_null_id(args.required("doc")?)),
            "insertMany" => {
                Action::InsertMany(args.required::<Vec<_>>("docs")?.into_iter().map(without_null_id).collect())
            }
            "updateOne" | "updateMany" => Action::Update {
                filter: args.required("filter")?,
                update: update(&mut args)?,
                many: method == "updateMany",
            },
            "replaceOne" => Action::Replace { filter: args.required("filter")?, with: args.required("doc")? },
            "deleteOne" | "deleteMany" => {
                Action::Delete { filter: args.required("filter")?, many: method == "deleteMany" }
            }
            "findOneAndUpdate" => {
                Action::FindAndUpdate { filter: args.required("filter")?, update: update(&mut args)? }
            }
            "findOneAndReplace" => {
                Action::FindAndReplace { filter: args.required("filter")?, with: args.required("doc")? }
            }
            "findOneAndDelete" => Action::FindAndDelete(args.required("filter")?),
            "aggregate" => Action::Aggregate(args.required("pipeline")?),
            "distinct" => Action::Distinct {
                field: args.required("field")?,
                filter: args.optional("filter")?.unwrap_or_default(),
            },
            "createIndex" => create_index(&collection, &mut args)?,
            "createCollection" => {
                let mut command = doc! { "create": args.required::<String>("name")? };
                command.extend(args.fields("options", known)?.rest());
                Action::Command(command)
            }
            "drop" => Action::Drop,
            "getCollectionNames" => Action::CollectionNames,
            _ => Action::Command(match args.required("command")? {
                Bson::String(name) => doc! { name: 1 },
                command => Args::new(method, vec![command]).required("command")?,
            }),
        };
        let mut options = Box::new(Options::parse(args.fields("options", known)?)?);
        options.projection = projection.or(options.projection.take());
        args.end()?;
        let database = if method == "adminCommand" { Some("admin".to_owned()) } else { database };
        Ok(Self { method, database, collection, action, options })
    }

    /// The filter, or the document inserted.
    fn subject(&self) -> Option<&Document> {
        use Action::*;
        match &self.action {
            InsertOne(subject) | FindOne(subject) | Find(subject) | FindAndDelete(subject) | Count(subject) => {
                Some(subject)
            }
            Update { filter, .. } | Replace { filter, .. } | Delete { filter, .. } | Distinct { filter, .. } => {
                Some(filter)
            }
            FindAndUpdate { filter, .. } | FindAndReplace { filter, .. } => Some(filter),
            InsertMany(_) | Aggregate(_) | CreateIndex { .. } | Drop | CollectionNames | Command(_) => None,
        }
    }

    /// The part of the filter that says which document is meant. A condition such as
    /// `balance: {$gte: 731}` differs from request to request, and would split one document's count.
    pub fn identity(&self) -> Document {
        let Some(subject) = self.subject() else { return Document::new() };
        let is_equality = |key: &str, value: &Bson| {
            let operator = value.as_document().and_then(|inner| inner.keys().next());
            !key.starts_with('$') && operator.is_none_or(|name| name == "$eq" || !name.starts_with('$'))
        };
        match subject.get("_id") {
            Some(id) if is_equality("_id", id) => doc! { "_id": id.clone() },
            _ if !subject.iter().any(|(key, value)| is_equality(key, value)) => subject.clone(),
            _ => subject
                .iter()
                .filter(|(key, value)| is_equality(key, value))
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
        }
    }

    /// Whether the call is meant to change data. A raw command counts as one unless it is a known read.
    pub fn writes(&self) -> bool {
        use Action::*;
        match &self.action {
            FindOne(_) | Find(_) | Count(_) | Distinct { .. } | CollectionNames => false,
            Aggregate(pipeline) => {
                pipeline.iter().any(|stage| stage.contains_key("$out") || stage.contains_key("$merge"))
            }
            Command(_) => !matches!(self.command_name(), Some("find" | "count" | "distinct" | "ping" | "hello")),
            _ => true,
        }
    }

    /// The name of a raw command.
    pub fn command_name(&self) -> Option<&str> {
        let Action::Command(command) = &self.action else { return None };
        command.keys().next().map(String::as_str)
    }

    /// The call as a timeline shows it.
    pub fn describe(&self) -> String {
        const MOST: usize = 80;
        let shown = |document: &Document| render_document(document, Style::Shell, MOST);
        let mut args: Vec<String> = self.subject().map(shown).into_iter().collect();
        match &self.action {
            Action::Update { update, .. } | Action::FindAndUpdate { update, .. } => args.push(match update {
                UpdateModifications::Document(update) => shown(update),
                _ => "[…]".to_owned(),
            }),
            Action::Replace { with, .. } | Action::FindAndReplace { with, .. } => args.push(shown(with)),
            Action::InsertMany(docs) => args.push(crate::text::counted(docs.len() as u64, "document")),
            Action::Aggregate(pipeline) => args.push(render(&pipeline.as_slice().into(), Style::Shell, MOST)),
            Action::Distinct { field: name, .. } | Action::CreateIndex { name, .. } => args.insert(0, name.clone()),
            Action::Command(command) => args.push(shown(command)),
            _ => {}
        }
        if let Some(concern) = &self.options.read_concern {
            args.push(format!("readConcern {:?}", concern.level).to_lowercase().replace("readconcern", "readConcern"));
        }
        let database = self.database.as_deref().filter(|_| self.method != "adminCommand");
        let owner = database.into_iter().chain(Some(self.collection.as_str()).filter(|name| !name.is_empty()));
        format!("{}({})", owner.chain([self.method]).collect::<Vec<_>>().join("."), args.join(", "))
    }
}

/// The Node driver, and so mongosh, generates an `_id` in place of one that is null or undefined.
fn without_null_id(mut document: Document) -> Document {
    if document.get("_id") == Some(&Bson::Null) {
        document.remove("_id");
    }
    document
}

fn update(args: &mut Args) -> Result<UpdateModifications> {
    match args.required("update")? {
        Bson::Document(update) => Ok(update.into()),
        stages @ Bson::Array(_) => Ok(Args::new(args.call, vec![stages]).required::<Vec<Document>>("update")?.into()),
        _ => Err(Problem::mistake(format!("{}: `update` must be a document or a pipeline", args.call))),
    }
}

fn create_index(collection: &str, args: &mut Args) -> Result<Action> {
    let keys: Document = args.required("keys")?;
    let mut options = args.fields("options", INDEX_OPTIONS)?;
    let part =
        |(field, kind): (&String, &Bson)| format!("{field}_{}", kind.as_str().map_or(kind.to_string(), str::to_owned));
    let name = options.take("name")?.unwrap_or_else(|| keys.iter().map(part).collect::<Vec<_>>().join("_"));
    let mut command = doc! { "createIndexes": collection };
    for option in ["commitQuorum", "maxTimeMS", "writeConcern"] {
        command.extend(options.take::<Bson>(option)?.map(|value| (option.to_owned(), value)));
    }
    let mut index = doc! { "key": keys, "name": &name };
    index.extend(options.rest());
    command.insert("indexes", vec![index]);
    Ok(Action::CreateIndex { command, name })
}

#[cfg(test)]
mod tests {
    use bson::bson;

    use super::*;

    #[test]
    fn a_document_is_known_by_its_id_or_else_by_its_equalities() {
        let identity = |filter| Operation::parse(None, "c".into(), "deleteOne", vec![filter]).unwrap().identity();
        assert_eq!(identity(bson!({ "balance": { "$gte": 7 }, "_id": 3, "open": true })), doc! { "_id": 3 });
        assert_eq!(identity(bson!({ "sku": "a", "stock": { "$gt": 0 } })), doc! { "sku": "a" });
        assert_eq!(identity(bson!({ "_id": { "$in": [1, 2] } })), doc! { "_id": { "$in": [1, 2] } });
    }
}
