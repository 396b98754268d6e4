//! What is kept of the recorded requests of one route.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::case::Case;
use super::limits::Limits;
use super::sample::Sample;
use super::untried::Untried;
use crate::data::hash;
use crate::oracle::Seen;
use crate::results::StepKind;
use crate::trace::step::Step;

#[derive(Default)]
pub struct Route {
    pub requests: u64,
    /// It is no GET or query, or it has written all the same.
    pub can_write: bool,
    /// Of its answers. A request that got none has `None`.
    pub statuses: BTreeSet<Option<u16>>,
    /// Its requests that write, by the commands that they send.
    pub cases: IndexMap<u64, Case>,
    /// One of each kind of request that has read, may have been refused for it, and has written nothing.
    pub refusals: IndexMap<u64, Rc<Sample>>,
    pub limits: Limits,
    /// The numbers of its requests that may have written, and are not sent again.
    pub untried: BTreeMap<Untried, u64>,
}

impl Route {
    pub fn samples(&self) -> impl Iterator<Item = &Rc<Sample>> {
        self.cases.values().flat_map(|case| &case.samples)
    }

    pub fn successes(&self) -> impl Iterator<Item = &Rc<Sample>> {
        self.samples().filter(|sample| sample.status < 400 && sample.signs.complaints.is_empty())
    }

    /// A redirect is one only if those that write lead elsewhere.
    pub fn refusals(&self) -> impl Iterator<Item = &Rc<Sample>> {
        let leads_elsewhere = |it: &Sample| {
            self.successes().next().is_some() && self.successes().all(|own| it.signs.show_failure(&own.signs))
        };
        self.refusals.values().filter(move |it| !(300..400).contains(&it.status) || leads_elsewhere(it))
    }

    pub fn keep(&mut self, sample: &Rc<Sample>, steps: &[Step], seen: &Seen) {
        let shapes = steps.iter().map(|step| step.request.shape).sorted().dedup().collect_vec();
        let Sample { status, signs, changed, .. } = &**sample;
        if !sample.is_a_refusal() {
            let case = hash((shapes, status / 100, &signs.complaints, changed.is_empty()));
            if !self.cases.entry(case).or_default().add(sample, steps, seen) {
                self.leave_out(Untried::LikeEarlierOnes);
            }
        } else if (*status >= 300 || !signs.complaints.is_empty())
            && steps.iter().any(|it| it.request.kind == StepKind::Read)
        {
            self.refusals.entry(hash((shapes, status, &signs.complaints))).or_insert_with(|| sample.clone());
        }
    }

    pub fn leave_out(&mut self, why: Untried) {
        *self.untried.entry(why).or_default() += 1;
    }

    /// Whether it only read, or was only turned away for what it asked.
    pub fn may_have_missed_its_id(&self) -> bool {
        let is_turned_away = |status: &Option<u16>| status.is_some_and(|it| (400..500).contains(&it) && it != 429);
        let has_not_written = self.cases.is_empty() && self.untried.keys().all(|why| *why == Untried::Hindered);
        has_not_written && (!self.can_write || self.statuses.iter().all(is_turned_away))
    }
}
