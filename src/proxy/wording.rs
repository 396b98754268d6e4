//! Words a command and its reply as a shell would.

use bson::{Bson, Document, RawDocument};
use itertools::Itertools;

use super::Command;
use super::reading::LARGEST_KEPT;
use crate::mongo::Failure;
use crate::mongo::value::{Style, raw_field, raw_integer, render, render_document};
use crate::text::{counted, shortened};
use crate::trace::step::{Edit, Statement};

const WIDEST: usize = 70;

pub struct Wording {
    pub text: String,
    pub method: String,
    pub arguments: Vec<Bson>,
}

impl Wording {
    fn of_a_word(word: &str) -> Self {
        Self { text: word.to_owned(), method: word.to_owned(), arguments: Vec::new() }
    }
}

pub fn command(command: &Command, statements: &[Statement]) -> Wording {
    let body = command.body;
    let batch = command.batch();
    let collection = command.subject().and_then(|it| Some(format!("{}.", it.split_once('.')?.1))).unwrap_or_default();
    let is_small = batch.iter().chain([&body]).map(|it| it.as_bytes().len()).sum::<usize>() <= LARGEST_KEPT;
    let is_many = batch
        .first()
        .is_some_and(|it| it.get_bool("multi").unwrap_or(command.name == "delete" && raw_integer(it, "limit") == 0));
    let (method, args): (&str, Vec<Option<Bson>>) = match (command.name, statements) {
        ("commitTransaction", _) => return Wording::of_a_word("commit"),
        ("abortTransaction", _) => return Wording::of_a_word("abort"),
        ("find", _) => {
            (if raw_integer(body, "limit") == 1 { "findOne" } else { "find" }, vec![raw_field(body, "filter")])
        }
        ("aggregate", [only]) if command.is_count() => ("countDocuments", vec![Some(only.filter.clone().into())]),
        ("aggregate", _) => ("aggregate", vec![raw_field(body, "pipeline")]),
        (name, _) if batch.is_empty() => (name, vec![raw_field(body, "query"), raw_field(body, "update")]),
        (_, [Statement { filter, edit, is_upsert, .. }]) if batch.len() == 1 => {
            let filter = Some(filter.clone().into());
            let change = || ["u", "updateMods"].iter().find_map(|key| raw_field(batch[0], key));
            let options = is_upsert.then(|| bson::bson!({ "upsert": true }));
            match edit {
                Edit::Insert(document) => ("insertOne", vec![Some(without_generated_id(document.clone()).into())]),
                Edit::Replace(_) => ("replaceOne", vec![filter, change(), options]),
                Edit::Delete => (if is_many { "deleteMany" } else { "deleteOne" }, vec![filter]),
                _ => (if is_many { "updateMany" } else { "updateOne" }, vec![filter, change(), options]),
            }
        }
        (name, _) => {
            let method = format!("{collection}{name}");
            let text = format!("{method}({})", counted(batch.len() as u64, "statement"));
            let whole = batch.iter().filter(|_| is_small).filter_map(|it| Document::try_from(*it).ok());
            return Wording { text, method, arguments: whole.map(Bson::from).collect() };
        }
    };
    let method = format!("{collection}{method}");
    let text = format!("{method}({})", args.iter().flatten().map(|arg| render(arg, Style::Shell, WIDEST)).join(", "));
    Wording { text, method, arguments: args.into_iter().flatten().filter(|_| is_small).collect() }
}

fn without_generated_id(document: Document) -> Document {
    document.into_iter().filter(|(key, value)| key != "_id" || value.as_object_id().is_none()).collect()
}

pub fn reply(
    command: &Command,
    reply: &RawDocument,
    failure: Option<&Failure>,
    documents: &[&RawDocument],
    count: u64,
) -> String {
    let parsed = |document: &&RawDocument| Document::try_from(*document).unwrap_or_default();
    let text = match documents {
        _ if let Some(failure) = failure => return failure.brief(),
        _ if command.matched_nothing(reply) => "no match".to_owned(),
        _ if command.changed_nothing(reply) => "no change".to_owned(),
        _ if command.is_count() || command.name == "count" => count.to_string(),
        _ if let Some(values) = raw_field(reply, "values") => render(&values, Style::Shell, WIDEST),
        [] if reply.get_document("cursor").is_ok() && !command.is_write() => "none".to_owned(),
        [only] => news(parsed(only), ["filter", "query"].iter().find_map(|key| command.body.get_document(key).ok())),
        _ => documents.iter().take(5).map(|it| render_document(&parsed(it), Style::Shell, WIDEST)).join(", "),
    };
    shortened(&text, WIDEST)
}

/// The fields of a document that its filter did not give away: "seats: 1".
fn news(document: Document, filter: Option<&RawDocument>) -> String {
    let is_new =
        |(key, value): &(String, Bson)| filter.and_then(|filter| raw_field(filter, key)).as_ref() != Some(value);
    let text =
        render_document(&without_generated_id(document).into_iter().filter(is_new).collect(), Style::Shell, WIDEST);
    match text.strip_prefix('{').map(|text| text.strip_suffix('}').unwrap_or(text)) {
        Some("") | None => "found".to_owned(),
        Some(fields) => fields.to_owned(),
    }
}
