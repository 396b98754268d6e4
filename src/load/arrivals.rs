//! When a client's requests are due.

use std::time::Duration;

use rand_distr::{Distribution, Exp1};

use super::Plan;
use crate::seed::{Generator, Purpose};

/// One Poisson stream is dealt to the clients in turn. Each client works out the whole stream for
/// itself, so one that is stalled changes nothing for the others.
pub struct Arrivals {
    random: Generator,
    rate: f64,
    clients: u32,
    /// Arrivals until this client's next one.
    ahead: u32,
    seconds: f64,
}

impl Arrivals {
    /// `client` counts from 1. Without a rate there is no schedule.
    pub fn new(plan: &Plan, client: u32) -> Option<Self> {
        let random = plan.seed.generator(Purpose::Arrivals, &[]);
        Some(Self { random, rate: plan.rate?, clients: plan.clients, ahead: client, seconds: 0.0 })
    }

    /// From the start of the trial.
    pub fn next_due(&mut self) -> Duration {
        let gaps = Distribution::<f64>::sample_iter(Exp1, &mut self.random);
        self.seconds += gaps.take(std::mem::replace(&mut self.ahead, self.clients) as usize).sum::<f64>() / self.rate;
        Duration::from_secs_f64(self.seconds)
    }
}
