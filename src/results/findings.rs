//! The findings of a run, and which of them have one cause.

use std::cmp::Reverse;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Finding, Routes, SavedRun, Severity, Verdict};

/// What the id of a gap begins with.
pub const GAP: &str = "gap";

/// The setting that has `--severity`.
pub const SEVERITY: &str = "severity";

/// "race-3f9a2c". `parts` are the collections of a finding, or the cause of a gap.
pub fn id<'a>(word: impl std::fmt::Display, routes: &Routes, parts: impl IntoIterator<Item = &'a str>) -> String {
    let hash = Sha256::digest(format!("{word}\n{routes}\n{}", parts.into_iter().join("\n")));
    format!("{word}-{}", crate::text::hex(&hash[..3]))
}

/// Numbers the causes, and sorts by them. What is new comes first, and of that, what damages data.
pub fn by_cause(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|it| (it.accepted, Reverse(it.severity), it.outcome, it.routes.clone(), it.finding.clone()));
    let culprits = findings.iter().map(|it| it.culprit.clone()).unique().collect_vec();
    let numbered = |finding: Finding| Finding {
        cause: culprits.iter().position(|each| *each == finding.culprit).map_or(0, |at| at as u32 + 1),
        ..finding
    };
    findings.into_iter().map(numbered).sorted_by_key(|finding| finding.cause).collect()
}

impl SavedRun {
    /// Whether `--severity high` has kept the finding from setting the exit code.
    pub fn lets_pass(&self, finding: &Finding) -> bool {
        finding.is_low() && self.meta.setting(SEVERITY) == Some(Severity::High.to_string())
    }
}

impl Finding {
    pub fn is_low(&self) -> bool {
        self.severity == Some(Severity::Low)
    }

    /// Of two trials that show it, the greater speaks for it.
    pub fn weight(&self) -> impl Ord + use<> {
        (self.severity, !self.remedy.is_empty(), self.location.is_some())
    }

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
