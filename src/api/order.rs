//! Which trials are the likeliest to find something, and so come first. It is all pure.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;
use std::mem::{Discriminant, discriminant};

use itertools::Itertools;

use super::meetings::Meeting;
use super::sample::Sample;
use super::seconds::Making;
use super::values::collection_of;
use crate::data::hash;
use crate::oracle::Seen;
use crate::oracle::conflicts::writes_after_reads;
use crate::results::StepKind;
use crate::trace::step::{MOST_KEPT, Step};

/// From the first to the last. Of each kind of trial, a few that differ most come before the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Races of a write that follows a read of the same document.
    ReadThenWrite,
    MoreReadThenWrite,
    /// The faults of a request with several writes that are not in one transaction.
    SeveralWrites,
    MoreSeveralWrites,
    Rest,
    /// An earlier pair collides on the same commands.
    Alike,
}

/// What a request's place in the order follows from.
#[derive(Clone)]
pub struct Outline {
    /// Each shape once.
    writes: Vec<Write>,
    /// How often others could see a part of its work.
    publications: usize,
    pub commands: usize,
}

#[derive(Clone)]
struct Write {
    shape: u64,
    /// The hash of its collection, and whether it inserts, updates or deletes.
    kind: (u64, Discriminant<StepKind>),
    follows_a_read: bool,
}

impl Outline {
    /// `written` are the collections in which its writes count.
    pub fn of(call: &[&Step], seen: &Seen, written: &BTreeSet<String>) -> Self {
        let after_reads: HashSet<u64> = writes_after_reads(call, seen).iter().map(|step| step.request.shape).collect();
        let counts = |step: &Step| step.request.kind.is_write() && written.contains(step.request.namespace());
        let write = |step: &&Step| Write {
            shape: step.request.shape,
            kind: (hash(collection_of(step.request.namespace())), discriminant(&step.request.kind)),
            follows_a_read: after_reads.contains(&step.request.shape),
        };
        let writes = call.iter().filter(|step| counts(step)).unique_by(|step| step.request.shape);
        Self {
            writes: writes.take(MOST_KEPT).map(write).collect(),
            publications: call.iter().filter(|it| it.has_published() && (counts(it) || it.has_committed())).count(),
            commands: call.len(),
        }
    }
}

/// Gives each piece of work its tier, by what it has that no earlier one had.
#[derive(Default)]
pub struct Order(HashSet<u64>);

impl Order {
    pub fn tier_of_faults(&mut self, sample: &Sample) -> Tier {
        let Outline { writes, publications, .. } = &sample.outline;
        if *publications < 2 {
            return Tier::Rest;
        }
        // A failure can leave any write but the last behind.
        let left_behind = writes.iter().take(writes.len().max(2) - 1);
        let commands = keys("faults", left_behind.map(|write| write.shape));
        let of_its_route = keys("faults", writes.iter().map(|write| (&sample.route, write.kind)));
        if self.take([commands, of_its_route]) { Tier::SeveralWrites } else { Tier::MoreSeveralWrites }
    }

    pub fn tier_of_pair(&mut self, Meeting { first, second, .. }: &Meeting, making: Making) -> Tier {
        let collisions = collisions(first, second).chain(collisions(second, first)).collect_vec();
        // A request that does nothing when it is sent twice may still race with another user's.
        let variant = (first.route == second.route).then(|| discriminant(&making));
        let shapes =
            first.outline.writes.iter().chain(&second.outline.writes).map(|write| write.shape).sorted().collect_vec();

        // Two routes may have one command in common, and check other things before it.
        let own_route = (first.route == second.route).then_some(&shapes);
        let kinds = keys("kinds", collisions.iter().map(|(_, own, theirs)| (own.shape, theirs.kind, own_route)));
        let of_its_route = keys("kinds", collisions.iter().map(|(route, own, theirs)| (route, own.kind, theirs.kind)));
        let commands = keys("commands", collisions.iter().map(|(_, own, theirs)| (own.shape, theirs.shape, variant)));
        let tiers = [
            (Tier::ReadThenWrite, self.take([kinds, of_its_route])),
            (Tier::MoreReadThenWrite, self.take([commands])),
            (Tier::Rest, self.take([keys("writes", [(shapes, variant)])])),
        ];
        tiers.into_iter().find(|(_, is_new)| *is_new).map_or(Tier::Alike, |(tier, _)| tier)
    }

    /// Says whether each of these lists has something new. Only then are they known from now on.
    fn take<const N: usize>(&mut self, lists: [Vec<u64>; N]) -> bool {
        let is_new = lists.iter().all(|list| list.iter().any(|key| !self.0.contains(key)));
        if is_new {
            self.0.extend(lists.into_iter().flatten());
        }
        is_new
    }
}

fn keys(heading: &str, all: impl IntoIterator<Item = impl Hash>) -> Vec<u64> {
    all.into_iter().map(|each| hash((heading, each))).collect()
}

/// Each write of `own` that follows a read, after its route, and with each of the `other`'s writes to that collection.
fn collisions<'a>(own: &'a Sample, other: &'a Sample) -> impl Iterator<Item = (&'a str, &'a Write, &'a Write)> {
    let after_reads = own.outline.writes.iter().filter(|write| write.follows_a_read);
    let all = after_reads.cartesian_product(&other.outline.writes).filter(|(a, b)| a.kind.0 == b.kind.0);
    all.map(|(write, theirs)| (own.route.as_str(), write, theirs))
}
