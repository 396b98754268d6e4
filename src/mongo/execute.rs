//! Runs an [`Operation`] through the driver's own methods, and gives mongosh's result.

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures_util::TryStreamExt;
use mongodb::options::*;
use mongodb::results::UpdateResult;
use mongodb::{ClientSession, Database};

use super::{Action, Failure, Operation};

pub struct Done {
    pub output: Output,
    pub change: Change,
}

#[derive(Clone)]
pub enum Output {
    Value(Bson),
    /// Kept as bytes, which take a fraction of the memory.
    Documents(Vec<RawDocumentBuf>),
    TooLarge,
    /// The commonest reply, spared the making of a document.
    Updated {
        matched: u64,
        modified: u64,
    },
}

/// What a reply says about the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
pub enum Change {
    #[default]
    None,
    /// An update found its document, and left it as it was.
    Unchanged,
    Possible,
    Proven,
}

impl Change {
    fn proven_if(changed: bool) -> Self {
        if changed { Self::Proven } else { Self::None }
    }
}

fn done(value: impl Into<Bson>, change: Change) -> Done {
    Done { output: Output::Value(value.into()), change }
}

fn updated(result: UpdateResult) -> Done {
    let UpdateResult { matched_count: matched, modified_count: modified, upserted_id, .. } = result;
    if let Some(id) = upserted_id {
        let counts =
            doc! { "acknowledged": true, "insertedId": id, "matchedCount": 0, "modifiedCount": 0, "upsertedCount": 1 };
        return done(counts, Change::Proven);
    }
    let change = if matched > 0 && modified == 0 { Change::Unchanged } else { Change::proven_if(modified > 0) };
    Done { output: Output::Updated { matched, modified }, change }
}

impl Operation {
    /// `own` is the trial's database, on the client that `session` belongs to.
    pub async fn run(self, own: &Database, session: &mut ClientSession) -> Result<Done, Failure> {
        let unproven = if self.writes() { Change::Possible } else { Change::None };
        let sibling = self.database.map(|name| own.client().database(&name));
        let database = sibling.as_ref().unwrap_or(own);
        let collection = database.collection::<Document>(&self.collection);
        let given = self.options;
        // Finding the document does not prove a change: the update may have left it as it was.
        let may_upsert = given.upsert == Some(true);
        let found = |found: Option<Document>| {
            let change = if found.is_some() || may_upsert { unproven } else { Change::None };
            done(found, change)
        };

        macro_rules! send {
            ($call:expr, $type:ident { $($field:ident)* } $($local:ident)?) => {{
                let options = $type::builder()$(.$field(given.$field))*$(.$local($local))?.build();
                $call.with_options(options).session(&mut *session).await?
            }};
            ($call:expr, change $type:ident { $($field:ident)* }) => {
                send!($call, $type { write_concern comment collation hint let_vars $($field)* })
            };
            ($call:expr, upsert $type:ident { $($field:ident)* }) => {
                send!($call, change $type { upsert bypass_document_validation $($field)* })
            };
            ($call:expr, read $type:ident { $($field:ident)* } $($local:ident)?) => {
                send!($call, $type { read_concern selection_criteria max_time collation comment hint $($field)* } $($local)?)
            };
        }

        Ok(match self.action {
            Action::InsertOne(doc) => {
                let call = collection.insert_one(doc);
                let result = send!(call, InsertOneOptions { write_concern comment bypass_document_validation });
                done(doc! { "acknowledged": true, "insertedId": result.inserted_id }, Change::Proven)
            }
            Action::InsertMany(docs) => {
                let call = collection.insert_many(docs);
                let result =
                    send!(call, InsertManyOptions { write_concern comment bypass_document_validation ordered });
                let ids: Document = result.inserted_ids.into_iter().map(|(at, id)| (at.to_string(), id)).collect();
                done(doc! { "acknowledged": true, "insertedIds": ids }, Change::Proven)
            }
            Action::Update { filter, update, many } => {
                let call =
                    if many { collection.update_many(filter, update) } else { collection.update_one(filter, update) };
                updated(send!(call, upsert UpdateOptions { array_filters }))
            }
            Action::Replace { filter, with } => {
                updated(send!(collection.replace_one(filter, with), upsert ReplaceOptions {}))
            }
            Action::Delete { filter, many } => {
                let call = if many { collection.delete_many(filter) } else { collection.delete_one(filter) };
                let deleted = send!(call, change DeleteOptions {}).deleted_count as i64;
                done(doc! { "acknowledged": true, "deletedCount": deleted }, Change::proven_if(deleted > 0))
            }
            Action::FindOne(filter) => {
                found(send!(collection.find_one(filter), read FindOneOptions { projection sort skip let_vars }))
            }
            Action::Find(filter) => {
                let call = collection.find(filter);
                let limit = given.limit.map(|limit| limit as i64);
                let cursor = send!(call, read FindOptions { projection sort skip let_vars allow_disk_use } limit);
                let documents = collect(cursor.with_type(), session).await?;
                Done { output: documents, change: Change::None }
            }
            Action::FindAndUpdate { filter, update } => {
                let always_changes = matches!(&update, UpdateModifications::Document(it) if always_changes(it));
                let document = send!(
                    collection.find_one_and_update(filter, update),
                    upsert FindOneAndUpdateOptions { array_filters projection sort max_time return_document }
                );
                if always_changes && document.is_some() { done(document, Change::Proven) } else { found(document) }
            }
            Action::FindAndReplace { filter, with } => found(send!(
                collection.find_one_and_replace(filter, with),
                upsert FindOneAndReplaceOptions { projection sort max_time return_document }
            )),
            Action::FindAndDelete(filter) => {
                let call = collection.find_one_and_delete(filter);
                let deleted = send!(call, change FindOneAndDeleteOptions { projection sort max_time });
                let change = Change::proven_if(deleted.is_some());
                done(deleted, change)
            }
            Action::Aggregate(pipeline) => {
                let cursor = send!(
                    collection.aggregate(pipeline),
                    read AggregateOptions { let_vars allow_disk_use write_concern bypass_document_validation }
                );
                let documents = collect(cursor.with_type(), session).await?;
                Done { output: documents, change: unproven }
            }
            Action::Count(filter) => {
                done(send!(collection.count_documents(filter), read CountOptions { skip limit }) as i64, Change::None)
            }
            Action::Distinct { field, filter } => {
                done(send!(collection.distinct(field, filter), read DistinctOptions {}), Change::None)
            }
            Action::CreateIndex { command, name } => {
                run_command(database, command, session).await?;
                done(name, unproven)
            }
            Action::Drop => {
                collection.drop().session(session).await?;
                done(true, unproven)
            }
            Action::CollectionNames => {
                let mut names = database.list_collection_names().session(session).await?;
                names.sort();
                done(names, Change::None)
            }
            Action::Command(command) => {
                let counter = match command.keys().next().map(String::as_str) {
                    Some("insert" | "delete") => Some("n"),
                    Some("update") => Some("nModified"),
                    _ => None,
                };
                let reply = run_command(database, command, session).await?;
                let is_proven = counter.is_some_and(|counter| reply.get_i32(counter).is_ok_and(|count| count > 0));
                done(reply, unproven.max(Change::proven_if(is_proven)))
            }
        })
    }
}

/// Whether this update changes any document that it matches.
fn always_changes(update: &Document) -> bool {
    let any = |operator, changes: fn(&Bson) -> bool| {
        // A path with `$[…]` may match no element.
        update.get_document(operator).into_iter().flatten().any(|(path, value)| !path.contains("$[") && changes(value))
    };
    any("$inc", |by| super::value::integer(by).is_some_and(|by| by != 0))
        || any("$push", |value| value.as_document().is_none_or(|it| !it.contains_key("$each")))
}

/// Stops as soon as the result has outgrown a scenario's memory.
async fn collect(
    mut cursor: mongodb::SessionCursor<RawDocumentBuf>,
    session: &mut ClientSession,
) -> Result<Output, Failure> {
    let (mut documents, mut bytes) = (Vec::new(), 0);
    while let Some(document) = cursor.stream(session).try_next().await? {
        bytes += document.as_bytes().len();
        documents.push(document);
        if bytes > 512 << 20 {
            return Ok(Output::TooLarge);
        }
    }
    Ok(Output::Documents(documents))
}

async fn run_command(database: &Database, command: Document, session: &mut ClientSession) -> Result<Document, Failure> {
    let reply = database.run_command(command).session(session).await?;
    Failure::in_reply(&reply).map_or(Ok(reply), Err)
}
