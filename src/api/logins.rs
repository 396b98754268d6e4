//! Which request gave each credential, so that one which has run out can be renewed. It is all pure.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::slots::{Place, changed, slots};
use super::users::is_against_forgery;
use super::values::{Values, told};
use crate::data::{Moment, is_id, looks_generated};
use crate::proxy::http::{Message, Response};
use crate::secret;

/// A recording keeps every login, and an upload is none.
const LARGEST_LOGIN: usize = 16 << 10;

#[derive(Default)]
pub struct Logins {
    /// By a value that its answer was the first to have, with whether the database has that value too.
    givers: HashMap<String, (Rc<Login>, bool)>,
}

/// A request whose answer has what may be a credential.
pub struct Login {
    pub request: Rc<Message>,
    pub route: String,
    pub before: Moment,
    told: Vec<(String, String)>,
}

impl Logins {
    pub fn add(&mut self, request: &Rc<Message>, route: &str, before: &Moment, values: &Values) {
        let is_stored = |value: &str| values.stored.iter().any(|it| it.value == value);
        let may_be_a_credential = |(name, value): &&(String, String)| {
            let names_an_object =
                ["etag", "location"].contains(&name.as_str()) || is_id(&value.into()) && is_stored(value);
            let is_echoed = values.slots.iter().any(|slot| slot.value == *value);
            !is_echoed && (secret::is_name(name) || looks_generated(value) && !names_an_object)
        };
        let credentials = values.told.iter().filter(may_be_a_credential).collect_vec();
        if credentials.is_empty() || request.body.bytes().is_none_or(|body| body.len() > LARGEST_LOGIN) {
            return;
        }
        let login =
            Login { request: request.clone(), route: route.into(), before: before.clone(), told: values.told.clone() };
        let login = Rc::new(login);
        for (_, value) in credentials {
            self.givers.entry(value.clone()).or_insert_with(|| (login.clone(), is_stored(value)));
        }
    }

    /// What the database has is the id of an object, unless it is sent as a credential.
    fn giver(&self, place: &Place, value: &str) -> Option<&Rc<Login>> {
        let (login, is_stored) = self.givers.get(value)?;
        let is_a_credential = match place {
            Place::Path(_) => false,
            Place::Cookie(_) => true,
            Place::Header(name) | Place::Field(name) => {
                secret::is_name(name) || is_against_forgery(place) || !is_stored
            }
        };
        is_a_credential.then_some(login)
    }

    /// Those that gave the credentials of a request.
    pub fn of(&self, request: &Message, route: &str) -> Vec<Rc<Login>> {
        let slots = slots(request, route);
        slots
            .iter()
            .filter_map(|slot| self.giver(&slot.place, &slot.value))
            .unique_by(|it| Rc::as_ptr(it))
            .cloned()
            .collect()
    }

    /// The request with new credentials. `new` has each under the one that it replaces.
    pub fn renewed(&self, request: &Message, route: &str, new: &HashMap<String, String>) -> Message {
        changed(request, route, &mut |place, value| self.giver(&place, value).and(new.get(value).cloned()))
    }
}

impl Login {
    /// Each value of its recorded answer, with the one that has its place in a new answer.
    pub fn replacements(&self, answer: &Response) -> Vec<(String, String)> {
        let mut new = told(answer);
        let replace = |(name, old): &(String, String)| {
            let at = new.iter().position(|(each, _)| each == name)?;
            Some((old.clone(), new.remove(at).1))
        };
        self.told.iter().filter_map(replace).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::values::Stored;
    use crate::proxy::http::Exchange;

    #[test]
    fn a_credential_is_renewed_and_the_id_of_an_object_stays() {
        let login = |token: &str, cart: &str| {
            Exchange::made("POST /login", "", 200, &format!(r#"{{"token": "{token}", "cart_id": "{cart}"}}"#))
        };
        let first = login("first-token-1a", "cart-0001");
        let stored = Stored { collection: "carts".into(), field: "_id".into(), value: "cart-0001".into() };
        let values = Values { stored: vec![stored], ..Values::without_slots(&[], first.response.as_ref()) };
        let mut logins = Logins::default();
        logins.add(&first.request.into(), "POST /login", &Moment::default(), &values);

        let mut request = Exchange::made("POST /pay", r#"{"cart":"cart-0001"}"#, 200, "").request;
        assert!(logins.of(&request, "POST /pay").is_empty());
        request.headers.insert("authorization", "Bearer first-token-1a".parse().unwrap());
        let answer = login("second-token-2b", "cart-0002").response.unwrap();
        let new = logins.of(&request, "POST /pay")[0].replacements(&answer).into_iter().collect();
        let renewed = logins.renewed(&request, "POST /pay", &new);
        assert_eq!(renewed.headers["authorization"], "Bearer second-token-2b");
        assert_eq!(renewed.body.bytes(), request.body.bytes());
    }
}
