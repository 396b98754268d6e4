//! Ids and tokens are new in each run of a suite. This carries a request of the first run over to another. It is all pure.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::sample::Sample;
use super::slots::{Place, changed};
use super::values::{Values, is_key};
use crate::data::{hash, looks_generated};
use crate::proxy::http::Message;
use crate::secret;

/// The values of one request that may be others in another run.
pub struct Ids {
    route: u64,
    /// Each after the hash of where it stands.
    values: Vec<(u64, String)>,
}

/// For each value of the first run, the one that has lately had its place in this run.
#[derive(Default)]
pub struct Dictionary(HashMap<String, String>);

/// An amount or a state must stay what it is, whatever has had the same value elsewhere.
fn is_an_id(name: &str, value: &str) -> bool {
    let is_made_up = value.parse::<f64>().is_err() && (looks_generated(value) || value.contains('@'));
    is_key(name) || secret::is_name(name) || is_made_up
}

fn is_an_id_in(place: &Place, value: &str) -> bool {
    match place {
        Place::Path(_) | Place::Cookie(_) => true,
        // The boundary of a multipart body is that body's own.
        Place::Header(name) if name.starts_with("content-") => false,
        Place::Header(name) | Place::Field(name) => is_an_id(name, value),
    }
}

impl Ids {
    pub fn sent_and_told(route: &str, values: &Values) -> Self {
        let sent = values.slots.iter().filter(|slot| is_an_id_in(&slot.place, &slot.value));
        let sent = sent.map(|slot| (hash(&slot.place), slot.value.clone()));
        let told = values.told.iter().map(|(name, value)| (hash(name), value.clone()));
        Self { route: hash(route), values: told.chain(sent).collect() }
    }

    /// With those that it has looked up and read.
    pub fn all_of(sample: &Sample) -> Self {
        let Self { route, values } = Self::sent_and_told(&sample.route, &sample.values);
        let stored = sample.values.stored.iter().chain(sample.values.found());
        let stored = stored.filter(|it| is_an_id(&it.field, &it.value));
        let stored = stored.map(|it| (hash((&it.collection, &it.field)), it.value.clone()));
        Self { route, values: stored.chain(values).collect() }
    }
}

impl Dictionary {
    /// From one request, as it was in the first run and in this one.
    pub fn learn(&mut self, first: &Ids, now: &Ids) {
        if first.route != now.route {
            return;
        }
        let mut new = now.values.iter().rev().map(|(place, value)| (place, value)).into_group_map();
        for (place, old) in &first.values {
            if let Some(new) = new.get_mut(place).and_then(Vec::pop) {
                self.0.insert(old.clone(), new.clone());
            }
        }
    }

    pub fn request(&self, request: &Message, route: &str) -> Rc<Message> {
        let mut change = |place: Place, value: &str| {
            self.0.get(value).filter(|new| *new != value && is_an_id_in(&place, value)).cloned()
        };
        changed(request, route, &mut change).into()
    }

    pub fn sample(&self, sample: &Sample) -> Sample {
        let mut values = sample.values.clone();
        let looked_up = values.looked_up.iter_mut().map(|(it, _)| &mut it.value);
        for value in looked_up.chain(values.slots.iter_mut().chain(&mut values.who).map(|slot| &mut slot.value)) {
            if let Some(new) = self.0.get(value) {
                value.clone_from(new);
            }
        }
        Sample { request: self.request(&sample.request, &sample.route), values, ..sample.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::slots::slots;
    use crate::proxy::http::Exchange;

    fn ids(route: &str, line: &str, body: &str, answer: &str) -> Ids {
        let exchange = Exchange::made(line, body, 200, answer);
        let told = Values::without_slots(&[], exchange.response.as_ref());
        Ids::sent_and_told(route, &Values { slots: slots(&exchange.request, route), ..told })
    }

    fn carried(dictionary: &Dictionary, line: &str, body: &str) -> String {
        let request = dictionary.request(&Exchange::made(line, body, 200, "").request, "PUT /carts/{id}");
        format!("{} {}", request.target, String::from_utf8_lossy(request.body.bytes().unwrap()))
    }

    #[test]
    fn ids_are_carried_over_and_an_amount_of_the_same_value_is_not() {
        let cart = |body, answer| ids("POST /carts", "POST /carts", body, answer);
        let mut dictionary = Dictionary::default();
        dictionary.learn(
            &cart(r#"{"owner": "a@x.test", "state": "open"}"#, r#"{"id": 7}"#),
            &cart(r#"{"owner": "b@x.test", "state": "paid"}"#, r#"{"id": 9}"#),
        );
        assert_eq!(
            carried(&dictionary, "PUT /carts/7", r#"{"by":"a@x.test","state":"open","total":7}"#),
            r#"/carts/9 {"by":"b@x.test","state":"open","total":7}"#
        );
    }

    #[test]
    fn nothing_is_learnt_from_a_request_that_took_another_route() {
        let mut dictionary = Dictionary::default();
        dictionary
            .learn(&ids("POST /a", "POST /a", "", r#"{"id": 7}"#), &ids("POST /b", "POST /b", "", r#"{"id": 9}"#));
        assert_eq!(carried(&dictionary, "PUT /carts/7", ""), "/carts/7 ");
    }
}
