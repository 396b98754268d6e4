//! Tells a service's background work from the work of its calls: it is what keeps coming while nobody calls.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::trace::access::Names;
use crate::trace::step::Request;

/// Commands that are closer together than this are one burst, as from a loop or from workers that boot side by side.
const BURST: Duration = Duration::from_millis(5);
const SLACK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Background {
    /// What has come while nobody called, by shape.
    heard: HashMap<u64, Heard>,
    /// What comes after a poll that has found something, with its text.
    follow_ups: HashMap<u64, String>,
    /// The polls that have found nothing at some time.
    fruitless: HashSet<u64>,
    /// What has come long after any call, but too seldom to be waited for.
    strays: HashSet<u64>,
    set_aside: HashSet<u64>,
    /// The collections of the writes that no call was waiting for.
    pub(super) written: Names,
}

#[derive(Clone)]
struct Heard {
    text: String,
    namespace: String,
    /// It may read other collections too.
    joins: bool,
    last: Instant,
    /// When the last one came that has been answered, and whether that has found nothing.
    answered: Option<(Instant, bool)>,
    /// The longest between two of them.
    gap: Option<Duration>,
    is_poll: bool,
}

impl Heard {
    fn keeps_coming(&self, now: Instant) -> bool {
        self.gap.is_some_and(|gap| now - self.last <= 2 * gap + SLACK)
    }
}

impl Background {
    pub fn is_poll(&self, shape: u64) -> bool {
        self.heard.get(&shape).is_some_and(|heard| heard.is_poll)
    }

    pub fn has(&self, shape: u64) -> bool {
        self.is_poll(shape) || self.follow_ups.contains_key(&shape)
    }

    pub fn is_about(&self, poll: u64, namespace: &str) -> bool {
        self.heard.get(&poll).is_some_and(|heard| heard.namespace == namespace)
    }

    pub fn has_heard_nothing(&self) -> bool {
        self.heard.is_empty()
    }

    pub fn texts(&self) -> BTreeSet<&str> {
        let polls = self.heard.values().filter(|heard| heard.is_poll).map(|heard| heard.text.as_str());
        polls.chain(self.follow_ups.values().map(String::as_str)).collect()
    }

    pub fn is_set_aside(&self, shape: u64) -> bool {
        self.set_aside.contains(&shape)
    }

    pub fn written(&self) -> &Names {
        &self.written
    }

    fn polls_of(&self, namespaces: &Names) -> impl Iterator<Item = &Heard> {
        self.heard.values().filter(|it| it.is_poll && (it.joins || namespaces.contains(&it.namespace)))
    }

    /// Whether a poll of one of these collections is still to come and be answered, for the first time since `time`.
    pub fn awaits_a_poll(&self, namespaces: &Names, time: Instant, now: Instant) -> bool {
        self.polls_of(namespaces).any(|it| it.answered.is_none_or(|(came, _)| came < time) && it.keeps_coming(now))
    }

    /// False only if each poll of these collections has found nothing since `time`.
    pub fn may_have_found_work(&self, namespaces: &Names, time: Instant) -> bool {
        self.polls_of(namespaces).any(|it| it.answered.is_none_or(|(came, is_empty)| came < time || !is_empty))
    }

    /// Whether a poll has ever led to more commands.
    pub fn has_follow_ups(&self) -> bool {
        !self.follow_ups.is_empty()
    }

    pub(super) fn learn_from(&mut self, other: &Self) {
        for (shape, poll) in other.heard.iter().filter(|(_, heard)| heard.is_poll) {
            if !self.is_poll(*shape) {
                self.heard.insert(*shape, Heard { last: Instant::now(), answered: None, ..poll.clone() });
            }
        }
        self.follow_ups.extend(other.follow_ups.clone());
        self.fruitless.extend(&other.fruitless);
        self.set_aside.extend(&other.set_aside);
        self.written.extend(other.written.iter().cloned());
    }

    pub fn note_strays_since(&mut self, time: Instant) {
        self.strays.extend(self.heard.iter().filter(|(_, it)| !it.is_poll && it.last >= time).map(|(shape, _)| shape));
    }

    /// `own` are the shapes that calls have sent.
    pub fn set_strays_aside(&mut self, own: &HashSet<u64>) {
        self.set_aside.extend(self.strays.difference(own));
        self.forget_all_but_polls();
    }

    pub fn forget_all_but_polls(&mut self) {
        self.heard.retain(|_, heard| heard.is_poll);
    }

    /// A new start of the service has held its polls up. Gives the collections that were written before it.
    pub fn begin_anew(&mut self, now: Instant) -> Names {
        for poll in self.heard.values_mut().filter(|heard| heard.is_poll) {
            poll.last = now;
        }
        self.written.clone()
    }

    /// Notes a command that no call is waiting for.
    pub fn hear(&mut self, request: &Request, now: Instant) {
        let heard = self.heard.entry(request.shape).or_insert_with(|| Heard {
            text: request.text.clone(),
            namespace: request.namespace().to_owned(),
            joins: request.joins,
            last: now,
            answered: None,
            gap: None,
            is_poll: false,
        });
        if !heard.is_poll && now - heard.last >= BURST {
            heard.gap = heard.gap.max(Some(now - heard.last));
        }
        heard.last = now;
    }

    /// Notes what a poll has found, and says whether work will follow from it.
    pub fn has_found_work(&mut self, shape: u64, is_empty: bool) -> bool {
        if let Some(poll) = self.heard.get_mut(&shape) {
            poll.answered = Some((poll.last, is_empty));
        }
        if is_empty {
            self.fruitless.insert(shape);
        }
        !is_empty && self.fruitless.contains(&shape)
    }

    pub fn add_follow_up(&mut self, shape: u64, text: &str) {
        self.follow_ups.entry(shape).or_insert_with(|| text.to_owned());
    }

    /// When the last command came that does not keep coming.
    pub fn last_stray(&self, now: Instant) -> Option<Instant> {
        self.heard.values().filter(|heard| !heard.is_poll && !heard.keeps_coming(now)).map(|heard| heard.last).max()
    }

    /// At the end of a quiet time: what still comes is background work, and what has stopped is not.
    pub fn conclude(&mut self, now: Instant) {
        self.heard.retain(|_, heard| {
            // A poller may be held up for a moment.
            heard.is_poll = heard.keeps_coming(now) || heard.is_poll && now - heard.last < 10 * SLACK;
            heard.is_poll
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(shape: u64) -> Request {
        Request { shape, namespaces: vec!["app.jobs".into()], ..Request::default() }
    }

    #[test]
    fn only_what_keeps_coming_is_background_work() {
        let mut background = Background::default();
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let boot = 1;
        let workers = 2;
        let poll = 3;
        background.hear(&request(boot), at(300));
        for time in [0, 100, 200, 300] {
            background.hear(&request(workers), at(time));
        }
        for round in 0..9 {
            background.hear(&request(poll), at(round * 100));
        }
        assert_eq!(background.last_stray(at(800)), Some(at(300)));
        background.conclude(at(800));
        assert_eq!([boot, workers, poll].map(|shape| background.has(shape)), [false, false, true]);
        background.has_found_work(poll, true);
        let may_work = |name: &str, time| background.may_have_found_work(&[name.to_owned()].into(), at(time));
        assert!(may_work("app.jobs", 850) && !may_work("app.jobs", 750) && !may_work("app.notes", 850));
        let awaits = |name: &str, time, now| background.awaits_a_poll(&[name.to_owned()].into(), at(time), at(now));
        assert!(awaits("app.jobs", 850, 860));
        assert!(!awaits("app.jobs", 750, 860) && !awaits("app.notes", 850, 860) && !awaits("app.jobs", 850, 2000));
        background.conclude(at(5000));
        assert!(!background.has(poll));
    }
}
