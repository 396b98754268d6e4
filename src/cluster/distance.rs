//! Puts a trial's round trips in force, and measures what they really were.

use std::time::Duration;

use super::Deployment;
use crate::link::{Probe, RoundTrips};
use crate::results::{Figure, Summary, Variant, millis};
use crate::saving::TrialLog;

/// The links between members are as they were once this is dropped.
pub struct Distance<'a> {
    deployment: &'a Deployment,
    probes: Vec<(Figure, &'static str, Duration, Probe)>,
}

impl RoundTrips {
    pub fn variant(self) -> Variant {
        Variant { rtt_ms: self.client.map(millis), member_rtt_ms: self.member.map(millis), ..Variant::default() }
    }
}

impl<'a> Distance<'a> {
    /// `entry` is the address at which the clients reach the first server.
    pub fn start(round_trips: RoundTrips, deployment: &'a Deployment, entry: Option<&String>) -> Self {
        let first = &deployment.nodes[0];
        let mut probes = Vec::new();
        let probe = |through: &String, time| Probe::start(through.clone(), first.address.clone(), time);
        if let Some((time, entry)) = round_trips.client.zip(entry) {
            probes.push((Figure::MeasuredRtt, "--rtt", time, probe(entry, time)));
        }
        if let Some((time, links)) = round_trips.member.zip(deployment.links.as_ref()) {
            links.set_round_trip(time);
            probes.push((Figure::MeasuredMemberRtt, "--member-rtt", time, probe(&first.advertised, time)));
        }
        Self { deployment, probes }
    }

    pub async fn finish(mut self, summary: &mut Summary, log: &TrialLog) {
        for (figure, flag, asked, probe) in std::mem::take(&mut self.probes) {
            let Some(measured) = probe.finish().await else { continue };
            summary[figure] = Some(millis(measured));
            if is_far(measured, asked) {
                let measured = millis(measured);
                let asked = millis(asked);
                let text = format!(
                    "{flag} asked for {asked} ms, and the round trip was {measured:.1} ms: the machine is too busy to keep it"
                );
                log.warn(flag, format!("{text}. Use fewer clients, and a release build"));
            }
        }
    }
}

impl Drop for Distance<'_> {
    fn drop(&mut self) {
        if let Some(links) = &self.deployment.links {
            links.set_round_trip(Duration::ZERO);
        }
    }
}

fn is_far(measured: Duration, asked: Duration) -> bool {
    measured.abs_diff(asked) > (asked / 4).max(Duration::from_millis(1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_round_trip_is_far_off_by_a_quarter_and_by_a_millisecond() {
        let is_far = |(measured, asked)| {
            super::is_far(std::time::Duration::from_micros(measured), std::time::Duration::from_millis(asked))
        };
        assert_eq!(
            [(900, 0), (1100, 0), (24_000, 20), (26_000, 20), (14_000, 20)].map(is_far),
            [false, true, false, true, true]
        );
    }
}
