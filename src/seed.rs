//! Randomness that depends only on where it is used, so that every strategy gets the same requests.

use rand::{Rng, SeedableRng};

pub type Generator = rand_pcg::Pcg64Mcg;

#[derive(Clone, Copy)]
pub enum Purpose {
    Request,
    Arrivals,
    Jitter,
    Faults,
    Order,
    Script,
    Type,
}

/// The run's seed, and the repeat.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Seed(pub u64, pub u32);

impl Seed {
    pub fn generator(self, purpose: Purpose, numbers: &[u64]) -> Generator {
        let parts = [self.1.into(), purpose as u64].into_iter().chain(numbers.iter().copied());
        parts.fold(Generator::seed_from_u64(self.0), |mut so_far, part| {
            Generator::seed_from_u64(so_far.next_u64() ^ part)
        })
    }
}
