//! The table of the methods that a scenario can call on a collection or a database.

use bson::{Bson, Document, bson};
use futures_util::future::LocalBoxFuture;
use mongodb::options::*;

use super::operation::{Arg, Shape};
use super::reply::Sent;
use super::{Connection, Fields, Operation, bulk, commands, options, reads, sharding, writes};
use crate::problem::Result;

pub struct Method {
    pub name: &'static str,
    pub owner: Owner,
    /// The arguments before the options.
    pub args: &'static [Arg],
    pub writes: Writes,
    /// What `lab check` answers.
    pub made_up: MadeUp,
    pub(super) options: &'static [&'static [&'static str]],
    pub(super) check_options: fn(&Operation) -> Result<()>,
    pub(super) send: for<'a> fn(&'a Operation, Connection<'a>) -> LocalBoxFuture<'a, Sent>,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Owner {
    Collection,
    Database,
    Cursor,
}

#[derive(Clone, Copy)]
pub enum Writes {
    Never,
    /// One document, so an error from the server means that nothing was written.
    One,
    Many,
    /// As `Many`, if the arguments say so.
    If(fn(&Operation) -> bool),
}

#[derive(Clone, Copy)]
pub enum MadeUp {
    /// What an empty database would answer.
    Exact(fn(&Operation) -> Bson),
    /// Only of the right shape.
    Shaped(fn(&Operation) -> Bson),
}

/// A row is `Owner "name" (ARGS) options, writes, send, made-up reply`. The options are either fields of
/// the driver's type, from which `send` gets that type filled in, or names that `send` puts in a command.
macro_rules! methods {
    ($($owner:ident $name:literal ($($arg:ident)*) $type:ident $options:tt, $writes:expr, $send:path, $made_up:expr;)*) => {
        pub static METHODS: &[Method] = &[$({
            let (options, check_options, send) = methods!(@options $type $options $send);
            let owner = Owner::$owner;
            let args = &[$($arg),*];
            Method { name: $name, owner, args, writes: $writes, made_up: $made_up, options, check_options, send }
        }),*];
    };
    (@options Passed [$($name:literal)*] $send:path) => {{
        fn send<'a>(operation: &'a Operation, connection: Connection<'a>) -> LocalBoxFuture<'a, Sent> {
            Box::pin($send(operation, connection))
        }
        (const { &[&[$($name),*] as &[&str]] }, |_: &Operation| Ok(()), send)
    }};
    (@options $type:ident { $($field:ident)* } $send:path) => {{
        fn build(operation: &Operation) -> Result<Option<$type>> {
            let Some(given) = &operation.options else { return Ok(None) };
            let mut fields = Fields::unchecked(operation.method.name, Document::clone(given));
            let mut built = $type::default();
            $(built.$field = options::$field(&mut fields)?;)*
            Ok(Some(built))
        }
        fn send<'a>(operation: &'a Operation, connection: Connection<'a>) -> LocalBoxFuture<'a, Sent> {
            Box::pin($send(operation, connection, || build(operation).expect("checked when the operation was made")))
        }
        (const { &[$(options::names::$field),*] }, |operation: &Operation| build(operation).map(drop), send)
    }};
}

const FILTER: Arg = Arg::required("filter", Shape::Filter);
const ANY_FILTER: Arg = Arg::optional("filter", Shape::Filter);
const PROJECTION: Arg = Arg::optional("projection", Shape::Projection);
const NEW_DOC: Arg = Arg::required("doc", Shape::Inserted);
const NEW_DOCS: Arg = Arg::required("docs", Shape::Documents);
const REPLACEMENT: Arg = Arg::required("doc", Shape::Document);
const UPDATE: Arg = Arg::required("update", Shape::Update);
const PIPELINE: Arg = Arg::required("pipeline", Shape::Pipeline);
const OPERATIONS: Arg = Arg::required("operations", Shape::BulkOperations);
const FIELD: Arg = Arg::required("field", Shape::Text);
const NAME: Arg = Arg::required("name", Shape::Text);
const KEYS: Arg = Arg::required("keys", Shape::Document);
const ALL_KEYS: Arg = Arg::required("keyPatterns", Shape::Documents);
const INDEX: Arg = Arg::required("index", Shape::NameOrDocument);
const SHARD_KEY: Arg = Arg::required("key", Shape::Document);
const SPLITS: Arg = Arg::optional("splitAt", Shape::Documents);
const COMMAND: Arg = Arg::required("command", Shape::Command);

use MadeUp::{Exact, Shaped};

methods! {
    Collection "insertOne" (NEW_DOC) InsertOneOptions { write_concern comment bypass_document_validation },
        Writes::One, writes::insert_one, Exact(|it| bson!({ "acknowledged": true, "insertedId": id(it.document(0)) }));
    Collection "insertMany" (NEW_DOCS) InsertManyOptions { write_concern comment bypass_document_validation ordered },
        Writes::Many, writes::insert_many, Exact(inserted_many);
    Collection "updateOne" (FILTER UPDATE)
        UpdateOptions { write_concern comment collation hint let_vars upsert bypass_document_validation array_filters },
        Writes::One, writes::update::<false>, Shaped(updated);
    Collection "updateMany" (FILTER UPDATE)
        UpdateOptions { write_concern comment collation hint let_vars upsert bypass_document_validation array_filters },
        Writes::Many, writes::update::<true>, Shaped(updated);
    Collection "replaceOne" (FILTER REPLACEMENT)
        ReplaceOptions { write_concern comment collation hint let_vars upsert bypass_document_validation },
        Writes::One, writes::replace, Shaped(updated);
    Collection "deleteOne" (FILTER) DeleteOptions { write_concern comment collation hint let_vars },
        Writes::One, writes::delete::<false>, Shaped(|_| bson!({ "deletedCount": 1 }));
    Collection "deleteMany" (FILTER) DeleteOptions { write_concern comment collation hint let_vars },
        Writes::Many, writes::delete::<true>, Shaped(|_| bson!({ "deletedCount": 1 }));
    Collection "bulkWrite" (OPERATIONS) Passed ["ordered" "writeConcern" "comment" "let" "bypassDocumentValidation"],
        Writes::Many, bulk::write, Shaped(|_| bulk::Counts::default().result().into());
    Collection "findOneAndUpdate" (FILTER UPDATE) FindOneAndUpdateOptions {
            write_concern comment collation hint let_vars upsert bypass_document_validation array_filters
            projection sort max_time return_document
        },
        Writes::One, writes::find_and_update, Shaped(empty);
    Collection "findOneAndReplace" (FILTER REPLACEMENT) FindOneAndReplaceOptions {
            write_concern comment collation hint let_vars upsert bypass_document_validation
            projection sort max_time return_document
        },
        Writes::One, writes::find_and_replace, Shaped(empty);
    Collection "findOneAndDelete" (FILTER)
        FindOneAndDeleteOptions { write_concern comment collation hint let_vars projection sort max_time },
        Writes::One, writes::find_and_delete, Shaped(empty);
    Collection "findAndModify" () Passed [
            "query" "sort" "remove" "update" "new" "fields" "upsert" "bypassDocumentValidation" "writeConcern"
            "maxTimeMS" "collation" "arrayFilters" "hint" "comment" "let"
        ],
        Writes::One, writes::find_and_modify, Shaped(empty);

    Collection "findOne" (ANY_FILTER PROJECTION)
        FindOneOptions { read_concern selection_criteria max_time collation comment hint projection sort skip let_vars },
        Writes::Never, reads::find_one, Shaped(empty);
    Collection "find" (ANY_FILTER PROJECTION) FindOptions {
            read_concern selection_criteria max_time collation comment hint projection sort skip limit let_vars
            allow_disk_use batch_size
        },
        Writes::Never, reads::find, Shaped(one_document);
    Collection "aggregate" (PIPELINE) AggregateOptions {
            read_concern selection_criteria max_time collation comment hint let_vars allow_disk_use batch_size
            write_concern bypass_document_validation
        },
        Writes::If(Operation::has_writing_stage), reads::aggregate, Shaped(one_document);
    Collection "countDocuments" (ANY_FILTER)
        CountOptions { read_concern selection_criteria max_time collation comment hint skip limit },
        Writes::Never, reads::count, Shaped(|_| 1.into());
    Collection "estimatedDocumentCount" ()
        EstimatedDocumentCountOptions { read_concern selection_criteria max_time comment },
        Writes::Never, reads::estimate, Shaped(|_| 1.into());
    Collection "distinct" (FIELD ANY_FILTER)
        DistinctOptions { read_concern selection_criteria max_time collation comment hint },
        Writes::Never, reads::distinct, Shaped(|_| bson!([]));
    Cursor "getMore" () Passed [], Writes::Never, reads::get_more, Shaped(|_| bson!([]));

    Collection "createIndex" (KEYS) Passed [
            "name" "unique" "sparse" "hidden" "background" "expireAfterSeconds" "partialFilterExpression" "collation"
            "weights" "default_language" "wildcardProjection" "commitQuorum" "maxTimeMS" "writeConcern"
        ],
        Writes::Many, commands::create_index, Exact(|it| commands::index_name(it, &it.document(0)).into());
    Collection "createIndexes" (ALL_KEYS) Passed [
            "unique" "sparse" "hidden" "background" "expireAfterSeconds" "partialFilterExpression" "collation"
            "weights" "default_language" "wildcardProjection" "commitQuorum" "maxTimeMS" "writeConcern"
        ],
        Writes::Many, commands::create_indexes, Shaped(|_| bson!([]));
    Collection "dropIndex" (INDEX) Passed ["maxTimeMS" "writeConcern" "comment"],
        Writes::Many, commands::drop_index, Shaped(empty);
    Collection "getIndexes" () Passed [], Writes::Never, commands::indexes, Shaped(one_document);
    Collection "shard" (SHARD_KEY SPLITS) Passed [], Writes::Many, sharding::shard, Exact(|_| Bson::Undefined);
    Collection "drop" () Passed [], Writes::Many, commands::drop, Shaped(|_| true.into());

    Database "getCollectionNames" () Passed [], Writes::Never, commands::collection_names, Shaped(|_| bson!([]));
    Database "createCollection" (NAME) Passed [
            "capped" "size" "max" "validator" "validationLevel" "validationAction" "collation" "timeseries"
            "expireAfterSeconds" "clusteredIndex" "changeStreamPreAndPostImages" "viewOn" "pipeline" "writeConcern"
        ],
        Writes::Many, commands::create_collection, Shaped(empty);
    Database "runCommand" (COMMAND) Passed [], Writes::If(commands::may_write), commands::run, Shaped(empty);
    Database "adminCommand" (COMMAND) Passed [], Writes::If(commands::may_write), commands::run, Shaped(empty);
}

impl Method {
    pub fn named(name: &str) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.name == name)
    }
}

fn empty(_: &Operation) -> Bson {
    bson!({})
}

fn one_document(_: &Operation) -> Bson {
    bson!([{}])
}

fn updated(_: &Operation) -> Bson {
    bson!({ "matchedCount": 1, "modifiedCount": 1, "upsertedCount": 0 })
}

fn id(mut document: Document) -> Bson {
    document.remove("_id").unwrap_or_else(|| bson::oid::ObjectId::new().into())
}

fn inserted_many(operation: &Operation) -> Bson {
    let given = |document: &bson::RawDocument| Bson::try_from(document.get("_id").ok()??).ok();
    let ids = operation.documents(0).map(|it| given(it).unwrap_or_else(|| id(Document::new())));
    bson!({ "acknowledged": true, "insertedIds": (0..).map(|at: u32| at.to_string()).zip(ids).collect::<Document>() })
}
