//! The pieces of work in a plan, and what each is expected to cost. Costs are counted in trials.

use std::ops::Range;

use itertools::Itertools;

use super::meetings::Meeting;
use super::order::Tier;
use super::plan::Scene;
use super::sample::Sample;
use crate::coverage::Ticket;

/// Of the two clean runs of a sample, with their waits.
pub const COST_OF_A_REPLAY: f64 = 6.0;
const COST_OF_A_COMMANDS_FAULTS: f64 = 3.0;
const COST_OF_A_RACE: f64 = 12.0;
/// Most such pairs turn out to be needless.
const COST_OF_AN_UNLIKELY_PAIR: f64 = 4.0;
const COST_OF_AN_EDGE_SEARCH: f64 = 20.0;
/// Commands that repeat get few faults.
const MOST_COSTLY_COMMANDS: usize = 20;

#[derive(Default)]
pub struct Work {
    pub faults: Vec<Faults>,
    /// The likeliest first.
    pub pairs: Vec<Pair>,
}

/// Those of one sample.
#[derive(Clone, Copy)]
pub struct Faults {
    /// The sample's own.
    pub scene: usize,
    pub tier: Tier,
    pub cost: f64,
}

pub struct Pair {
    pub meeting: Meeting,
    /// The first in which the second request succeeds alone is raced. In a search for an edge, they are its chains.
    pub scenes: Range<usize>,
    pub search: Option<EdgeSearch>,
    pub ticket: Ticket,
    pub tier: Tier,
    /// Of two pairs that show one finding, the one with the lower rank is the simpler.
    pub rank: usize,
    pub cost: f64,
}

/// It stands for the pairs at the edges that it will find.
#[derive(Clone, Copy)]
pub struct EdgeSearch {
    /// The request counts before it writes, and the tests never come to a limit on that count.
    pub may_hide_a_limit: bool,
}

impl Faults {
    pub fn of(sample: &Sample, scene: usize, tier: Tier) -> Self {
        let cost = COST_OF_A_COMMANDS_FAULTS * sample.outline.commands.min(MOST_COSTLY_COMMANDS) as f64;
        Self { scene, tier, cost }
    }
}

impl Pair {
    pub fn cost(tier: Tier, is_a_search: bool) -> f64 {
        match tier {
            _ if is_a_search => COST_OF_AN_EDGE_SEARCH,
            Tier::ReadThenWrite | Tier::MoreReadThenWrite => COST_OF_A_RACE,
            _ => COST_OF_AN_UNLIKELY_PAIR,
        }
    }
}

impl Work {
    /// Without the replays.
    pub fn cost(&self) -> f64 {
        self.faults.iter().map(|it| it.cost).chain(self.pairs.iter().map(|it| it.cost)).sum()
    }

    /// The own scenes of all the samples that it sends, in the order of the recording.
    pub fn samples(&self, scenes: &[Scene]) -> Vec<usize> {
        let raced = self.pairs.iter().flat_map(|pair| scenes[pair.scenes.start].0.iter().map(|call| call.control));
        let all = self.faults.iter().map(|it| it.scene).chain(raced).unique();
        all.sorted_by_key(|&scene| scenes[scene].0[0].sample.position).collect()
    }

    /// Takes out all that is of these tiers.
    pub fn take(&mut self, tiers: &[Tier]) -> Self {
        Self {
            faults: self.faults.extract_if(.., |it| tiers.contains(&it.tier)).collect(),
            pairs: self.pairs.extract_if(.., |it| tiers.contains(&it.tier)).collect(),
        }
    }
}
