//! The requests that `lab` makes up as the second one of a meeting. Each is one that a caller could send. It is all pure.

use std::rc::Rc;

use itertools::Itertools;

use super::aim::{History, is_a_version};
use super::chains::anew;
use super::meetings::{Meeting, Reason};
use super::sample::Sample;
use super::slots::{Slot, changed, slots, with_values};
use super::users::{User, Users, who};
use crate::proxy::http::Message;
use crate::text::counted;

/// Of the users who are asked, of the swaps, and of the requests that keep a value of their own.
const MOST: usize = 3;
/// So many values that a request looks up are searched for two to swap.
const MOST_LOOKED_UP: usize = 100;

/// How a request came to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Making {
    Recorded,
    /// The tests sent it just past a limit.
    PastALimit,
    /// It has the object and the user of the first.
    Aimed,
    /// The same, but for one id that it keeps.
    PartlyAimed,
    /// It has the object of the first, and another user.
    ByAnotherUser,
    Swapped,
    /// It is the first with another idempotency key, or another name.
    Anew,
    /// It comes when so many like it have been sent.
    After(usize),
    /// The same, each by another user.
    AfterOtherUsers(usize),
}

#[derive(Clone)]
pub struct Made {
    pub making: Making,
    pub request: Rc<Message>,
}

/// The second request of one pair. Where one does not succeed alone, the next may stand in for it.
pub type Candidates = Vec<Made>;

impl Making {
    /// Whether it is of a chain, and then how many come before it.
    pub fn sent_before(self) -> Option<usize> {
        if let Self::After(count) | Self::AfterOtherUsers(count) = self { Some(count) } else { None }
    }

    /// For a finding. Empty for a request that is as the tests sent it.
    pub fn in_words(self) -> String {
        match self {
            Self::Recorded | Self::PastALimit | Self::After(0) | Self::AfterOtherUsers(0) => String::new(),
            Self::Anew => "as a new request like the first".to_owned(),
            Self::Aimed => "with the ids of request 1".to_owned(),
            Self::PartlyAimed => "with one id of its own".to_owned(),
            Self::ByAnotherUser => "as another user".to_owned(),
            Self::Swapped => "with two ids swapped".to_owned(),
            Self::After(count) => format!("after {} like it", counted(count as u64, "request")),
            Self::AfterOtherUsers(count) => format!("after {} had sent it", counted(count as u64, "other user")),
        }
    }
}

/// One for each pair. There is none if each would be the first request again.
pub fn of(meeting: &Meeting, history: &History) -> Vec<Candidates> {
    let first = &meeting.first;
    if let Reason::Limit(request) = &meeting.reason {
        return vec![vec![Made { making: Making::PastALimit, request: request.clone() }]];
    }
    let mut all = Vec::new();
    if meeting.is_with_itself() {
        all.push(vec![Made { making: Making::Recorded, request: first.request.clone() }]);
        all.extend(swapped(first, history).into_iter().map(|made| vec![made]));
        all.extend(by_other_users(&first.request, &first.route, first, &history.users));
        all.push(vec![Made { making: Making::Anew, request: first.request.clone() }]);
        for made in all[1..].iter_mut().flatten() {
            made.request = anew(&made.request, &first.route, &[], 1);
        }
    } else {
        all = aimed(meeting, history);
        for candidates in &mut all {
            candidates.retain(|made| !made.request.is_same(&first.request));
            candidates
                .retain(|made| !matches!(meeting.reason, Reason::LaterData) || made.making == Making::PartlyAimed);
        }
    }
    let mut distinct: Vec<Candidates> = Vec::new();
    for candidates in all.into_iter().filter(|it| !it.is_empty()) {
        if distinct.iter().all(|known| !known[0].request.is_same(&candidates[0].request)) {
            distinct.push(candidates);
        }
    }
    distinct
}

fn aimed(Meeting { first, second, .. }: &Meeting, history: &History) -> Vec<Candidates> {
    let new = history.aim(second.known(), first.known());
    let made = |making, changes: &dyn Fn(&Slot) -> bool| {
        let new = new.iter().filter(|(slot, _)| changes(slot)).cloned().collect_vec();
        let request = with_values(&second.request, &second.route, &new);
        if request.is_same(&second.request) && making == Making::Aimed {
            Made { making: Making::Recorded, request: second.request.clone() }
        } else {
            Made { making, request: request.into() }
        }
    };

    let is_of_its_user = |slot: &Slot| {
        second.values.who.contains(slot) || second.user.is_some_and(|user| history.users.belongs_to(user, slot))
    };
    let has_another_user = first.user.zip(second.user).is_some_and(|(a, b)| a != b);
    let by_its_own_user = has_another_user.then(|| made(Making::ByAnotherUser, &|slot| !is_of_its_user(slot)));
    let wholly = made(Making::Aimed, &|_| true);

    let is_the_first = wholly.request.is_same(&first.request);
    // The first one's user may lack the role that it takes.
    let mut all = vec![[wholly.clone()].into_iter().chain(by_its_own_user.clone()).collect()];
    // One of its ids may say who votes, and another in which poll.
    let own =
        new.iter().map(|(slot, _)| *slot).filter(|slot| !is_of_its_user(slot) && !is_a_version(slot)).collect_vec();
    if is_the_first || first.route == second.route && own.len() > 1 {
        all.extend(own.into_iter().take(MOST).map(|own| vec![made(Making::PartlyAimed, &|slot| slot != own)]));
    }
    if first.values.shares_a_document(&second.values) {
        all.push(vec![made(Making::Aimed, &|_| false)]);
    }
    // The first has met the other users by itself.
    let [mut strangers, named] = if is_the_first {
        Default::default()
    } else {
        by_other_users(&wholly.request, &second.route, first, &history.users)
    };
    if let Some(own) = by_its_own_user {
        strangers.retain(|made| !made.request.is_same(&own.request));
        strangers.insert(0, own);
    }
    all.extend([strangers, named]);
    all
}

/// A request of `first`'s user, as others would send it: by users whom it does not name, and by one whom it does. If Ann
/// follows Bob, then Eve follows Bob, and Bob follows Ann.
fn by_other_users(request: &Message, route: &str, first: &Sample, users: &Users) -> [Candidates; 2] {
    let Some(user) = first.user else { return Default::default() };
    let slots = slots(request, route);
    let made = |other| Made {
        making: Making::ByAnotherUser,
        request: as_sent_by(request, route, [user, other], first, users),
    };
    let is_named =
        |other: &User| slots.iter().any(|slot| users.belongs_to(*other, slot) && !users.belongs_to(user, slot));
    let [earlier, later] = users.others(user, &who(&slots), first.position);
    let (named, strangers): (Vec<_>, Vec<_>) = earlier.into_iter().interleave(later).unique().partition(is_named);
    [strangers.into_iter().take(MOST).map(made).collect(), named.into_iter().take(1).map(made).collect()]
}

/// With the belongings of its `user` and of an `other` in each other's place, as they were at the time of `first`.
pub fn as_sent_by(
    request: &Message,
    route: &str,
    [user, other]: [User; 2],
    first: &Sample,
    users: &Users,
) -> Rc<Message> {
    changed(request, route, &mut |place, value| {
        let slot = Slot { place, value: value.to_owned() };
        let given = users.counterpart(&slot, user, other, first.position);
        given.or_else(|| users.counterpart(&slot, other, user, first.position)).cloned()
    })
    .into()
}

/// With two values in each other's place that it has in one field of a collection.
fn swapped(sample: &Sample, history: &History) -> Vec<Made> {
    let values = &sample.values;
    let may_be_an_id = |slot: &Slot| slot.value.parse::<f64>().is_err() || history.names_something(slot, values);
    let asked = values.looked_up.iter().map(|(it, _)| it).take(MOST_LOOKED_UP);
    let is_asked = |slot: &&Slot| asked.clone().any(|it| it.value == slot.value) && !values.who.contains(slot);
    let naming = values.slots.iter().filter(is_asked).filter(|slot| may_be_an_id(slot)).collect_vec();
    let sent = asked.clone().chain(&values.created).filter(|it| naming.iter().any(|slot| slot.value == it.value));
    let alike = sent
        .array_combinations()
        .filter(|[a, b]| (&a.collection, &a.field) == (&b.collection, &b.field) && a.value != b.value);
    let made = |[a, b]: [&String; 2]| {
        let other =
            |slot: &Slot| [(a, b), (b, a)].into_iter().find(|(own, _)| **own == slot.value).map(|it| it.1.clone());
        let new = naming.iter().filter_map(|slot| Some((*slot, other(slot)?))).collect_vec();
        Made { making: Making::Swapped, request: with_values(&sample.request, &sample.route, &new).into() }
    };
    let pairs = alike.map(|[a, b]| [(&a.value).min(&b.value), (&a.value).max(&b.value)]);
    pairs.unique().take(MOST).map(made).collect()
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use bson::{Document, doc};

    use super::*;
    use crate::api::meetings;
    use crate::api::tests::{Sent, recorded};
    use crate::trace::step::{Edit, Step};

    fn find(collection: &str, filter: Document, found: Document) -> Step {
        Step::filtered(&format!("app.{collection}"), filter, Edit::None, vec![found])
    }

    fn change(collection: &str, id: i32) -> Step {
        let edit = Edit::Update(doc! { "$inc": { "n": 1 } });
        Step::filtered(&format!("app.{collection}"), doc! { "_id": id }, edit, Vec::new())
    }

    /// For the meeting of the requests at these positions: of each pair, its candidates.
    fn made(suite: Vec<Sent>, positions: [usize; 2]) -> Vec<String> {
        let recording = recorded(suite);
        let meetings = meetings::all(&recording.routes.values().collect_vec());
        let meeting = meetings.iter().find(|it| [it.first.position, it.second.position] == positions).unwrap();
        let text = |Made { request, .. }: &Made| {
            let headers = request.headers.values().map(|value| value.to_str().unwrap());
            let body = String::from_utf8_lossy(request.body.bytes().unwrap());
            [request.target.as_str()].into_iter().chain(headers).chain([&*body]).join(" ").trim().to_owned()
        };
        of(meeting, &recording.history).iter().map(|candidates| candidates.iter().map(text).join(" or ")).collect()
    }

    fn by<'a>(user: &'a str, line: &'a str, steps: Vec<Step>) -> Sent<'a> {
        Sent { headers: vec![("authorization", user)], steps, ..Sent::new(line) }
    }

    #[test]
    fn a_second_user_keeps_its_own_credentials_or_is_borrowed() {
        let suite = || {
            let turned_away = Sent { status: 401, ..by("nobody", "GET /me", Vec::new()) };
            let like = by("ann", "POST /posts/1/like", vec![change("posts", 1)]);
            vec![
                like,
                turned_away,
                by("eve", "GET /me", Vec::new()),
                by("bob", "PUT /posts/2", vec![change("posts", 2)]),
            ]
        };
        assert_eq!(made(suite(), [0, 0]), ["/posts/1/like ann", "/posts/1/like eve or /posts/1/like bob"]);
        assert_eq!(made(suite(), [0, 3]), ["/posts/1 ann or /posts/1 bob", "/posts/1 bob or /posts/1 eve"]);
    }

    #[test]
    fn a_key_that_all_share_names_no_user_and_a_new_request_has_a_new_idempotency_key() {
        let headers = |user| vec![("x-api-key", "shared"), ("authorization", user), ("idempotency-key", "k1")];
        let like = Sent { headers: headers("ann"), steps: vec![change("posts", 1)], ..Sent::new("POST /like") };
        let suite = vec![like, Sent { headers: headers("bob"), ..Sent::new("GET /me") }];
        assert_eq!(made(suite, [0, 0]), ["/like shared ann k1", "/like shared bob k2", "/like shared ann k2"]);
    }

    #[test]
    fn two_tokens_of_one_subject_are_one_user() {
        let token = |claims| format!("h.{}.s", base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(claims));
        let [ann, again, bob] = [r#"{"sub":"a","iat":1}"#, r#"{"sub":"a","iat":2}"#, r#"{"sub":"b"}"#].map(token);
        let like = by(&ann, "POST /posts/1/like", vec![change("posts", 1)]);
        let suite = vec![like, by(&again, "GET /me", Vec::new()), by(&bob, "GET /me", Vec::new())];
        assert_eq!(made(suite, [0, 0])[1..], [format!("/posts/1/like {bob}")]);
    }

    #[test]
    fn a_borrowed_user_brings_all_that_belongs_to_it_and_two_who_name_each_other_change_places() {
        let names = ["ann", "bob", "eve"];
        let bodies = names.map(|name| format!(r#"{{"name":"{name}"}}"#));
        let answers = names.map(|name| format!(r#"{{"token":"t-{name}","csrf_token":"c-{name}"}}"#));
        let log_in = |at: usize| {
            let steps = vec![find("users", doc! { "name": names[at] }, doc! { "_id": at as i32, "name": names[at] })];
            Sent { body: &bodies[at], answer: &answers[at], steps, ..Sent::new("POST /login") }
        };
        let headers = vec![("authorization", "t-ann"), ("x-csrf", "c-ann")];
        let follow = Sent {
            headers,
            body: r#"{"whom":"bob","n":0}"#,
            steps: vec![change("users", 1)],
            ..Sent::new("POST /follow")
        };
        assert_eq!(
            made(vec![log_in(0), log_in(1), follow, log_in(2)], [2, 2])[1..],
            [r#"/follow t-eve c-eve {"whom":"bob","n":0}"#, r#"/follow t-bob c-bob {"whom":"ann","n":0}"#]
        );
    }

    #[test]
    fn two_ids_of_one_collection_are_swapped_and_an_amount_stays() {
        let steps = vec![change("wallets", 1), change("wallets", 2), change("banks", 3)];
        let body = r#"{"to":2,"bank":3,"amount":2}"#;
        let suite = vec![Sent { body, steps, ..Sent::new("POST /wallets/1/pay") }];
        assert_eq!(made(suite, [0, 0])[1..], [r#"/wallets/2/pay {"to":1,"bank":3,"amount":2}"#]);

        let asks = Step::filtered("app.friends", doc! { "from": "bob", "to": "ann" }, Edit::None, Vec::new());
        let adds = Step::made(0, "app.friends", Edit::Insert(doc! { "from": "ann", "to": "bob" }), Vec::new());
        let suite = vec![Sent { steps: vec![asks, adds], ..Sent::new("POST /friends?a=ann&b=bob") }];
        assert_eq!(made(suite, [0, 0])[1..], ["/friends?a=bob&b=ann"]);
    }

    #[test]
    fn a_request_of_the_same_route_also_keeps_each_of_its_ids_in_turn() {
        let join = |line, team, member| Sent {
            steps: vec![change("teams", team), change("people", member)],
            ..Sent::new(line)
        };
        let suite = vec![join("PUT /teams/1/members/5", 1, 5), join("PUT /teams/2/members/6", 2, 6)];
        assert_eq!(made(suite, [0, 1]), ["/teams/2/members/5", "/teams/1/members/6"]);

        let vote = |body, poll, voter| Sent {
            body,
            steps: vec![change("polls", poll), change("people", voter)],
            ..Sent::new("POST /votes")
        };
        let suite = vec![vote(r#"{"poll": 1, "voter": 5}"#, 1, 5), vote(r#"{"poll": 2, "voter": 6}"#, 2, 6)];
        assert_eq!(made(suite, [0, 1]), [r#"/votes {"poll":2,"voter":5}"#, r#"/votes {"poll":1,"voter":6}"#]);
    }

    #[test]
    fn a_later_request_of_a_case_meets_the_first_if_it_changes_other_fields() {
        let save = |body, changed: Document| {
            let user = doc! { "_id": 1, "name": "x", "email": "x" };
            let edit = Edit::Replace(user.clone().into_iter().chain(changed).collect());
            let steps =
                vec![find("users", doc! {}, user), Step::filtered("app.users", doc! { "_id": 1 }, edit, vec![])];
            Sent { body, steps, ..Sent::new("PATCH /me") }
        };
        let mut suite = ["a", "b", "c"].map(|name| save(name, doc! { "name": name })).into_iter().collect_vec();
        suite.push(save("email", doc! { "email": "e" }));
        assert_eq!(made(suite, [0, 3]), ["/me email"]);
    }
}
