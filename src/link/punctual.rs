//! A sleeping thread wakes late, by a good part of a 1 ms round trip. So a relay asks to wake earlier by its usual lateness.

use std::cell::Cell;
use std::time::{Duration, Instant};

const STEP: Duration = Duration::from_micros(5);
/// Lateness beyond this comes from a busy machine, and is left for the probe to report.
const MOST: Duration = Duration::from_micros(300);

thread_local!(static LEAD: Cell<Duration> = const { Cell::new(Duration::ZERO) });

pub async fn until(due: Instant) {
    let early = due - LEAD.get();
    if early > Instant::now() {
        crate::wait::precisely_until(early).await;
        LEAD.set(next_lead(LEAD.get(), early.elapsed()));
    }
}

/// Small steps towards each lateness end at the median, whatever the outliers.
fn next_lead(lead: Duration, lateness: Duration) -> Duration {
    if lateness > lead { MOST.min(lead + STEP) } else { lead.saturating_sub(STEP) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lead_settles_at_the_usual_lateness_up_to_a_limit() {
        let settled = |micros: &[u64]| {
            micros.iter().cycle().take(900).copied().map(Duration::from_micros).fold(Duration::ZERO, next_lead)
        };
        assert!(settled(&[100, 150, 9000]).abs_diff(Duration::from_micros(150)) <= 2 * STEP);
        assert_eq!(settled(&[9000]), MOST);
    }
}
