//! The findings of a run, and which of them have one cause.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Finding, Routes, Verdict};

/// What the id of a gap begins with.
pub const GAP: &str = "gap";

/// "race-3f9a2c". `parts` are the collections of a finding, or the cause of a gap.
pub fn id<'a>(word: impl std::fmt::Display, routes: &Routes, parts: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(format!("{word}\n{routes}\n{}", parts.into_iter().join("\n")));
    format!("{word}-{}", crate::text::hex(&hash[..3]))
}

/// Numbers the causes, and sorts by them. Each finding comes with what is to blame for it.
/// What is new comes first, and of that, what damages data.
pub fn by_cause(findings: Vec<(Finding, String)>) -> Vec<Finding> {
    let findings = findings
        .into_iter()
        .sorted_by_key(|(it, _)| (it.accepted, it.outcome, it.routes.clone(), it.finding.clone()))
        .collect_vec();
    let culprits = findings.iter().map(|(_, culprit)| culprit.clone()).unique().collect_vec();
    let numbered = |(finding, culprit): (Finding, String)| Finding {
        cause: culprits.iter().position(|each| *each == culprit).map_or(0, |at| at as u32 + 1),
        ..finding
    };
    findings.into_iter().map(numbered).sorted_by_key(|finding| finding.cause).collect()
}

impl Finding {
    /// An outcome that is allowed by default is a finding only under `--fail-on`.
    pub fn verdict(&self) -> Verdict {
        match self.outcome.verdict(&[]) {
            Verdict::Held => Verdict::Violated,
            verdict => verdict,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_the_same_in_every_release() {
        let routes = Routes::of_race(["POST /a", "POST /a"]);
        assert_eq!(id("race", &routes, ["app.x", "app.y"]), "race-0c1ca9");
        assert_ne!(id("race", &routes, ["app.x"]), "race-0c1ca9");
    }
}
