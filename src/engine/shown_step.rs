//! A step as a finding shows it: in brief, and whole.

use std::collections::BTreeSet;

use bson::Document;
use itertools::Itertools;

use crate::mongo::value::{Style, render, render_document};
use crate::results::StepKind;
use crate::text::{counted, shortened, with_short_ids};
use crate::trace::faults;
use crate::trace::step::{Edit, Fate, Step};

const WIDEST_BRIEF: usize = 56;
const MOST_FIELDS: usize = 3;
/// More than the text of any value that a step keeps.
const WHOLE: usize = 1 << 20;

pub fn command(step: &Step) -> String {
    let request = &step.request;
    if request.arguments.is_empty() {
        return request.text.clone();
    }
    format!("{}({})", request.method, request.arguments.iter().map(|it| render(it, Style::Shell, WHOLE)).join(", "))
}

pub fn result(step: &Step) -> String {
    let documents = || step.documents().iter().map(|it| render_document(it, Style::Shell, WHOLE)).join(", ");
    with_its_fate(step, (!step.documents().is_empty() && !step.is_count()).then(documents))
}

/// `documents` stands for those of its reply.
fn with_its_fate(step: &Step, documents: Option<String>) -> String {
    let reply = match (step.fate, &step.reply) {
        (Fate::Fault(fault) | Fate::Again(fault), _) => return faults::row(fault).note.to_owned(),
        (_, None) => return "waits".to_owned(),
        (_, Some(reply)) => documents.unwrap_or_else(|| reply.text.clone()),
    };
    if step.waited_for.is_some() { format!("waits; {reply}").trim_end_matches("; ").to_owned() } else { reply }
}

/// "wallets.findOne → balance: 100". Where a document has any of `fields`, only those are shown.
pub fn brief(step: &Step, fields: &BTreeSet<String>) -> String {
    let found = match step.documents() {
        _ if step.is_count() => None,
        [] => None,
        [only] => chosen(only, fields).map(|it| pairs(&it)),
        several => Some(counted(several.len() as u64, "document")),
    };
    let asked = match &step.request.statements[..] {
        [only] => match &only.edit {
            Edit::None if step.documents().len() == 1 && found.is_some() => String::new(),
            Edit::None | Edit::Delete if step.request.kind != StepKind::Other => pairs(&only.filter),
            Edit::None | Edit::Delete => String::new(),
            Edit::Insert(document) | Edit::Replace(document) => {
                let without_its_id = || document.clone().into_iter().filter(|(key, _)| key != "_id").collect();
                pairs(&chosen(document, fields).unwrap_or_else(without_its_id))
            }
            Edit::Update(operators) => changes(operators, fields),
        },
        [] => String::new(),
        several => counted(several.len() as u64, "statement"),
    };
    let upsert = if step.request.statements.iter().any(|it| it.is_upsert) { " (upsert)" } else { "" };
    let background = if step.is_background { "in the background, " } else { "" };
    let cut = |text: &str| shortened(&with_short_ids(text), WIDEST_BRIEF);
    let sent = format!("{background}{} {}", step.request.method, cut(&asked)).trim_end().to_owned() + upsert;
    match with_its_fate(step, found) {
        result if result.is_empty() => sent,
        result => format!("{sent} → {}", cut(&result)),
    }
}

/// `None` if it has none of them.
fn chosen(document: &Document, fields: &BTreeSet<String>) -> Option<Document> {
    let is_wanted = |path: &str| path.split('.').next().is_some_and(|key| fields.contains(key));
    let chosen = document.iter().filter(|(path, _)| is_wanted(path)).map(|(path, value)| (path.clone(), value.clone()));
    Some(chosen.take(MOST_FIELDS).collect()).filter(|it: &Document| !it.is_empty())
}

/// "name: 1, n: 2"
fn pairs(document: &Document) -> String {
    let text = render_document(document, Style::Shell, 4 * WIDEST_BRIEF);
    text.strip_prefix('{').map_or(&*text, |text| text.strip_suffix('}').unwrap_or(text)).to_owned()
}

/// "balance: 105, $inc n: 1"
fn changes(operators: &Document, fields: &BTreeSet<String>) -> String {
    let all = operators.iter().filter_map(|(operator, values)| Some((operator, values.as_document()?.clone())));
    let all = all.collect_vec();
    let some = all.iter().filter_map(|(operator, values)| Some((*operator, chosen(values, fields)?))).collect_vec();
    let change = |(operator, values): &(&String, Document)| {
        if *operator == "$set" { pairs(values) } else { format!("{operator} {}", pairs(values)) }
    };
    // An ODM puts its timestamp first, where it would push the change itself out of sight.
    let is_a_timestamp = |values: &Document| values.values().all(|value| value.as_datetime().is_some());
    let shown = if some.is_empty() { all } else { some };
    shown.iter().sorted_by_key(|(_, values)| is_a_timestamp(values)).map(change).join(", ")
}
