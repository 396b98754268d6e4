//! Rank statistics, which assume nothing about the shape of the noise.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::function::factorial::binomial;
use statrs::stats_tests::Alternative;
use statrs::stats_tests::mannwhitneyu::{MannWhitneyUMethod, mannwhitneyu};

pub const ALPHA: f64 = 0.05;
/// With more trials than this in the two groups, the normal approximation is as good.
const LARGEST_EXACT: usize = 60;

/// A median, and the interval between two order statistics that holds the true one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// At least 95% from six values on. With fewer, the interval is their range.
    pub confidence: f64,
    pub count: usize,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        let last = sorted.len().checked_sub(1)?;
        let below = Binomial::new(0.5, count as u64).ok()?;
        let confidence = |trimmed: usize| 1.0 - 2.0 * below.cdf(trimmed as u64);
        let trimmed = (1..=last / 2).take_while(|trimmed| confidence(*trimmed) >= 1.0 - ALPHA).count();
        let median = sorted[last / 2].midpoint(sorted[count / 2]);
        Some(Self {
            median,
            low: sorted[trimmed],
            high: sorted[last - trimmed],
            confidence: confidence(trimmed),
            count,
        })
    }
}

/// The two-sided p-value of the Mann-Whitney test. statrs has no exact form that allows ties, and
/// counts tie all the time.
pub fn rank_test(a: &[f64], b: &[f64]) -> f64 {
    let all = [a, b].concat();
    if all.len() > LARGEST_EXACT {
        let test = mannwhitneyu(a, b, MannWhitneyUMethod::AsymptoticInclContinuityCorrection, Alternative::TwoSided);
        return test.map_or(1.0, |(_, p)| p.min(1.0));
    }
    // Twice the midrank, which is a whole number.
    let rank =
        |value: &f64| all.iter().filter(|it| *it < value).count() + all.iter().filter(|it| *it <= value).count() + 1;
    // `ways[k][sum]`: in how many ways k of the values have ranks that add up to `sum`.
    let mut ways = vec![vec![0.0; all.len() * (all.len() + 1) + 1]; a.len() + 1];
    ways[0][0] = 1.0;
    for rank in all.iter().map(rank) {
        for taken in (0..a.len()).rev() {
            let (fewer, more) = ways.split_at_mut(taken + 1);
            for (to, from) in more[0][rank..].iter_mut().zip(&fewer[taken]) {
                *to += from;
            }
        }
    }
    let distance = |sum: usize| sum.abs_diff(a.len() * (all.len() + 1));
    let observed = distance(a.iter().map(rank).sum());
    let as_far = ways[a.len()].iter().enumerate().filter(|(sum, _)| distance(*sum) >= observed);
    as_far.map(|(_, ways)| ways).sum::<f64>() / ways[a.len()].iter().sum::<f64>()
}

/// Holm's adjustment: the chance of any false claim among all of them stays below the level chosen.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = p_values.to_vec();
    let mut so_far = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        so_far = so_far.max(p_values[index] * (p_values.len() - rank) as f64).min(1.0);
        adjusted[index] = so_far;
    }
    adjusted
}

/// Whether groups of these sizes could show a difference at all, as one of `tests` comparisons.
pub fn could_tell(a: usize, b: usize, tests: usize) -> bool {
    2.0 / binomial((a + b) as u64, a as u64) * tests.max(1) as f64 <= ALPHA
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rank_test_gives_the_exact_permutation_value() {
        // Each is a count of extreme splits over all splits, which can be checked by hand.
        for (a, b, p) in [
            (&[1.0, 2.0, 3.0, 4.0, 5.0][..], &[6.0, 7.0, 8.0, 9.0, 10.0][..], 2.0 / 252.0),
            (&[1.0, 2.0, 4.0], &[3.0, 5.0, 6.0], 4.0 / 20.0),
            (&[0.0, 0.0, 0.0], &[0.0, 1.0, 1.0], 8.0 / 20.0),
            (&[1.0, 2.0], &[3.0, 4.0, 5.0], 2.0 / 10.0),
            (&[7.0], &[7.0], 1.0),
        ] {
            assert!((rank_test(a, b) - p).abs() < 1e-12, "{a:?} {b:?}: {}", rank_test(a, b));
        }
    }

    #[test]
    fn the_interval_of_ten_values_runs_from_the_second_to_the_ninth() {
        let estimate = Estimate::of(&[10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]).unwrap();
        assert_eq!((estimate.low, estimate.median, estimate.high), (2.0, 5.5, 9.0));
        assert!((estimate.confidence - (1.0 - 22.0 / 1024.0)).abs() < 1e-9);
    }

    #[test]
    fn holm_steps_down_and_never_reorders() {
        assert_eq!(holm(&[0.25, 0.0625, 0.078125, 0.75]), [0.5, 0.25, 0.25, 0.75]);
    }
}
