//! Re-aims a request at the object and the user of another. It is all pure.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use hyper::header::IF_MATCH;

use super::slots::{Place, Slot};
use super::users::{User, Users};
use super::values::{Values, is_key};
use crate::data::{hash, looks_generated, plain_name};

/// A field whose name has one of these words says how much, even if a document has that number as its id.
const AMOUNTS: [&str; 12] =
    ["amount", "count", "quantity", "qty", "price", "total", "sum", "value", "points", "limit", "page", "size"];

/// What the suite has sent and been told, in order.
#[derive(Default)]
pub struct History {
    /// For each value that an answer had before any request did: that answer's route, and the value's name in it.
    origins: HashMap<String, Origin>,
    sent: HashSet<u64>,
    /// Each answer's values by name, after the ids in its request's path, which have none.
    answers: Vec<Vec<(String, String)>>,
    pub users: Users,
}

#[derive(Clone, PartialEq)]
struct Origin {
    route: Rc<str>,
    name: String,
}

/// A request as it is aimed, or aimed at.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub user: Option<User>,
    pub values: &'a Values,
    /// How many requests came before it.
    pub position: usize,
}

impl History {
    pub fn add(&mut self, route: &str, values: &Values) {
        // A small number says nothing by itself.
        self.sent.extend(
            values.slots.iter().filter(|slot| slot.value.parse::<u32>().is_err()).map(|slot| hash(&slot.value)),
        );
        let route: Rc<str> = route.into();
        for (name, value) in values.told.iter().filter(|(_, value)| !self.sent.contains(&hash(value))) {
            self.origins.entry(value.clone()).or_insert_with(|| Origin { route: route.clone(), name: name.clone() });
        }
        let ids = values
            .slots
            .iter()
            .filter(|slot| matches!(slot.place, Place::Path(_)))
            .map(|slot| (String::new(), slot.value.clone()));
        self.answers.push(ids.chain(values.told.iter().take(20).cloned()).collect());
    }

    /// The slots of `second`, each with the value of `first`'s object or user that is to stand there.
    pub fn aim<'s>(&self, second: Known<'s>, first: Known) -> Vec<(&'s Slot, String)> {
        let own = &second.values.slots;
        let mut new: Vec<(&Slot, String)> = Vec::new();
        let of_the_firsts_user = |slot| self.users.counterpart(slot, second.user?, first.user?, first.position);
        let is_of_its_user = |slot| second.user.is_some_and(|user| self.users.belongs_to(user, slot));
        for slot in own.iter().filter(|slot| self.names_something(slot, second.values) || is_of_its_user(slot)) {
            if first.values.slots.iter().any(|it| it.value == slot.value && self.names_something(it, first.values)) {
                continue;
            }
            // Two objects must not become one, as the two wallets of a transfer would.
            let is_free = |value: &&String| {
                let has_it = |it: &Slot| {
                    it.value == **value && it.value != slot.value && self.names_something(it, second.values)
                };
                !own.iter().any(has_it) && new.iter().all(|(other, taken)| taken != *value || other.value == slot.value)
            };
            let mut candidates = in_the_same_place(slot, first.values)
                .chain(of_the_firsts_user(slot).filter(|_| first.user != second.user))
                .chain(in_the_same_field(slot, second.values, first.values));
            let found = candidates.find(is_free).or_else(|| self.of_the_same_origin(slot, first).find(is_free));
            let object = || {
                first
                    .values
                    .slots
                    .iter()
                    .filter(|it| matches!(it.place, Place::Path(_)))
                    .map(|it| &it.value)
                    .chain(new.iter().map(|it| &it.1))
            };
            let latest = self.latest_about(slot, &object().collect::<Vec<_>>(), first.position);
            // The first request's own ETag is the one that fits its data, and any other may be older.
            let found = if is_a_version(slot) {
                in_the_same_place(slot, first.values).next().or(latest)
            } else {
                found.or(latest)
            };
            new.extend(found.map(|value| (slot, value.clone())));
        }
        new.retain(|(slot, value)| slot.value != *value);
        new
    }

    /// Whether a slot says which object, user or version is meant, and not what to do.
    pub fn names_something(&self, slot: &Slot, values: &Values) -> bool {
        let has_found = || values.found().any(|it| it.value == slot.value);
        match &slot.place {
            Place::Path(_) | Place::Cookie(_) => true,
            _ if values.who.contains(slot) => true,
            Place::Header(name) if name == IF_MATCH.as_str() => true,
            Place::Header(name) => {
                has_found() && is_key(name) || self.origins.contains_key(&slot.value) && looks_generated(&slot.value)
            }
            Place::Field(name) if slot.value.parse::<f64>().is_ok() => {
                is_key(name) || is_a_numbered_object(slot, values)
            }
            Place::Field(_) => self.origins.contains_key(&slot.value) || has_found(),
        }
    }

    /// What the first request sent, read or was told, and an earlier answer of the same route had under the same name.
    fn of_the_same_origin<'a>(&'a self, slot: &Slot, first: Known<'a>) -> impl Iterator<Item = &'a String> {
        let values = first.values;
        let origin = self.origins.get(&slot.value);
        let all = values
            .slots
            .iter()
            .map(|it| &it.value)
            .chain(values.told.iter().map(|it| &it.1))
            .chain(values.stored.iter().map(|it| &it.value));
        let was_there =
            move |value: &String| self.answers[..first.position].iter().flatten().any(|(_, told)| told == value);
        all.filter(move |value| origin.is_some() && self.origins.get(*value) == origin && was_there(value))
    }

    /// From the last answer before `position` that was about `object`: the value of the same name as this one had.
    fn latest_about(&self, slot: &Slot, object: &[&String], position: usize) -> Option<&String> {
        let name = match &slot.place {
            Place::Field(name) if is_a_version(slot) => plain_name(name),
            _ => plain_name(&self.origins.get(&slot.value)?.name),
        };
        let mut about = self.answers[..position]
            .iter()
            .rev()
            .filter(|answer| answer.iter().any(|(_, value)| object.contains(&value)));
        about.find_map(|answer| answer.iter().find(|(each, _)| plain_name(each) == name)).map(|(_, value)| value)
    }
}

/// As in `"parent": 2`. It is one if it finds a document by a key, and no surer slot accounts for that.
fn is_a_numbered_object(slot: &Slot, values: &Values) -> bool {
    let name = slot.place.name().to_lowercase();
    let is_surer =
        |it: &Slot| it.value == slot.value && (matches!(it.place, Place::Path(_)) || is_key(it.place.name()));
    let is_an_amount = AMOUNTS.iter().any(|word| name.ends_with(word)) && !name.ends_with("account");
    values.found().any(|it| it.value == slot.value && (is_key(&it.field) || it.field.to_lowercase() == name))
        && !is_an_amount
        && !values.slots.iter().any(is_surer)
}

pub fn is_a_version(slot: &Slot) -> bool {
    match &slot.place {
        Place::Header(name) => name == IF_MATCH.as_str(),
        Place::Field(name) => ["etag", "version"].iter().any(|end| name.to_lowercase().ends_with(end)),
        _ => false,
    }
}

fn in_the_same_place<'a>(slot: &Slot, first: &'a Values) -> impl Iterator<Item = &'a String> {
    // An `id` in a body may be of any kind of object.
    let is_vague = matches!(&slot.place, Place::Field(name) if name.trim_start_matches('_') == "id");
    first.slots.iter().filter(move |it| it.place == slot.place && !is_vague).map(|it| &it.value)
}

/// What the first request had in the fields in which the second looked for its value. Those that found something come first.
fn in_the_same_field<'a>(slot: &Slot, second: &'a Values, first: &'a Values) -> impl Iterator<Item = &'a String> {
    let fields = second.found().chain(second.looked_up.iter().map(|(it, _)| it)).filter(|it| it.value == slot.value);
    fields.flat_map(|own| {
        let theirs = first.found().chain(&first.stored);
        theirs.filter(move |it| (&own.collection, &own.field) == (&it.collection, &it.field)).map(|it| &it.value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::slots;
    use crate::api::values::Stored;
    use crate::proxy::http::{Exchange, route};

    /// A request's line, its headers, its body, its answer, and the `_id`s of the wallets that it finds.
    type Row<'a> = (&'a str, &'a [(&'static str, &'a str)], &'a str, &'a str, &'a [&'a str]);

    /// The last request, aimed at the one at `first`.
    fn aimed(rows: &[Row], first: usize) -> String {
        let mut history = History::default();
        let mut all = Vec::new();
        for (line, headers, body, answer, wallets) in rows {
            let Exchange { mut request, response, .. } = Exchange::made(line, body, 200, answer);
            for (name, value) in headers.iter() {
                request.headers.insert(*name, value.parse().unwrap());
            }
            let found =
                |id: &&str| (Stored { collection: "wallets".into(), field: "_id".into(), value: (*id).into() }, true);
            let values = Values {
                looked_up: wallets.iter().map(found).collect(),
                ..Values::without_slots(&[], response.as_ref())
            };
            let route = route(&request, |segment| values.looks_up(segment));
            let values = values.with_slots(slots::slots(&request, &route));
            history.add(&route, &values);
            all.push((request, route, values));
        }
        let known = |position: usize| Known { user: None, values: &all[position].2, position };
        let (request, route, _) = &all[rows.len() - 1];
        let request = slots::with_values(request, route, &history.aim(known(rows.len() - 1), known(first)));
        let headers: String = request.headers.values().map(|value| format!(" {}", value.to_str().unwrap())).collect();
        format!("{}{headers} {}", request.target, String::from_utf8_lossy(request.body.bytes().unwrap()))
            .trim()
            .to_owned()
    }

    #[test]
    fn a_delete_gets_the_object_the_user_and_the_etag_of_an_edit() {
        let rows: &[Row] = &[
            ("POST /people", &[], "", r#"{"id": 11, "_etag": "a1"}"#, &[]),
            ("PATCH /people/11", &[("authorization", "Bearer ann"), ("if-match", "a1")], "", r#"{"_etag": "a2"}"#, &[]),
            ("POST /people/11/like", &[], "", "", &[]),
            ("POST /people", &[], "", r#"{"id": 12, "_etag": "b1"}"#, &[]),
            ("DELETE /people/12", &[("authorization", "Bearer bob"), ("if-match", "b1")], "", "", &[]),
        ];
        assert_eq!(aimed(rows, 1), "/people/11 Bearer ann a1");
        assert_eq!(aimed(rows, 2), "/people/11 Bearer bob a2", "the ETag that its object then had");
    }

    #[test]
    fn an_id_moves_between_a_path_and_a_body_and_what_to_do_stays() {
        let rows: &[Row] = &[
            ("POST /carts", &[], "", r#"{"id": "cart-001", "state": "open"}"#, &[]),
            ("POST /checkout", &[], r#"{"cart": "cart-001", "state": "paid", "count": 1}"#, "", &[]),
            ("POST /carts", &[], "", r#"{"id": "cart-002", "state": "open"}"#, &[]),
            ("POST /reopen", &[], r#"{"which": "cart-002", "state": "open", "count": 2}"#, "", &[]),
        ];
        assert_eq!(aimed(rows, 1), r#"/reopen {"which":"cart-001","state":"open","count":2}"#);
        assert_eq!(aimed(rows, 0), format!("/reopen {}", rows[3].2), "its object is not there yet");
    }

    #[test]
    fn a_name_that_the_suite_chose_is_known_by_its_lookup_and_two_objects_stay_two() {
        let rows: &[Row] = &[
            ("POST /wallets/ann/close", &[], "", "", &["ann"]),
            ("POST /transfer", &[], r#"{"from":"bob","to":"eve"}"#, "", &["bob", "eve"]),
        ];
        assert_eq!(aimed(rows, 0), r#"/transfer {"from":"ann","to":"eve"}"#);
    }
}
