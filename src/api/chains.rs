//! A **chain** is one way of sending a request again and again, in search of its edge. It is all pure.

use std::rc::Rc;

use itertools::Itertools;

use super::sample::Sample;
use super::seconds::{Made, Making, as_sent_by};
use super::slots::{Place, changed};
use super::users::Users;
use crate::data::is_id;
use crate::proxy::http::Message;

pub const MOST_SENDINGS: usize = 20;

/// Each is for a request that the one before it cannot send twice: as it is, with values of its own, or by one user after
/// the other.
pub fn of(sample: &Sample, users: &Users) -> Vec<Vec<Made>> {
    let Some(growth) = &sample.growth else { return Vec::new() };
    let chain = |requests: Vec<Rc<Message>>, own_values: &[String], making: fn(usize) -> Making| {
        let made = |(sent, request): (usize, Rc<Message>)| {
            let request = if sent == 0 { request } else { anew(&request, &sample.route, own_values, sent as u8) };
            Made { making: making(sent), request }
        };
        requests.into_iter().take(MOST_SENDINGS).enumerate().map(made).collect_vec()
    };
    let copies = || vec![sample.request.clone(); MOST_SENDINGS];
    let mut chains = vec![chain(copies(), &[], Making::After)];
    if !growth.own_values.is_empty() {
        chains.push(chain(copies(), &growth.own_values, Making::After));
    }
    if let Some(user) = sample.user {
        // The earlier users are likelier to be there.
        let others = users.others(user, &sample.values.who, sample.position).into_iter().flatten().unique();
        let others = others
            .take(MOST_SENDINGS)
            .map(|other| as_sent_by(&sample.request, &sample.route, [user, other], sample, users));
        let requests = [sample.request.clone()].into_iter().chain(others).collect_vec();
        chains.extend((requests.len() > 1).then(|| chain(requests, &growth.own_values, Making::AfterOtherUsers)));
    }
    chains
}

fn is_an_idempotency_key(place: &Place) -> bool {
    place.name().to_lowercase().replace(['-', '_'], "").ends_with("idempotencykey")
}

/// As a new request, and no repeat: with another idempotency key, and others for `own_values`. `number` is from 1 to 26.
pub fn anew(request: &Rc<Message>, route: &str, own_values: &[String], number: u8) -> Rc<Message> {
    let new = changed(request, route, &mut |place, value| {
        (is_an_idempotency_key(&place) || own_values.iter().any(|own| own == value)).then(|| another(value, number))
    });
    if new.is_same(request) { request.clone() } else { new.into() }
}

/// A value of the same form.
fn another(value: &str, number: u8) -> String {
    let letter = char::from(b'a' + number - 1);
    let (start, digits) = value.split_at(value.trim_end_matches(|it: char| it.is_ascii_digit()).len());
    if is_id(&value.into()) {
        let (start, end) = value.split_at(value.len() - 2);
        format!("{start}{:02x}", u8::from_str_radix(end, 16).unwrap_or_default().wrapping_add(0x80 + number))
    } else if let Some((name, host)) = value.split_once('@') {
        format!("{name}{letter}@{host}")
    } else if let Ok(last) = digits.parse::<u64>() {
        format!("{start}{:0width$}", last.saturating_add(number.into()), width = digits.len())
    } else {
        format!("{value}{letter}")
    }
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;
    use crate::api::tests::{Sent, recorded};
    use crate::trace::step::{Edit, Step};

    fn read(filter: Document, found: &[Document]) -> Step {
        Step::filtered("app.a", filter, Edit::None, found.to_vec())
    }

    fn find_one(filter: Document, found: &[Document]) -> Step {
        let mut step = read(filter, found);
        Rc::get_mut(&mut step.request).unwrap().asks_for_any_one = true;
        step
    }

    fn insert(document: Document) -> Step {
        Step::made(0, "app.a", Edit::Insert(document), Vec::new())
    }

    /// The body of the second request of each chain.
    fn next_bodies(body: &str, steps: Vec<Step>) -> Vec<String> {
        let recording = recorded(vec![Sent { body, steps, ..Sent::new("POST /a") }]);
        let chains = of(recording.samples().next().unwrap(), &recording.history.users);
        chains
            .iter()
            .map(|chain| String::from_utf8_lossy(chain[1].request.body.bytes().unwrap()).into_owned())
            .collect()
    }

    #[test]
    fn only_a_request_that_reads_what_it_adds_to_is_sent_again_and_again() {
        let change = |change| {
            let found = find_one(doc! { "_id": 1 }, &[doc! { "_id": 1, "n": 5, "state": "open" }]);
            next_bodies("{}", vec![found, Step::filtered("app.a", doc! { "_id": 1 }, Edit::Update(change), vec![])])
                .len()
        };
        let changes = [doc! { "$inc": { "n": -1 } }, doc! { "$set": { "n": 4 } }, doc! { "$set": { "state": "paid" } }];
        assert_eq!(changes.map(change), [1, 1, 0]);
        let sign_up = vec![find_one(doc! { "name": "a" }, &[]), insert(doc! { "name": "a" })];
        assert_eq!(next_bodies(r#"{"name":"a"}"#, sign_up), [""; 0]);
    }

    #[test]
    fn a_second_chain_changes_what_must_be_new_and_keeps_the_object() {
        let body = r#"{"event_id":7,"seat":"A09","email":"a@x.test","kind":"child"}"#;
        let steps = vec![
            find_one(doc! { "event": 7, "seat": "A09" }, &[]),
            read(doc! { "event": 7 }, &[]),
            insert(doc! { "event": 7, "seat": "A09", "email": "a@x.test", "kind": "child" }),
        ];
        assert_eq!(
            next_bodies(body, steps),
            [body, r#"{"event_id":7,"seat":"A10","email":"aa@x.test","kind":"child"}"#]
        );
    }
}
