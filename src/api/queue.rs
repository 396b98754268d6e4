//! Hands out some work to the jobs that share it.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use super::order::Tier;
use super::plan::Scene;
use super::work::{Faults, Pair, Work};
use crate::coverage::Gap;
use crate::oracle::Reference;

/// Their first serial runs come together, so that a second has passed before one is repeated.
const PAIRS_AT_ONCE: usize = 8;

pub struct Queue {
    jobs: usize,
    /// The own scenes of those that are sent.
    samples: Vec<usize>,
    faults: Vec<Faults>,
    pairs: RefCell<VecDeque<Pair>>,
    /// By the own scene of a sample that has been sent again: what it does with no fault, or why it cannot be tried.
    pub replayed: RefCell<HashMap<usize, Result<Reference, Gap>>>,
}

impl Queue {
    pub fn new(work: Work, scenes: &[Scene], jobs: usize) -> Self {
        let samples = work.samples(scenes);
        let pairs = RefCell::new(work.pairs.into());
        Self { jobs, samples, faults: work.faults, pairs, replayed: RefCell::default() }
    }

    /// Those that a job sends again, and puts faults on. Jobs are counted from 0.
    pub fn samples_of(&self, job: usize) -> Vec<usize> {
        self.samples.iter().copied().skip(job).step_by(self.jobs).collect()
    }

    /// The likeliest first.
    pub fn faults_of(&self, job: usize) -> Vec<Faults> {
        let own = self.samples_of(job);
        let mut faults: Vec<_> = self.faults.iter().filter(|it| own.contains(&it.scene)).copied().collect();
        faults.sort_by_key(|it| it.tier);
        faults
    }

    /// The next few, unless they come after the `last` tier. Toward the end they are fewer, so that the jobs end together.
    pub fn take_pairs(&self, last: Tier) -> Option<Vec<Pair>> {
        let mut pairs = self.pairs.borrow_mut();
        let due = pairs.partition_point(|pair| pair.tier <= last);
        (due > 0).then(|| pairs.drain(..due.div_ceil(self.jobs).min(PAIRS_AT_ONCE)).collect())
    }

    pub fn gap(&self, scene: usize) -> Option<Gap> {
        self.replayed.borrow().get(&scene)?.as_ref().err().cloned()
    }
}
