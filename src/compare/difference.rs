//! Which differences between variants are more than noise.

use itertools::Itertools;

use super::side::varying_within;
use super::stats::{self, ALPHA};
use super::{Estimate, Group, Metric, Side};
use crate::results::{Figure, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Finding {
    Better,
    Worse,
    #[strum(serialize = "cannot tell")]
    CannotTell,
}

pub struct Difference {
    /// Differences with the same number are of the same two groups of trials.
    pub pair: usize,
    pub variant: String,
    /// The variant that it is held against. Between runs, it has the same name.
    pub against: String,
    /// The index of its run. The baseline's is 0.
    pub side: usize,
    pub metric: Metric,
    pub baseline: Option<Estimate>,
    pub value: Option<Estimate>,
    /// After allowing for the number of comparisons. Absent without repeats.
    pub p_value: Option<f64>,
    pub finding: Finding,
    /// It would have a finding, but the side that looks better committed less of its load.
    pub is_masked: bool,
    /// It would be better, but it is a percentile of too few samples.
    pub is_thin: bool,
}

#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// Variants with no counterpart, and the index of the run that has them.
    pub unmatched: Vec<(usize, String)>,
    /// Set if there are too few repeats for some difference to be shown, however large it is.
    pub repeats_needed: Option<usize>,
}

struct Pair<'a> {
    side: usize,
    baseline: Group<'a>,
    other: Group<'a>,
}

/// A script has no figures to compare.
fn whole(trials: &[Summary]) -> impl Iterator<Item = &Summary> {
    trials.iter().filter(|trial| trial.is_whole() && !trial.variant.strategy.is_empty())
}

impl Comparison {
    /// Each run against the first.
    pub fn between(sides: &[Side]) -> Self {
        let settings = varying_within(sides);
        let rows: Vec<Vec<Summary>> = sides.iter().map(Side::rows).collect();
        let groups: Vec<Vec<Group>> = rows.iter().map(|rows| Group::by(whole(rows), &settings)).collect();
        let mut pairs = Vec::new();
        let mut unmatched = Vec::new();
        let finders: Vec<_> = groups.iter().map(|groups| Group::finder(groups)).collect();
        for baseline in &groups[0] {
            let before = pairs.len();
            for (side, find) in finders.iter().enumerate().skip(1) {
                let other = find(&baseline.name);
                pairs.extend(other.map(|other| Pair { side, baseline: baseline.clone(), other: other.clone() }));
            }
            if pairs.len() == before {
                unmatched.push((0, baseline.name.clone()));
            }
        }
        for (side, others) in groups.iter().enumerate().skip(1) {
            let lone = others.iter().filter(|other| finders[0](&other.name).is_none());
            unmatched.extend(lone.map(|other| (side, other.name.clone())));
        }
        Self { unmatched, ..Self::of(&pairs) }
    }

    /// Each strategy against the first at the same settings, or else each variant against the first.
    pub fn within(trials: &[Summary]) -> Self {
        let groups = Group::by(whole(trials), &Group::varying(trials));
        let has_one_strategy =
            groups.iter().map(|it| (it.variant().settings(), &it.variant().request_type)).all_unique();
        let mut baselines = std::collections::HashMap::new();
        let mut pairs = Vec::new();
        for other in &groups {
            let settings = (!has_one_strategy).then(|| other.variant().settings());
            let baseline = *baselines.entry((settings, &other.variant().request_type)).or_insert(other);
            if baseline.name != other.name {
                pairs.push(Pair { side: 0, baseline: baseline.clone(), other: other.clone() });
            }
        }
        Self::of(&pairs)
    }

    fn of(pairs: &[Pair]) -> Self {
        let mut differences = Vec::new();
        let mut tested = Vec::new();
        let mut p_values = Vec::new();
        for (index, pair) in pairs.iter().enumerate() {
            for metric in Metric::ALL {
                // Without rejections, the share that failed is the share that did not commit.
                let is_news = metric != Metric::Failed
                    || [&pair.baseline, &pair.other].iter().any(|it| it.total(Figure::Rejected) > Some(0.0));
                let [a, b] =
                    [&pair.baseline, &pair.other].map(|group| if is_news { group.values(metric) } else { Vec::new() });
                // A figure that never varies cannot give a false claim, so it costs the others nothing.
                if !a.is_empty() && !b.is_empty() && a.iter().chain(&b).any(|value| *value != a[0]) {
                    tested.push(differences.len());
                    p_values.push(stats::rank_test(&a, &b));
                }
                differences.push(Difference {
                    pair: index,
                    variant: pair.other.name.clone(),
                    against: pair.baseline.name.clone(),
                    side: pair.side,
                    metric,
                    baseline: Estimate::of(&a),
                    value: Estimate::of(&b),
                    p_value: (a.len().min(b.len()) > 0 && a.len() + b.len() > 2).then_some(1.0),
                    finding: Finding::CannotTell,
                    is_masked: false,
                    is_thin: false,
                });
            }
        }
        for (&index, p_value) in tested.iter().zip(stats::holm(&p_values)) {
            let difference = &mut differences[index];
            difference.p_value = difference.p_value.map(|_| p_value);
            difference.finding = if p_value <= ALPHA { difference.direction() } else { Finding::CannotTell };
        }
        for (pair, differences) in pairs.iter().zip(differences.chunks_mut(Metric::ALL.len())) {
            let drops_more =
                pair.other.dropped().zip(pair.baseline.dropped()).is_none_or(|(other, baseline)| other > baseline);
            let surely_drops_fewer = differences[Metric::NotCommitted as usize].finding == Finding::Better;
            for difference in differences.iter_mut().filter(|it| it.metric.gains_from_dropping()) {
                difference.is_masked = match difference.finding {
                    Finding::Better => drops_more,
                    Finding::Worse => surely_drops_fewer,
                    Finding::CannotTell => false,
                };
                let has_thin_side = pair.baseline.is_thin(difference.metric) || pair.other.is_thin(difference.metric);
                difference.is_thin = has_thin_side && difference.finding == Finding::Better;
                if difference.is_masked || difference.is_thin {
                    difference.finding = Finding::CannotTell;
                }
            }
        }
        differences.retain(|difference| difference.baseline.is_some() || difference.value.is_some());
        let measured = |group: &Group| group.values(Metric::NotCommitted).len();
        let too_few =
            pairs.iter().any(|pair| !stats::could_tell(measured(&pair.baseline), measured(&pair.other), tested.len()));
        let repeats_needed =
            (1..).find(|repeats| stats::could_tell(*repeats, *repeats, tested.len())).filter(|_| too_few);
        Self { differences, unmatched: Vec::new(), repeats_needed }
    }

    /// The differences, in a slice for each pair of variants.
    pub fn by_pair(&self) -> impl Iterator<Item = &[Difference]> {
        self.differences.chunk_by(|a, b| a.pair == b.pair)
    }

    /// The differences that are worse by more than `percent`. Any rise from zero is.
    pub fn worse_than(&self, percent: f64) -> impl Iterator<Item = &Difference> {
        let is_large =
            move |difference: &&Difference| difference.change_percent().is_none_or(|change| change.abs() > percent);
        self.differences.iter().filter(|difference| difference.finding == Finding::Worse).filter(is_large)
    }
}

impl Difference {
    /// Of the medians. Absent if the baseline's is zero and the other's is not.
    pub fn change_percent(&self) -> Option<f64> {
        let baseline = self.baseline?.median;
        let value = self.value?.median;
        if value == baseline {
            Some(0.0)
        } else {
            Some(100.0 * (value - baseline) / baseline).filter(|it| it.is_finite())
        }
    }

    fn direction(&self) -> Finding {
        match self.baseline.zip(self.value).filter(|(baseline, value)| baseline.median != value.median) {
            Some((baseline, value)) if (value.median > baseline.median) == (self.metric == Metric::CommitsPerS) => {
                Finding::Better
            }
            Some(_) => Finding::Worse,
            None => Finding::CannotTell,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::{Distribution, Normal};

    use super::*;
    use crate::results::Variant;
    use crate::seed::{Generator, Purpose, Seed};

    /// Three strategies whose figures each have 10% of noise of their own.
    fn side(repeats: u32, slowdown: f64, committed: f64, random: &mut Generator) -> Side {
        let noise = Normal::new(1.0, 0.1).unwrap();
        let mut trials = Vec::new();
        for (repeat, strategy) in
            (1..=repeats).flat_map(|repeat| ["loop", "cb", "queue"].map(|strategy| (repeat, strategy)))
        {
            let variant = Variant { strategy: strategy.into(), ..Variant::default() };
            let mut trial = Summary::made(repeat, variant);
            trial[Figure::Requests] = Some(1000.0);
            trial[Figure::Committed] = Some(committed);
            for (figure, usual) in
                [(Figure::Attempts, 2000.0), (Figure::CommitsPerS, 200.0), (Figure::P50, 10.0), (Figure::P95, 50.0)]
            {
                trial[figure] = Some(usual * noise.sample(random));
            }
            trial[Figure::P99] = Some(100.0 * slowdown * noise.sample(random));
            trials.push(trial);
        }
        Side { id: String::new(), name: String::new(), trials, saved: None }
    }

    /// In how many of 400 simulated comparisons `claims` is true of some difference.
    fn simulate(repeats: u32, slowdown: f64, committed: f64, claims: impl Fn(&Difference) -> bool) -> usize {
        let mut random = Seed(7, 1).generator(Purpose::Order, &[]);
        let compare = |_: &i32| {
            let sides = [side(repeats, 1.0, 1000.0, &mut random), side(repeats, slowdown, committed, &mut random)];
            Comparison::between(&sides).differences.iter().any(&claims)
        };
        (0..400).filter(compare).count()
    }

    #[test]
    fn identical_variants_are_told_apart_in_at_most_one_case_of_twenty() {
        let false_claims = simulate(10, 1.0, 1000.0, |it| it.finding != Finding::CannotTell);
        assert!(false_claims <= 20, "{false_claims} of 400");
    }

    #[test]
    fn thirty_percent_under_ten_percent_of_noise_is_found_with_ten_repeats() {
        let found = simulate(10, 1.3, 1000.0, |it| {
            it.variant == "cb" && it.metric == Metric::P99 && it.finding == Finding::Worse
        });
        assert!(found >= 360, "{found} of 400");
    }

    #[test]
    fn dropping_requests_never_makes_latency_better() {
        let mut random = Seed(7, 1).generator(Purpose::Order, &[]);
        let mut p99 = |committed| {
            let comparison =
                Comparison::between(&[side(10, 1.0, 1000.0, &mut random), side(10, 0.2, committed, &mut random)]);
            comparison.differences.iter().find(|it| it.metric == Metric::P99).map(|it| (it.finding, it.is_masked))
        };
        assert_eq!(p99(1000.0), Some((Finding::Better, false)));
        assert_eq!(p99(999.0), Some((Finding::CannotTell, true)));
    }

    #[test]
    fn a_percentile_of_too_few_samples_is_never_better() {
        let mut random = Seed(7, 1).generator(Purpose::Order, &[]);
        let mut sides = [side(10, 1.0, 1000.0, &mut random), side(10, 0.2, 1000.0, &mut random)];
        for trial in sides[1].trials.iter_mut() {
            trial[Figure::Samples] = Some(298.0);
        }
        let comparison = Comparison::between(&sides);
        let p99 = comparison.differences.iter().find(|it| it.metric == Metric::P99).unwrap();
        assert_eq!((p99.finding, p99.is_thin), (Finding::CannotTell, true));
    }

    #[test]
    fn the_repeats_that_are_asked_for_are_enough_and_one_fewer_is_not() {
        let mut random = Seed(7, 1).generator(Purpose::Order, &[]);
        let mut compare = |repeats| {
            Comparison::between(&[side(repeats, 1.0, 1000.0, &mut random), side(repeats, 9.0, 1000.0, &mut random)])
        };
        assert_eq!(compare(5).repeats_needed, Some(6));
        assert_eq!(compare(5).worse_than(0.0).count(), 0);
        assert_eq!(compare(6).repeats_needed, None);
        assert_eq!(compare(6).worse_than(100.0).count(), 3);
    }
}
