//! Who sends a request. A **user** is known by a credential, and has **belongings**: tokens, a CSRF token, an id, a name.
//! It is all pure.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;

use super::slots::{Place, Slot};
use super::values::{Stored, Values, named_values};
use crate::data::plain_name;
use crate::secret;

/// The claims and fields that name a user, as [`plain_name`] has them. The surest come first.
const NAMES: [&str; 9] = ["sub", "userid", "uid", "id", "user", "username", "email", "handle", "name"];
/// So many turns of users are looked through for another one, each way.
const NEAR: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct User(usize);

#[derive(Default)]
pub struct Users {
    belongings: Vec<Belongings>,
    /// By each credential, and by the name that a token or a login gives.
    known: HashMap<String, User>,
    /// Each request at which the user changed, by its position.
    turns: Vec<(usize, User)>,
}

#[derive(Default)]
struct Belongings {
    kinds: HashMap<String, Vec<Kind>>,
    /// Each after the position of the request that first had it.
    values: HashMap<Kind, Vec<(usize, String)>>,
}

/// What a value is to its user. Another user's value of the same kind can stand in its place.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    Sent(Place),
    Told(String),
    Claim(String),
    /// In a field of a collection.
    Stored(String, String),
}

fn has_any(name: &str, words: &[&str]) -> bool {
    let name = name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

pub fn is_against_forgery(place: &Place) -> bool {
    has_any(place.name(), &["csrf", "xsrf", "authenticity", "verificationtoken"])
}

/// A password is no credential of the request that has it, a signature belongs to the body, and Postman gives each request
/// a token of its own.
fn is_a_credential(name: &str) -> bool {
    secret::is_name(name) && !has_any(name, &["pass", "pwd", "sig", "hook", "dsn", "postman"])
}

/// How well a slot tells one user from another. An API key may be the same for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Name,
    Authorization,
    Session,
    OtherHeader,
    OtherCookie,
    Field,
    AgainstForgery,
}

/// As "x-user-id" does, and "x-user-role" does not.
fn names_a_user(header: &str) -> bool {
    ["user", "userid", "username", "useremail"].iter().any(|end| header.replace('-', "").ends_with(end))
}

/// The slots that say who sends a request. The one that says it best comes first.
pub fn who(slots: &[Slot]) -> Vec<Slot> {
    let rank = |slot: &Slot| match &slot.place {
        _ if slot.value.is_empty() => None,
        place if is_against_forgery(place) => Some(Rank::AgainstForgery),
        Place::Header(name) if name.starts_with("x-") && names_a_user(name) => Some(Rank::Name),
        Place::Header(name) if name == "authorization" => Some(Rank::Authorization),
        Place::Header(name) if is_a_credential(name) => Some(Rank::OtherHeader),
        Place::Cookie(name) if has_any(name, &["sess", "sid", "token", "auth", "jwt"]) => Some(Rank::Session),
        Place::Cookie(_) => Some(Rank::OtherCookie),
        Place::Field(name) if is_a_credential(name) => Some(Rank::Field),
        _ => None,
    };
    let ranked =
        slots.iter().filter_map(|slot| Some((rank(slot)?, slot))).sorted_by_key(|(rank, _)| *rank).collect_vec();
    // Beside a header or a cookie, a token in a field is that of a card or an invitation.
    let has_a_better = ranked.first().is_some_and(|(rank, _)| *rank < Rank::Field);
    ranked.into_iter().filter(|(rank, _)| *rank != Rank::Field || !has_a_better).map(|(_, slot)| slot.clone()).collect()
}

fn credential(who: &[Slot]) -> Option<&Slot> {
    who.iter().find(|slot| !is_against_forgery(&slot.place))
}

/// What a JWT or Basic authentication says of its user, the surest first.
fn claims(credential: &str) -> Vec<(String, String)> {
    let of_a_token = || {
        let payload = secret::jwt_payload(credential)?;
        let payload = bson::serialize_to_bson(&serde_json::from_slice::<serde_json::Value>(&payload).ok()?).ok()?;
        let rank = |name: &str| NAMES.iter().position(|it| *it == plain_name(name));
        let naming = named_values(&payload).into_iter().filter(|(name, _)| rank(name).is_some());
        Some(naming.sorted_by_key(|(name, _)| rank(name)).collect())
    };
    let of_basic = || {
        let text = String::from_utf8(STANDARD.decode(credential).ok()?).ok()?;
        Some(vec![("username".to_owned(), text.split_once(':')?.0.to_owned())])
    };
    of_a_token().or_else(of_basic).unwrap_or_default()
}

/// The `_id` of the document that has what a login or a sign-up has sent.
fn account(values: &Values) -> Option<&Stored> {
    let is_sent = |it: &&Stored| values.slots.iter().any(|slot| slot.value == it.value);
    let sent = values.stored.iter().filter(|it| NAMES.contains(&plain_name(&it.field).as_str())).find(is_sent)?;
    values.stored.iter().find(|it| it.collection == sent.collection && it.field == "_id")
}

/// A small number may be anybody's id, or an amount.
fn may_name_a_user(slot: &Slot) -> bool {
    let name = slot.place.name().rsplit('/').next().unwrap_or_default();
    slot.value.parse::<u32>().is_err() || has_any(name, &["user", "owner", "author", "member", "customer", "profile"])
}

impl Users {
    /// Learns from a request that was not turned away for its credential, and gives its user.
    pub fn add(&mut self, position: usize, values: &Values) -> Option<User> {
        let sender = credential(&values.who).map(|slot| self.user_of(&slot.value, None, position));
        if let Some(user) = sender {
            for slot in &values.who {
                self.give(user, Kind::Sent(slot.place.clone()), &slot.value, position);
            }
            self.follow_lookups(user, values, position);
        }
        self.add_login(position, values, sender);
        sender
    }

    /// A request is a login if its answer has a credential.
    fn add_login(&mut self, position: usize, values: &Values, sender: Option<User>) {
        let is_new = |value: &String| values.slots.iter().all(|slot| slot.value != *value);
        let is_granted = |(name, value): &&(String, String)| {
            (is_a_credential(name) || has_any(name, &["sess", "auth", "jwt"]) || !claims(value).is_empty())
                && is_new(value)
        };
        let granted = values.told.iter().filter(is_granted).collect_vec();
        let Some((_, surest)) = granted.iter().min_by_key(|(_, value)| claims(value).is_empty()) else { return };
        let has_a_password = values.slots.iter().any(|slot| has_any(slot.place.name(), &["pass", "pwd"]));
        let account = account(values).filter(|_| has_a_password || sender.is_none());
        let user = match sender {
            Some(user) if account.is_none() && claims(surest).is_empty() => user,
            _ => self.user_of(surest, account, position),
        };
        for (name, value) in granted {
            self.known.entry(value.clone()).or_insert(user);
            self.give(user, Kind::Told(name.clone()), value, position);
        }
        if let Some(account) = account {
            self.give_document(user, &account.collection, values, position);
        }
    }

    fn user_of(&mut self, credential: &str, account: Option<&Stored>, position: usize) -> User {
        let claims = claims(credential);
        let name = claims.first().map(|(_, value)| value).or(account.map(|it| &it.value)).map_or(credential, |it| it);
        let new = User(self.belongings.len());
        let user = self.known.get(credential).or(self.known.get(name)).copied().unwrap_or(new);
        if user == new {
            self.belongings.push(Belongings::default());
        }
        self.known.extend([credential, name].map(|key| (key.to_owned(), user)));
        for (claim, value) in claims {
            self.give(user, Kind::Claim(claim), &value, position);
        }
        if self.turns.last().is_none_or(|(_, last)| *last != user) {
            self.turns.push((position, user));
        }
        user
    }

    /// From a token to its session, and from there to the user's own document.
    fn follow_lookups(&mut self, user: User, values: &Values, position: usize) {
        for it in values.found() {
            let name = plain_name(&it.field);
            let is_by_its_own_name =
                NAMES.contains(&name.as_str()) && !["userid", "uid", "user"].contains(&name.as_str());
            let is_a_small_number = it.value.parse::<u32>().is_ok() && !has_any(&it.collection, &["user", "account"]);
            let is_the_users = self.belongings[user.0].kinds.contains_key(&it.value) && !is_a_small_number;
            if is_the_users && (is_by_its_own_name || is_a_credential(&it.field)) {
                self.give_document(user, &it.collection, values, position);
            }
        }
    }

    fn give_document(&mut self, user: User, collection: &str, values: &Values, position: usize) {
        let fields = values.stored.iter().filter(|it| it.collection == collection).unique_by(|it| &it.field);
        for it in fields.filter(|it| NAMES.contains(&plain_name(&it.field).as_str())) {
            let kind = Kind::Stored(collection.to_owned(), it.field.clone());
            // A later request may read somebody else's first.
            if !self.belongings[user.0].values.contains_key(&kind) {
                self.give(user, kind, &it.value, position);
            }
        }
    }

    fn give(&mut self, user: User, kind: Kind, value: &str, position: usize) {
        let belongings = &mut self.belongings[user.0];
        let kinds = belongings.kinds.entry(value.to_owned()).or_default();
        if !kinds.contains(&kind) {
            kinds.push(kind.clone());
            belongings.values.entry(kind).or_default().push((position, value.to_owned()));
        }
    }

    pub fn belongs_to(&self, user: User, slot: &Slot) -> bool {
        self.belongings[user.0]
            .kinds
            .get(&slot.value)
            .is_some_and(|kinds| may_name_a_user(slot) || kinds.contains(&Kind::Sent(slot.place.clone())))
    }

    /// If the slot has a belonging of `owner`: that of `other`, as it was at `position` or first came after that.
    pub fn counterpart(&self, slot: &Slot, owner: User, other: User, position: usize) -> Option<&String> {
        let kinds = self.belongings[owner.0].kinds.get(&slot.value).filter(|_| self.belongs_to(owner, slot))?;
        let values = kinds.iter().find_map(|kind| self.belongings[other.0].values.get(kind))?;
        let later = values.partition_point(|(first, _)| *first <= position);
        Some(&values[later.saturating_sub(1)].1)
    }

    /// Those who could send a request in which `who` names `user`: up to `position`, and after it. The nearest come first.
    pub fn others(&self, user: User, who: &[Slot], position: usize) -> [Vec<User>; 2] {
        let (earlier, later) = self.turns.split_at(self.turns.partition_point(|(at, _)| *at <= position));
        let credential = credential(who);
        let can_send = |other: &User| {
            *other != user && credential.is_some_and(|slot| self.counterpart(slot, user, *other, position).is_some())
        };
        [earlier.iter().rev().take(NEAR).collect_vec(), later.iter().take(NEAR).collect()]
            .map(|turns| turns.into_iter().map(|(_, user)| *user).unique().filter(can_send).collect())
    }
}
