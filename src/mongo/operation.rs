//! A database call with mongosh's arguments, checked and ready to run. They stay the bytes that they came as.

use bson::{Bson, Document, RawBson, RawDocument, RawDocumentBuf, doc};
use mongodb::options::UpdateModifications;
use mongodb::{ClientSession, Collection, Database};

use super::args::{convert, too_many};
use super::methods::{Method, Writes};
use super::reply::{Cursor, Sent};
use super::value::{Style, parsed, render, render_document};
use super::{Fields, bulk};
use crate::problem::{Problem, Result};

pub struct Operation {
    pub method: &'static Method,
    /// `None` is the trial's own database.
    pub database: Option<String>,
    /// Empty for a method of the database.
    pub collection: String,
    /// A cursor gives its first batch, and not its whole result.
    pub streams: bool,
    /// For `getMore`.
    pub cursor: Option<Cursor>,
    /// One for each of the method's, of the right shape.
    pub(super) args: Vec<RawBson>,
    pub(super) options: Option<Box<Document>>,
}

/// Where an operation is sent.
pub struct Connection<'a> {
    pub database: &'a Database,
    pub session: &'a mut ClientSession,
    pub in_transaction: bool,
}

pub struct Arg {
    name: &'static str,
    shape: Shape,
    is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Filter,
    Inserted,
    /// Becomes the option of that name.
    Projection,
    Document,
    Documents,
    Update,
    Pipeline,
    BulkOperations,
    Text,
    NameOrDocument,
    Command,
}

impl Arg {
    pub const fn required(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, is_required: true }
    }

    pub const fn optional(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, is_required: false }
    }

    fn check(&self, method: &str, value: &mut RawBson) -> Result<()> {
        use Shape::*;
        let has_documents =
            |array: &bson::RawArrayBuf| array.into_iter().flatten().all(|it| it.as_document().is_some());
        let wanted = match (self.shape, &*value) {
            (_, RawBson::Undefined | RawBson::Null) if !self.is_required => {
                *value = RawDocumentBuf::new().into();
                return Ok(());
            }
            (Command, RawBson::String(name)) => {
                *value = super::value::raw(&doc! { name: 1 })?.into();
                return Ok(());
            }
            (BulkOperations, RawBson::Array(array)) => return bulk::statements(array).map(drop),
            (Documents | Pipeline | Update, RawBson::Array(array)) if has_documents(array) => return Ok(()),
            (Text | NameOrDocument, RawBson::String(_)) => return Ok(()),
            (Documents | Pipeline | BulkOperations, _) => "an array of documents",
            (Text, _) => "a string",
            (_, RawBson::Document(_)) => return Ok(()),
            (Update, _) => "a document or a pipeline",
            (NameOrDocument, _) => "a string or a document",
            (Filter | Inserted | Projection | Document | Command, _) => "a document",
        };
        let given = render(&parsed(value.as_raw_bson_ref()), Style::Shell, 60);
        Err(Problem::mistake(format!("{method}: `{}` must be {wanted}, not {given}", self.name)))
    }
}

impl Operation {
    pub fn new(
        method: &'static Method,
        database: Option<String>,
        collection: String,
        mut args: Vec<RawBson>,
    ) -> Result<Self> {
        let count = method.args.len();
        if let Some(extra) = args.iter().skip(count + 1).find(|extra| **extra != RawBson::Undefined) {
            return Err(too_many(method.name, &parsed(extra.as_raw_bson_ref())));
        }
        let given = args.get(count).filter(|it| !matches!(it, RawBson::Undefined | RawBson::Null));
        let given = given.map(|given| convert::<Document>(parsed(given.as_raw_bson_ref()), method.name, "options"));
        let known = |given| Fields::new(method.name, given, &method.options.concat()).map(Fields::rest);
        let mut options = given.transpose()?.map(known).transpose()?;
        args.resize(count, RawBson::Undefined);
        for (arg, value) in method.args.iter().zip(&mut args) {
            arg.check(method.name, value)?;
            if arg.shape == Shape::Projection && value.as_document().is_some_and(|it| !it.is_empty()) {
                options.get_or_insert_default().insert("projection", parsed(value.as_raw_bson_ref()));
            }
        }
        let without_nulls = |all: Document| Box::new(all.into_iter().filter(|(_, it)| *it != Bson::Null).collect());
        let database = if method.name == "adminCommand" { Some("admin".to_owned()) } else { database };
        let options = options.map(without_nulls);
        let operation = Self { method, database, collection, streams: false, cursor: None, args, options };
        (method.check_options)(&operation).map(|()| operation)
    }

    /// The connection's database is the trial's own, on the client that its session belongs to.
    pub async fn run(&self, connection: Connection<'_>) -> Sent {
        let sibling = self.database.as_ref().map(|name| connection.database.client().database(name));
        let Connection { database, session, in_transaction } = connection;
        let database = sibling.as_ref().unwrap_or(database);
        (self.method.send)(self, Connection { database, session, in_transaction }).await
    }

    pub(super) fn on(&self, database: &Database) -> Collection<RawDocumentBuf> {
        database.collection(&self.collection)
    }

    pub(super) fn raw(&self, index: usize) -> &RawDocument {
        self.args[index].as_document().expect("its shape was checked")
    }

    pub(super) fn document(&self, index: usize) -> Document {
        self.raw(index).try_into().unwrap_or_default()
    }

    pub(super) fn documents(&self, index: usize) -> impl Iterator<Item = &RawDocument> {
        self.args[index].as_array().into_iter().flatten().flatten().filter_map(|value| value.as_document())
    }

    pub(super) fn stages(&self, index: usize) -> Vec<Document> {
        self.documents(index).flat_map(Document::try_from).collect()
    }

    pub(super) fn update(&self, index: usize) -> UpdateModifications {
        if self.args[index].as_array().is_some() { self.stages(index).into() } else { self.document(index).into() }
    }

    pub(super) fn option(&self, name: &str) -> Option<&Bson> {
        self.options.as_ref()?.get(name)
    }

    pub(super) fn all_options(&self) -> Document {
        self.options.as_deref().cloned().unwrap_or_default()
    }

    fn position(&self, shape: Shape) -> Option<usize> {
        self.method.args.iter().position(|arg| arg.shape == shape)
    }

    /// The body of a raw command.
    pub fn command(&self) -> Option<Document> {
        self.position(Shape::Command).map(|index| self.document(index))
    }

    pub(super) fn pipeline(&self) -> Option<Vec<Document>> {
        self.position(Shape::Pipeline).map(|index| self.stages(index))
    }

    pub(super) fn has_writing_stage(&self) -> bool {
        self.pipeline().into_iter().flatten().any(|stage| stage.contains_key("$out") || stage.contains_key("$merge"))
    }

    /// Whether the call is meant to change data.
    pub fn writes(&self) -> bool {
        match self.method.writes {
            Writes::Never => false,
            Writes::One | Writes::Many => true,
            Writes::If(writes) => writes(self),
        }
    }

    /// Whether it may have written something even if the server reports an error.
    pub fn may_write_in_part(&self) -> bool {
        self.writes() && !matches!(self.method.writes, Writes::One)
    }

    /// The part of the filter that says which document is meant. A condition such as
    /// `balance: {$gte: 731}` differs from request to request, and would split one document's count.
    pub fn identity(&self) -> Document {
        let subject = self.position(Shape::Filter).or(self.position(Shape::Inserted)).map(|index| self.document(index));
        let subject = subject.or_else(|| self.option("query")?.as_document().cloned()).unwrap_or_default();
        let is_equality = |key: &str, value: &Bson| {
            let operator = value.as_document().and_then(|inner| inner.keys().next());
            !key.starts_with('$') && operator.is_none_or(|name| name == "$eq" || !name.starts_with('$'))
        };
        match subject.get("_id") {
            Some(id) if is_equality("_id", id) => doc! { "_id": id.clone() },
            _ if !subject.iter().any(|(key, value)| is_equality(key, value)) => subject,
            _ => subject.into_iter().filter(|(key, value)| is_equality(key, value)).collect(),
        }
    }

    /// The call as a timeline shows it.
    pub fn describe(&self) -> String {
        const MOST: usize = 80;
        let shown = |(index, (arg, value)): (usize, (&Arg, &RawBson))| match (arg.shape, value) {
            (Shape::Projection, _) => None,
            (Shape::Documents, _) => Some(crate::text::counted(self.documents(index).count() as u64, "document")),
            (Shape::BulkOperations, _) => Some(crate::text::counted(self.documents(index).count() as u64, "operation")),
            (Shape::Update, RawBson::Array(_)) => Some("[…]".to_owned()),
            (_, RawBson::String(text)) => Some(text.clone()),
            _ => Some(render(&parsed(value.as_raw_bson_ref()), Style::Shell, MOST)),
        };
        let mut args: Vec<String> = self.method.args.iter().zip(&self.args).enumerate().filter_map(shown).collect();
        if let (true, Some(options)) = (args.is_empty(), &self.options) {
            args.push(render_document(options, Style::Shell, MOST));
        } else if let Some(concern) = self.option("readConcern") {
            let level = concern.as_document().and_then(|it| it.get("level")).unwrap_or(concern);
            args.extend(level.as_str().map(|level| format!("readConcern {level}")));
        }
        let database = self.database.as_deref().filter(|_| self.method.name != "adminCommand");
        let owner = database.into_iter().chain(Some(self.collection.as_str()).filter(|name| !name.is_empty()));
        format!("{}({})", owner.chain([self.method.name]).collect::<Vec<_>>().join("."), args.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use bson::rawbson;

    use super::*;

    #[test]
    fn a_document_is_known_by_its_id_or_else_by_its_equalities() {
        let method = Method::named("deleteOne").unwrap();
        let identity = |filter| Operation::new(method, None, "c".into(), vec![filter]).unwrap().identity();
        assert_eq!(identity(rawbson!({ "balance": { "$gte": 7 }, "_id": 3, "open": true })), doc! { "_id": 3 });
        assert_eq!(identity(rawbson!({ "sku": "a", "stock": { "$gt": 0 } })), doc! { "sku": "a" });
        assert_eq!(identity(rawbson!({ "_id": { "$in": [1, 2] } })), doc! { "_id": { "$in": [1, 2] } });
    }
}
