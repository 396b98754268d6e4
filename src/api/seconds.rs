//! The requests that `lab` makes up as the second one of a meeting. Each is one that a caller could send. It is all pure.

use std::rc::Rc;

use itertools::Itertools;

use super::aim::History;
use super::meetings::Meeting;
use super::recording::Sample;
use super::slots::{Slot, slots, with_values};
use super::users::{User, Users, who};
use crate::proxy::http::Message;
use crate::text::counted;

/// Of the users who are asked, of the swaps, and of the requests that keep a value of their own.
const MOST: usize = 3;

/// How a request came to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Making {
    Recorded,
    /// The tests sent it just past a limit.
    PastALimit,
    /// It has the object and the user of the first.
    Aimed,
    /// It keeps one value of its own, without which it would be the first again.
    PartlyAimed,
    /// It has the object of the first, and another user.
    ByAnotherUser,
    Swapped,
    /// It comes when so many like it have been sent.
    After(usize),
}

#[derive(Clone)]
pub struct Made {
    pub making: Making,
    pub request: Rc<Message>,
}

/// The second request of one pair. Where one does not succeed alone, the next may stand in for it.
pub type Candidates = Vec<Made>;

impl Making {
    /// For a finding. Empty for a request that is as the tests sent it.
    pub fn in_words(self) -> String {
        match self {
            Self::Recorded | Self::PastALimit | Self::After(0) => String::new(),
            Self::Aimed | Self::PartlyAimed => "with the ids of request 1".to_owned(),
            Self::ByAnotherUser => "as another user".to_owned(),
            Self::Swapped => "with two ids swapped".to_owned(),
            Self::After(count) => format!("after {} like it", counted(count as u64, "request")),
        }
    }
}

/// One for each pair. There is none if each would be the first request again.
pub fn of(meeting: &Meeting, history: &History) -> Vec<Candidates> {
    let Meeting { first, past_a_limit, .. } = meeting;
    if let Some(request) = past_a_limit {
        return vec![vec![Made { making: Making::PastALimit, request: request.clone() }]];
    }
    let mut all = Vec::new();
    if meeting.is_with_itself() {
        all.push(vec![Made { making: Making::Recorded, request: first.request.clone() }]);
        all.extend(swapped(first, history).into_iter().map(|made| vec![made]));
        all.extend(by_other_users(&first.request, &first.route, first, &history.users));
    } else {
        all = aimed(meeting, history);
        for candidates in &mut all {
            candidates.retain(|made| !made.request.is_same(&first.request));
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
    let credentials = who(&second.values.slots);
    let is_of_its_user = |slot: &Slot| {
        credentials.contains(&slot) || second.user.is_some_and(|user| history.users.belongs_to(user, slot))
    };
    let has_another_user = first.user.zip(second.user).is_some_and(|(a, b)| a != b);
    let by_its_own_user = has_another_user.then(|| made(Making::ByAnotherUser, &|slot| !is_of_its_user(slot)));
    let wholly = made(Making::Aimed, &|_| true);

    let mut all = Vec::new();
    if wholly.request.is_same(&first.request) {
        let own = new.iter().map(|(slot, _)| *slot).filter(|slot| !is_of_its_user(slot)).take(MOST);
        all.extend(own.map(|own| vec![made(Making::PartlyAimed, &|slot| slot != own)]));
    } else {
        // The first one's user may lack the role that it takes.
        all.push([wholly.clone()].into_iter().chain(by_its_own_user.clone()).collect());
    }
    if first.values.shares_a_document(&second.values) {
        all.push(vec![made(Making::Aimed, &|_| false)]);
    }
    // The first has met the other users by itself.
    let [mut strangers, named] = if wholly.request.is_same(&first.request) {
        Default::default()
    } else {
        by_other_users(&wholly.request, &second.route, first, &history.users)
    };
    strangers.splice(..0, by_its_own_user);
    strangers.truncate(MOST);
    all.extend([strangers, named]);
    all
}

/// A request of `first`'s user, as others would send it: by users whom it does not name, and by one whom it does. If Ann
/// follows Bob, then Eve follows Bob, and Bob follows Ann.
fn by_other_users(request: &Message, route: &str, first: &Sample, users: &Users) -> [Candidates; 2] {
    let Some(user) = first.user else { return Default::default() };
    let slots = slots(request, route);
    let made = |other: User| {
        let counterpart = |slot| {
            let given = users.counterpart(slot, user, other, first.position);
            Some((slot, given.or_else(|| users.counterpart(slot, other, user, first.position))?.clone()))
        };
        let new = slots.iter().filter_map(counterpart).collect_vec();
        Made { making: Making::ByAnotherUser, request: with_values(request, route, &new).into() }
    };
    let is_named =
        |other: &User| slots.iter().any(|slot| users.belongs_to(*other, slot) && !users.belongs_to(user, slot));
    let (named, strangers): (Vec<_>, Vec<_>) =
        users.others(user, &slots, first.position).into_iter().partition(is_named);
    [strangers.into_iter().take(MOST).map(made).collect(), named.into_iter().take(1).map(made).collect()]
}

/// With two of the documents that it finds in one collection in each other's place.
fn swapped(sample: &Sample, history: &History) -> Vec<Made> {
    let values = &sample.values;
    let credentials = who(&values.slots);
    let naming =
        values.slots.iter().filter(|slot| history.names_something(slot, values) && !credentials.contains(slot));
    let naming = naming.collect_vec();
    let found = values.found().filter(|it| naming.iter().any(|slot| slot.value == it.value)).collect_vec();
    let alike = found
        .iter()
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
