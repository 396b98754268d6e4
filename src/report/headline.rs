//! Names the best variant of a load, and what the worst costs.

use itertools::Itertools;

use super::numbers;
use crate::compare::{ALPHA, Comparison, Finding, Group, Metric, rank_test};
use crate::results::{Figure, Summary};
use crate::text::rounded;

fn median(group: &Group, metric: Metric) -> Option<f64> {
    Some(group.estimate(metric)?.median)
}

fn wrong_commits(group: &Group) -> f64 {
    [Figure::Duplicated, Figure::Lost].into_iter().filter_map(|figure| group.total(figure)).sum()
}

/// The least is the best: no wrong commits, few failures, and then speed. At a fixed rate, speed shows as latency.
fn badness(group: &Group, speed: Metric) -> [f64; 3] {
    let speed = median(group, speed).map(|value| if speed == Metric::CommitsPerS { -value } else { value });
    [wrong_commits(group), group.failed().unwrap_or(0.0), speed.unwrap_or(f64::INFINITY)]
}

pub fn of(trials: &[Summary]) -> Option<String> {
    let groups = Group::all(trials).iter().map(Group::whole).collect_vec();
    let by_latency =
        groups.iter().map(|group| group.variant().rate).all_equal() && groups.first()?.variant().rate.is_some();
    let mut percentiles = [Metric::P99, Metric::P95, Metric::P50].into_iter().filter(|_| by_latency);
    let speed = percentiles.find(|metric| groups.iter().all(|it| !it.is_thin(*metric))).unwrap_or(Metric::CommitsPerS);
    let order =
        |a: &&Group, b: &&Group| badness(a, speed).partial_cmp(&badness(b, speed)).unwrap_or(std::cmp::Ordering::Equal);
    let best = groups.iter().min_by(order)?;
    let worst = groups.iter().max_by(order)?;
    let [rate, p99] = [Metric::CommitsPerS, Metric::P99].map(|metric| median(best, metric).map(rounded));
    let failed = best
        .failed()
        .filter(|it| *it > 0.0)
        .map(|it| format!(", though {} of its requests failed", numbers::percent(it)));
    let figures = format!("{} commits a second, with a p99 of {} ms{}", rate?, p99?, failed.unwrap_or_default());
    if groups.len() == 1 {
        return Some(format!("{} made {figures}.", best.name));
    }
    Some(format!(
        "{} did best: {figures}. {} did worst: {}. {}",
        best.name,
        worst.name,
        cost(best, worst),
        certainty(best, worst, speed, groups.len())
    ))
}

fn cost(best: &Group, worst: &Group) -> String {
    let ratio = |metric| Some(median(worst, metric)? / median(best, metric)?);
    let parts = [
        Some(wrong_commits(worst))
            .filter(|it| *it > 0.0)
            .map(|it| format!("{it} of its requests were duplicated or lost")),
        worst.failed().filter(|it| *it > 0.0).map(|it| format!("{} of its requests failed", numbers::percent(it))),
        ratio(Metric::CommitsPerS)
            .filter(|it| *it < 0.98)
            .map(|it| format!("it commits {} less a second", numbers::percent(100.0 - 100.0 * it))),
        ratio(Metric::P99).filter(|it| *it > 1.05).map(|it| format!("its p99 is {it:.1} times as long")),
    ];
    let parts = parts.into_iter().flatten().collect_vec();
    if parts.is_empty() { "it is hardly behind".to_owned() } else { crate::text::listed(&parts) }
}

/// The two were picked for being far apart, so the test allows for every pair of the `count` variants.
fn certainty(best: &Group, worst: &Group, speed: Metric, count: usize) -> &'static str {
    let renamed = |(group, name): (&Group<'_>, &str)| {
        let variant = crate::results::Variant { strategy: name.to_owned(), ..Default::default() };
        group.trials.iter().map(|trial| Summary { variant: variant.clone(), ..(*trial).clone() }).collect_vec()
    };
    let comparison = Comparison::within(&[(best, "best"), (worst, "worst")].map(renamed).concat());
    let pairs = (count * (count - 1) / 2) as f64;
    let is_sure = |metric| rank_test(&best.values(metric), &worst.values(metric)) * pairs <= ALPHA;
    let has_decided =
        |metric: Metric| if best.failed() == worst.failed() { metric == speed } else { metric.is_share() };
    let mut decisive = comparison.differences.iter().filter(|it| has_decided(it.metric));
    if decisive.any(|it| it.finding == Finding::Worse && is_sure(it.metric)) {
        "The repeats bear that out."
    } else if comparison.repeats_needed.is_some() {
        "With so few repeats, the order may be chance."
    } else {
        "The repeats do not rule out chance."
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Variant;

    /// Every figure of a strategy is further from the first strategy's than the repeats are from each other.
    fn headline(strategies: u32, repeats: u32) -> String {
        let trial = |(strategy, repeat): (u32, u32)| {
            let variant = Variant { strategy: format!("s{strategy}"), ..Variant::default() };
            let mut trial = Summary::made(repeat, variant);
            let cost = f64::from(1000 * strategy + repeat);
            trial[Figure::Requests] = Some(1000.0);
            trial[Figure::Committed] = Some(1000.0);
            trial[Figure::CommitsPerS] = Some(1e5 / cost);
            for figure in [Figure::Attempts, Figure::P50, Figure::P95, Figure::P99] {
                trial[figure] = Some(cost);
            }
            trial
        };
        of(&(1..=strategies).cartesian_product(1..=repeats).map(trial).collect_vec()).unwrap()
    }

    #[test]
    fn the_headline_is_sure_only_with_enough_repeats_for_the_number_of_variants() {
        assert!(headline(4, 6).starts_with("s1 did best") && headline(4, 6).ends_with("The repeats bear that out."));
        assert!(headline(4, 2).ends_with("the order may be chance."));
        assert!(headline(9, 6).ends_with("do not rule out chance."));
    }
}
