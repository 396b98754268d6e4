//! The draws of `Random`.

use std::collections::HashSet;

use bson::Bson;
use rand::RngExt;
use rand_distr::Zipf;

use crate::mongo::Args;
use crate::problem::{Context, Problem, Result};
use crate::seed::Generator;

const MOST_DISTINCT: u64 = 1_000_000;
/// Under a steep skew the last few numbers hardly ever come up.
const MOST_REDRAWS: usize = 200;

pub fn int(random: &mut Generator, mut args: Args) -> Result<Bson> {
    let min: i64 = args.required("min")?;
    let max: i64 = args.required("max")?;
    args.end()?;
    if min > max {
        return Err(Problem::mistake(format!("random.int: there is no number from {min} to {max}")));
    }
    Ok(random.random_range(min..=max).into())
}

pub fn uuid(random: &mut Generator) -> Bson {
    let mut bytes: [u8; 16] = random.random();
    // The version and the variant of a random UUID.
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    bson::Uuid::from_bytes(bytes).to_string().into()
}

pub fn distinct(random: &mut Generator, mut args: Args) -> Result<Bson> {
    let count: u64 = args.required("count")?;
    let bound: u64 = args.required("bound")?;
    let skew: f64 = args.optional("skew")?.unwrap_or(0.0);
    args.end()?;
    if count > bound.min(MOST_DISTINCT) {
        return Err(Problem::mistake(format!("random.distinct: cannot draw {count} different integers below {bound}")));
    }
    if skew == 0.0 || count == 0 {
        return Ok(rand::seq::index::sample(random, bound as usize, count as usize)
            .iter()
            .map(|it| it as i64)
            .collect());
    }
    let zipf = Zipf::new(bound as f64, skew).or_mistake("random.distinct: the skew must not be negative")?;
    let mut taken = HashSet::new();
    let mut lowest = 0..;
    let mut draw = || {
        let draws = (0..MOST_REDRAWS).map(|_| random.sample(zipf) as i64 - 1);
        draws.chain(&mut lowest).find(|number| taken.insert(*number))
    };
    Ok((0..count).filter_map(|_| draw()).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seed::{Purpose, Seed};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn distinct_numbers_are_different_and_in_bounds(seed: u64, count in 0..20_i64, spare in 0..5_i64, skew in 0..40) {
            let args = Args::new("distinct", vec![count.into(), (count + spare).into(), (f64::from(skew) / 2.0).into()]);
            let drawn = distinct(&mut Seed(seed, 1).generator(Purpose::Request, &[]), args).unwrap();
            let drawn: HashSet<i64> = drawn.as_array().unwrap().iter().filter_map(Bson::as_i64).collect();
            prop_assert_eq!(drawn.len() as i64, count);
            prop_assert!(drawn.iter().all(|number| (0..count + spare).contains(number)));
        }
    }
}
