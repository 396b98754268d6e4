//! Figures as people read them.

use crate::compare::{Estimate, Metric};
use crate::text::{rounded, thousands};

pub fn count(value: Option<f64>) -> String {
    value.map(|value| thousands(value as u64)).unwrap_or_default()
}

/// Never rounds some to none, or nearly all to all.
pub fn percent(share: f64) -> String {
    match share {
        0.0 | 100.0 => format!("{share}%"),
        ..0.1 => "<0.1%".to_owned(),
        ..9.95 => format!("{share:.1}%"),
        99.0.. => format!("{:.1}%", share.min(99.9)),
        _ => format!("{share:.0}%"),
    }
}

pub fn metric(metric: Metric, value: f64) -> String {
    if metric.is_share() { percent(value) } else { rounded(value) }
}

/// "205 (198–211)", or the value alone if the trials do not differ.
pub fn estimate(which: Metric, estimate: Option<Estimate>) -> String {
    let Some(Estimate { median, low, high, .. }) = estimate else { return String::new() };
    let [median, low, high] = [median, low, high].map(|value| metric(which, value));
    if low == high { median } else { format!("{median} ({low}–{high})") }
}

/// What the brackets of [`estimate`] mean, if any of these has them.
pub fn legend(estimates: impl Iterator<Item = Estimate>) -> Option<String> {
    let confidence =
        estimates.filter(|estimate| estimate.count > 1).map(|estimate| estimate.confidence).reduce(f64::min)?;
    Some(format!(
        "Figures are medians over the repeats, with a {}% confidence interval in brackets.",
        (confidence * 100.0).floor()
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_share_is_not_rounded_away() {
        assert_eq!(
            [0.0, 0.001, 2.34, 56.7, 99.99, 100.0].map(super::percent),
            ["0%", "<0.1%", "2.3%", "57%", "99.9%", "100%"]
        );
    }
}
