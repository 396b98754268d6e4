//! Differences in words.

use std::cmp::Reverse;

use crate::compare::{Comparison, Difference, Finding};
use crate::text::listed;

pub fn change(difference: &Difference) -> String {
    match difference.change_percent() {
        Some(0.0) => "0%".to_owned(),
        Some(change) => format!("{change:+.1}%"),
        None if difference.baseline.is_some() && difference.value.is_some() => "from 0".to_owned(),
        None => String::new(),
    }
}

pub fn too_few(comparison: &Comparison) -> Option<String> {
    let needed = comparison.repeats_needed?;
    Some(format!(
        "Too few repeats: cannot tell a difference from noise. These comparisons need at least --repeat {needed}."
    ))
}

pub fn masked(comparison: &Comparison) -> Option<String> {
    let text = "Latency and attempts are not judged where the side that looks better committed fewer of its requests.";
    comparison.differences.iter().any(|difference| difference.is_masked).then(|| text.to_owned())
}

fn thin(comparison: &Comparison) -> Option<String> {
    let text = "A percentile of too few samples is not called better: p95 needs 59 in each trial, and p99 needs 299.";
    comparison.differences.iter().any(|difference| difference.is_thin).then(|| text.to_owned())
}

/// A sentence for each pair: "cb against loop: better in commits/s (+19.0%); cannot tell in p50 ms."
pub fn sentences(comparison: &Comparison, subject: impl Fn(&Difference) -> String) -> Vec<String> {
    let sentence = |pair: &[Difference]| {
        let clause = |finding| {
            let is_news = |it: &&Difference| {
                it.finding == finding && (finding != Finding::CannotTell || it.change_percent() != Some(0.0))
            };
            let name = |it: &Difference| match finding {
                Finding::CannotTell => it.metric.title().to_owned(),
                _ => format!("{} ({})", it.metric.title(), change(it)),
            };
            let names: Vec<String> = pair.iter().filter(is_news).map(name).collect();
            (!names.is_empty()).then(|| format!("{finding} in {}", listed(&names)))
        };
        let clauses: Vec<String> =
            [Finding::Better, Finding::Worse, Finding::CannotTell].into_iter().filter_map(clause).collect();
        format!(
            "{}: {}.",
            subject(&pair[0]),
            if clauses.is_empty() { "no difference".to_owned() } else { clauses.join("; ") }
        )
    };
    let can_tell = comparison.repeats_needed.is_none()
        || comparison.differences.iter().any(|it| it.finding != Finding::CannotTell);
    let pairs = comparison.by_pair().filter(|_| can_tell);
    pairs.map(sentence).chain(too_few(comparison)).chain(masked(comparison)).chain(thin(comparison)).collect()
}

/// The sentences about the variants of one run.
pub fn within(comparison: &Comparison) -> Vec<String> {
    sentences(comparison, |it| format!("{} against {}", it.variant, it.against))
}

/// Of a comparison's `sentences`, the first of those with most findings, or else why there is none.
pub fn headline(comparison: &Comparison, mut sentences: Vec<String>) -> Option<String> {
    let findings = |pair: &[Difference]| pair.iter().filter(|it| it.finding != Finding::CannotTell).count();
    let counts = comparison.by_pair().map(findings).enumerate();
    match counts.min_by_key(|(_, count)| Reverse(*count))? {
        (index, 1..) => Some(sentences.swap_remove(index)),
        _ => Some(too_few(comparison).unwrap_or_else(|| "The data cannot tell the variants apart.".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::Finding::*;
    use super::*;
    use crate::compare::Metric;

    fn headline_of(pairs: &[(&str, [Finding; 2])]) -> Option<String> {
        let differences = pairs.iter().enumerate().flat_map(|(pair, (variant, findings))| {
            findings.iter().zip([Metric::CommitsPerS, Metric::P99]).map(move |(&finding, metric)| Difference {
                pair,
                variant: variant.to_string(),
                against: "loop".to_owned(),
                side: 0,
                metric,
                baseline: None,
                value: None,
                p_value: None,
                finding,
                is_masked: false,
                is_thin: false,
            })
        });
        let comparison = Comparison { differences: differences.collect(), ..Comparison::default() };
        headline(&comparison, sentences(&comparison, |it| it.variant.clone()))
    }

    #[test]
    fn the_headline_is_about_the_variant_that_differs_in_most_figures() {
        let pairs = [("cb", [Better, CannotTell]), ("queue", [Better, Better]), ("core", [Better, Worse])];
        assert!(headline_of(&pairs).unwrap().starts_with("queue: better in commits/s"));
        assert_eq!(headline_of(&[("cb", [CannotTell; 2])]).unwrap(), "The data cannot tell the variants apart.");
        assert_eq!(headline_of(&[]), None);
    }
}
