//! When a client's requests are due.

use std::time::Duration;

use rand_distr::{Distribution, Exp1};

use super::{Plan, Rate};
use crate::seed::{Generator, Purpose};

/// One Poisson stream is dealt to the clients in turn. Each client works out the whole stream for
/// itself, so one that is stalled changes nothing for the others.
pub struct Arrivals {
    random: Generator,
    rate: Rate,
    duration: Duration,
    clients: u32,
    /// Arrivals until this client's next one.
    ahead: u32,
    /// The time of its latest in a stream of one arrival a second.
    at_unit_rate: f64,
}

impl Arrivals {
    /// `client` counts from 1. Without a rate there is no schedule.
    pub fn new(plan: &Plan, client: u32) -> Option<Self> {
        let random = plan.seed.generator(Purpose::Arrivals, &[]);
        let duration = plan.duration.unwrap_or_default();
        Some(Self { random, rate: plan.rate?, duration, clients: plan.clients, ahead: client, at_unit_rate: 0.0 })
    }

    /// From the start of the trial.
    pub fn next_due(&mut self) -> Duration {
        let gaps = Distribution::<f64>::sample_iter(Exp1, &mut self.random);
        self.at_unit_rate += gaps.take(std::mem::replace(&mut self.ahead, self.clients) as usize).sum::<f64>();
        time_of(self.at_unit_rate, self.rate, self.duration)
    }
}

/// The time by which `count` arrivals are expected. A ramp has none after its end.
fn time_of(count: f64, rate: Rate, duration: Duration) -> Duration {
    match rate {
        Rate::Steady(rate) => Duration::from_secs_f64(count / rate),
        Rate::Ramp(from, to) if count >= from.midpoint(to) * duration.as_secs_f64() => duration,
        Rate::Ramp(from, to) => {
            let then = (from * from + 2.0 * count * (to - from) / duration.as_secs_f64()).max(0.0).sqrt();
            Duration::try_from_secs_f64(count / from.midpoint(then)).unwrap_or_default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_has_a_quarter_of_its_arrivals_in_its_slower_half() {
        let seconds = |count, from, to| time_of(count, Rate::Ramp(from, to), Duration::from_secs(10)).as_secs_f64();
        assert_eq!([seconds(125.0, 0.0, 100.0), seconds(375.0, 100.0, 0.0), seconds(250.0, 50.0, 50.0)], [5.0; 3]);
        assert_eq!(seconds(501.0, 100.0, 0.0), 10.0);
    }
}
