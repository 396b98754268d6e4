//! What an answer says of failure, beside its status.

use std::collections::BTreeSet;

use bson::{Bson, Document};
use percent_encoding::percent_decode_str;

use super::body;
use crate::mongo::value::{leaves, number};
use crate::proxy::http::{ID, Response, path_template};
use crate::trace::step::Step;

#[derive(Clone, Default)]
pub struct Signs {
    /// The fields that tell of a failure.
    pub complaints: BTreeSet<&'static str>,
    /// The path that it leads to.
    redirect: Option<Vec<Segment>>,
}

#[derive(Clone)]
struct Segment {
    text: String,
    is_id: bool,
}

impl Signs {
    /// `steps` are those of the call, which show the names in a path that are ids.
    pub fn of(response: &Response, steps: &[Step]) -> Self {
        let mut complaints: BTreeSet<_> = match body(&response.body, &response.headers, &[]) {
            Bson::Document(fields) => complaints(&fields).collect(),
            // The answers of a batch.
            Bson::Array(answers) => {
                let is_a_result = |it: &&Document| ["jsonrpc", "data", "errors"].iter().any(|key| it.contains_key(key));
                answers.iter().filter_map(Bson::as_document).filter(is_a_result).flat_map(complaints).collect()
            }
            _ => BTreeSet::new(),
        };
        let location = location(response);
        if location.iter().flat_map(url::Url::query_pairs).any(|(name, value)| name == "error" && !value.is_empty()) {
            complaints.insert("error");
        }
        let segment = |text: &str| {
            let is_id = path_template(text, |text| is_in(steps, text)).contains(ID);
            Segment { text: percent_decode_str(text).decode_utf8_lossy().into_owned(), is_id }
        };
        Self { complaints, redirect: location.map(|url| url.path().split('/').map(segment).collect()) }
    }

    /// Whether they show a failure that those of a clean run do not.
    pub fn show_failure(&self, clean: &Self) -> bool {
        let is_alike = |(a, b): (&Segment, &Segment)| a.text == b.text || a.is_id && b.is_id;
        let leads_elsewhere = match (&self.redirect, &clean.redirect) {
            (Some(own), Some(usual)) => own.len() != usual.len() || !own.iter().zip(usual).all(is_alike),
            (own, _) => own.is_some(),
        };
        leads_elsewhere || !self.complaints.is_subset(&clean.complaints)
    }
}

fn location(response: &Response) -> Option<url::Url> {
    url::Url::parse("http://service").ok()?.join(response.location()?.to_str().ok()?).ok()
}

fn complaints(answer: &Document) -> impl Iterator<Item = &'static str> {
    let is_empty = |value: &Bson| match value {
        Bson::Null | Bson::Boolean(false) => true,
        Bson::String(text) => text.is_empty(),
        Bson::Array(values) => values.is_empty(),
        Bson::Document(fields) => fields.is_empty(),
        _ => number(value) == Some(0.0),
    };
    let errors = answer.get_array("errors").is_ok_and(|errors| !errors.is_empty());
    let error = answer.get("error").is_some_and(|error| !is_empty(error));
    let is_false = |key| answer.get(key) == Some(&Bson::Boolean(false));
    let all = [("errors", errors), ("error", error), ("success", is_false("success")), ("ok", is_false("ok"))];
    all.into_iter().filter(|(_, complains)| *complains).map(|(name, _)| name)
}

/// Whether a command or a reply has this text.
fn is_in(steps: &[Step], text: &str) -> bool {
    let statements = steps.iter().flat_map(|step| &step.request.statements);
    let sent = statements.flat_map(|it| [Some(&it.filter), it.edit.document()]).flatten();
    sent.chain(steps.iter().flat_map(Step::documents)).flat_map(leaves).any(|value| value.as_str() == Some(text))
}

#[cfg(test)]
mod tests {
    use bson::doc;
    use hyper::header::LOCATION;

    use super::*;
    use crate::proxy::http::Exchange;
    use crate::trace::step::Edit;

    fn answer(body: &str) -> Signs {
        Signs::of(&Exchange::made("POST /a", "", 200, body).response.unwrap(), &[])
    }

    fn redirect(location: &str, slug: &str) -> Signs {
        let mut response = Exchange::made("POST /a", "", 303, "").response.unwrap();
        response.headers.insert(LOCATION, location.parse().unwrap());
        Signs::of(&response, &[Step::made(0, "app.notes", Edit::Insert(doc! { "slug": slug }), Vec::new())])
    }

    #[test]
    fn a_complaint_is_a_failure_unless_the_clean_run_has_it_too() {
        for body in [r#"{"errors": [{}]}"#, r#"{"error": "no"}"#, r#"{"ok": false}"#, r#"[{"data": 1, "errors": [1]}]"#]
        {
            assert!(answer(body).show_failure(&answer("{}")), "{body}");
            assert!(!answer(body).show_failure(&answer(body)), "{body}");
        }
        for body in
            [r#"{"errors": [], "error": null, "success": true}"#, r#"{"job": {"error": 1}}"#, r#"[{"ok": false}]"#]
        {
            assert!(!answer(body).show_failure(&answer("{}")), "{body}");
        }
    }

    #[test]
    fn a_redirect_is_a_failure_if_it_leads_to_another_route() {
        let fails = |location| redirect(location, "hello-again").show_failure(&redirect("/notes/hello", "hello"));
        assert_eq!(["/notes/hello-again", "http://a.test/notes/7?b=1"].map(fails), [false; 2]);
        assert_eq!(["/notes/new", "/login", "/notes/hello?error=1"].map(fails), [true; 3]);
    }
}
