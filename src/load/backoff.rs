//! How long to sleep between attempts.

use std::time::Duration;

use rand::RngExt;
use strum::VariantNames;

use crate::problem::{Problem, Result};
use crate::seed::Generator;

const SETTINGS: [&str; 5] = ["base", "factor", "cap", "jitter", "attempts"];
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Jitter {
    None,
    Full,
    Equal,
    Decorrelated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    base: Duration,
    factor: f64,
    cap: Duration,
    jitter: Jitter,
    pub attempts: u32,
}

impl Backoff {
    /// What the driver's transaction helper does.
    pub const HELPER: Self = Self {
        base: Duration::from_millis(5),
        factor: 1.5,
        cap: Duration::from_millis(500),
        jitter: Jitter::Full,
        attempts: u32::MAX,
    };

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let wrong = |wanted: &str| Problem::mistake(format!("backoff: `{name}` must be {wanted}, not `{value}`"));
        let time = || {
            let bare = value.parse::<f64>().ok().and_then(|ms| Duration::try_from_secs_f64(ms / 1000.0).ok());
            let time = bare.or_else(|| humantime::parse_duration(value).ok()).filter(|time| *time <= LONGEST);
            time.ok_or_else(|| wrong("a time of at most an hour, such as 5ms"))
        };
        match name {
            "base" => self.base = time()?,
            "cap" => self.cap = time()?,
            "factor" => {
                self.factor =
                    value.parse().ok().filter(|it| (1.0..=1e3).contains(it)).ok_or_else(|| wrong("from 1 to 1000"))?;
            }
            "attempts" => self.attempts = value.parse().ok().filter(|it| *it > 0).ok_or_else(|| wrong("at least 1"))?,
            "jitter" => {
                self.jitter = value.parse().map_err(|_| Problem::unknown("jitter", "value", value, Jitter::VARIANTS))?
            }
            _ => return Err(Problem::unknown("backoff", "setting", name, &SETTINGS)),
        }
        Ok(())
    }

    /// The sleep after `failed` attempts, the last of which followed a sleep of `previous`.
    pub fn sleep(&self, failed: u32, previous: Duration, random: &mut Generator) -> Duration {
        let base = self.base.as_secs_f64();
        let cap = self.cap.as_secs_f64();
        let ceiling = (base * self.factor.powf(failed.into()).min(f64::MAX)).min(cap);
        let share: f64 = random.random();
        let seconds = match self.jitter {
            Jitter::None => ceiling,
            Jitter::Full => share * ceiling,
            Jitter::Equal => (1.0 + share) * ceiling / 2.0,
            Jitter::Decorrelated => (base + share * (3.0 * previous.as_secs_f64().max(base) - base)).min(cap),
        };
        Duration::from_secs_f64(seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::{Purpose, Seed};

    /// The least and the greatest of many sleeps, in whole milliseconds.
    fn range(jitter: &str, failed: u32, previous: u64) -> (u128, u128) {
        let mut backoff = Backoff::HELPER;
        for (k, v) in [("base", "10"), ("factor", "2"), ("cap", "1s"), ("jitter", jitter)].iter() {
            backoff.set(k, v).unwrap();
        }
        let mut random = Seed(1, 1).generator(Purpose::Jitter, &[]);
        let sleeps = (0..5000).map(|_| backoff.sleep(failed, Duration::from_millis(previous), &mut random).as_millis());
        sleeps.fold((u128::MAX, 0), |(least, most), sleep| (least.min(sleep), most.max(sleep)))
    }

    #[test]
    fn each_jitter_spans_its_own_range() {
        assert_eq!(range("none", 3, 0), (80, 80));
        assert_eq!(range("none", 5000, 0), (1000, 1000));
        assert_eq!(range("full", 3, 0), (0, 79));
        assert_eq!(range("equal", 3, 0), (40, 79));
        assert_eq!(range("decorrelated", 3, 50), (10, 149));
    }
}
