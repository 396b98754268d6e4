//! What a caller was told, from its exit code, its output and its HTTP requests.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use bson::{Bson, Document, doc};
use hyper::header::HeaderMap;
use indexmap::IndexMap;
use itertools::Itertools;
use sha2::Digest;

use super::{Signs, how_it_ended, learn_secrets};
use crate::data::Ignored;
use crate::mongo::value::{Style, render};
use crate::proxy::http::{Content, Exchange, Message, Response, path_of, route};
use crate::secret;
use crate::trace::step::Step;
use crate::trace::{Answer, HttpRequest, Refusal};

const LONGEST_TEXT: usize = 70;

/// How much of an answer counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum AnswerScope {
    #[default]
    Everything,
    /// Whether the call failed.
    Statuses,
    ExitCode,
}

/// Reads the answers of one actor.
#[derive(Default)]
pub struct Reader {
    pub answer_scope: AnswerScope,
    /// `--ignore-answer`: fields of bodies, and paths of requests.
    pub ignored: Vec<String>,
    /// The routes and error statuses that its first call met on the way to a success.
    usual_errors: OnceCell<HashSet<(String, u16)>>,
    /// Those of the answers of its first call, by route.
    usual_signs: OnceCell<HashMap<String, Vec<Signs>>>,
}

/// What a call came to.
pub struct Heard<'a> {
    /// A request that `lab` sends itself has none.
    pub exit: Option<i32>,
    pub printed: Option<String>,
    pub exchanges: &'a [Exchange],
    /// The commands of the trial so far.
    pub steps: &'a [Step],
    /// Those of the service and of its proxy, which change from one start to the next.
    pub ports: [u16; 2],
}

impl Reader {
    pub fn new(answer_scope: AnswerScope, ignored: &[String]) -> Self {
        Self { answer_scope, ignored: ignored.to_vec(), ..Self::default() }
    }

    /// For one request, whose recorded answer is no failure, whatever it is.
    pub fn expecting(self, request: &Message, status: u16, signs: &Signs) -> Self {
        let route = route(request, |_| false);
        let usual_signs = HashMap::from([(route.clone(), vec![signs.clone()])]).into();
        Self { usual_errors: HashSet::from([(route, status)]).into(), usual_signs, ..self }
    }

    /// The first of a call's requests that has failed. `last` has the last sending of each.
    fn refusal<'e>(&self, last: &[&'e Exchange], heard: &Heard) -> Option<(&'e Exchange, Refusal)> {
        let error = |it: &Exchange| Some((route_of(it), it.status().filter(|status| *status >= 400)?));
        let signs = |it: &Exchange| Some((route_of(it), Signs::of(it.response.as_ref()?, heard.steps)));
        let usual_errors = self.usual_errors.get_or_init(|| {
            let has_succeeded =
                heard.exit == Some(0) && last.iter().any(|it| it.status().is_some_and(|status| status < 400));
            last.iter().filter_map(|it| error(it)).filter(|_| has_succeeded).collect()
        });
        let usual_signs = self.usual_signs.get_or_init(|| last.iter().filter_map(|it| signs(it)).into_group_map());
        let refusal = |exchange: &Exchange| {
            let Some((route, signs)) = signs(exchange) else { return Some(Refusal::Error) };
            match error(exchange) {
                Some(error) => (!usual_errors.contains(&error)).then_some(Refusal::Status(error.1)),
                None => usual_signs.get(&route)?.iter().all(|it| signs.show_failure(it)).then_some(Refusal::InAnswer),
            }
        };
        last.iter().find_map(|&exchange| Some((exchange, refusal(exchange)?)))
    }

    pub fn read(&self, heard: Heard) -> Answer {
        heard.exchanges.iter().for_each(learn_secrets);

        let by_request =
            heard.exchanges.iter().map(|it| ((&it.request.method, &it.request.target, it.request.body.bytes()), it));
        let last: Vec<&Exchange> = by_request.collect::<IndexMap<_, _>>().into_values().collect();
        let refusal = if self.answer_scope == AnswerScope::ExitCode { None } else { self.refusal(&last, &heard) };
        let failure = refusal.map(|(_, refusal)| refusal).or(heard.exit.filter(|exit| *exit != 0).map(Refusal::Exit));

        let mut parts = Vec::new();
        let mut text = Vec::new();
        if let Some(shown) = refusal
            .map(|(exchange, _)| exchange)
            .or(last.last().copied())
            .filter(|_| self.answer_scope != AnswerScope::ExitCode)
        {
            let body = shown.response.as_ref().map(|it| match location(it, &heard.ports) {
                Some(location) => format!("to {}", crate::text::quoted(&location, LONGEST_TEXT)),
                None => brief(&body(&it.body, &it.headers, &heard.ports)),
            });
            let status = shown.status().map_or("no answer".to_owned(), |status| status.to_string());
            text.push(format!("got {status} {}", body.unwrap_or_default()).trim_end().to_owned());
        }
        if text.is_empty() || matches!(failure, Some(Refusal::Exit(_))) {
            text.push(how_it_ended(heard.exit));
        }
        if let Some(printed) = &heard.printed {
            let output = value(printed, &heard.ports);
            text.push(format!(
                "printed {}",
                Some(brief(&output)).filter(|it| !it.is_empty()).unwrap_or("nothing".into())
            ));
            parts.push((String::new(), self.without_ignored("output", doc! { "output": output })));
        }
        let routed = last.iter().map(|it| (route_of(it), it));
        for (route, exchanges) in routed.filter(|(route, it)| !self.ignores(it, route)).into_group_map() {
            for (number, response) in (1..).zip(exchanges.iter().filter_map(|it| it.response.as_ref())) {
                let name = if number > 1 { format!("{route} ({number})") } else { route.clone() };
                parts.push((name, self.without_ignored("body", part(response, &heard.ports))));
            }
        }
        parts.retain(|_| failure.is_none() && self.answer_scope == AnswerScope::Everything);
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        let request = |it: &Exchange| HttpRequest {
            route: route_of(it),
            line: it.request.line(),
            status: it.status(),
            credentials: it.request.credentials(),
            time: it.time.clone(),
            headers: it.request.headers.clone(),
            body: it.request.body.decoded(&it.request.headers).bytes().map(Vec::from),
            test: String::new(),
            made: String::new(),
            complains: it.response.as_ref().is_some_and(|response| !Signs::of(response, &[]).complaints.is_empty()),
        };
        Answer {
            failure,
            exit: heard.exit,
            result: Document::new(),
            parts,
            text: text.join(" and "),
            requests: heard.exchanges.iter().map(request).collect(),
        }
    }

    fn ignores(&self, exchange: &Exchange, route: &str) -> bool {
        self.ignored.iter().any(|path| path == exchange.request.path() || path_of(route) == path)
    }

    /// A path may be written as a finding shows it, with `root` in front.
    fn without_ignored(&self, root: &str, part: Document) -> Document {
        let paths = self.ignored.iter().flat_map(|path| [path.clone(), format!("{root}.{path}")]);
        Ignored { collections: Vec::new(), fields: paths.map(|path| ("answer".to_owned(), path)).collect() }
            .strip("an.answer", part)
    }
}

fn route_of(exchange: &Exchange) -> String {
    route(&exchange.request, |_| false)
}

fn location(response: &Response, ports: &[u16]) -> Option<String> {
    Some(masked(&String::from_utf8_lossy(response.location()?.as_bytes()), ports))
}

fn part(response: &Response, ports: &[u16]) -> Document {
    match location(response, ports) {
        Some(location) => doc! { "location": location },
        _ if response.status.as_u16() >= 400 => doc! { "status": i32::from(response.status.as_u16()) },
        _ => doc! { "body": body(&response.body, &response.headers, ports) },
    }
}

fn masked(text: &str, ports: &[u16]) -> String {
    let addresses = ports.iter().cartesian_product(["127.0.0.1", "localhost"]);
    addresses.fold(text.to_owned(), |text, (port, host)| text.replace(&format!("{host}:{port}"), host))
}

/// JSON by its fields, other text by its lines, and what is too large by its hash.
pub fn body(content: &Content, headers: &HeaderMap, ports: &[u16]) -> Bson {
    match content.decoded(headers) {
        Content::Whole(bytes) => match std::str::from_utf8(&bytes) {
            Ok(text) => value(text, ports),
            Err(_) => hashed(sha2::Sha256::new().chain_update(&bytes)),
        },
        Content::Hashed(hash) => hashed(*hash),
    }
}

fn hashed(hash: sha2::Sha256) -> Bson {
    doc! { "sha256": crate::text::hex(&hash.finalize()) }.into()
}

fn value(text: &str, ports: &[u16]) -> Bson {
    let text = masked(text, ports);
    let json =
        serde_json::from_str::<serde_json::Value>(&text).ok().and_then(|json| bson::serialize_to_bson(&json).ok());
    let value = json.unwrap_or_else(|| text.lines().collect_vec().into());
    secret::learn_fields("", &value);
    value
}

fn brief(value: &Bson) -> String {
    match value {
        // A page of HTML says nothing in its first words.
        Bson::Array(lines)
            if lines
                .first()
                .and_then(Bson::as_str)
                .is_some_and(|line| line.starts_with('<') && !line.starts_with("<secret")) =>
        {
            String::new()
        }
        Bson::Array(lines) if lines.iter().all(|line| line.as_str().is_some()) => {
            crate::text::quoted(lines.iter().take(20).filter_map(Bson::as_str).join(" ").trim(), LONGEST_TEXT)
        }
        Bson::Null => String::new(),
        _ => render(value, Style::Shell, LONGEST_TEXT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reader: &Reader, exchanges: &[(&str, u16, &str)]) -> Answer {
        let exchanges =
            exchanges.iter().map(|(line, status, body)| Exchange::made(line, "", *status, body)).collect_vec();
        reader.read(Heard { exit: Some(0), printed: None, exchanges: &exchanges, steps: &[], ports: [81, 82] })
    }

    #[test]
    fn a_status_fails_a_call_unless_it_is_usual_or_the_request_is_repeated() {
        let reader = Reader::default();
        let failure = |exchanges: &[_]| read(&reader, exchanges).failure;
        assert_eq!(failure(&[("GET /a/1", 404, ""), ("POST /a", 201, "")]), None);
        assert_eq!(failure(&[("GET /a/2", 404, ""), ("POST /a", 409, "")]), Some(Refusal::Status(409)));
        assert_eq!(failure(&[("POST /a", 503, ""), ("POST /a", 200, "")]), None);
    }

    #[test]
    fn successes_are_alike_and_what_is_ignored_is_left_out() {
        let reader = Reader::new(AnswerScope::Everything, &["took".to_owned(), "/health".to_owned()]);
        let one = read(&reader, &[("GET /health", 200, "1"), ("POST /a", 200, r#"{"at": "127.0.0.1:81", "took": 1}"#)]);
        let other = read(&reader, &[("POST /a", 201, r#"{"took": 2, "at": "127.0.0.1:82"}"#)]);
        assert_eq!(one.parts, [("POST /a".to_owned(), doc! { "body": { "at": "127.0.0.1" } })]);
        assert_eq!(one.parts, other.parts);
    }
}
