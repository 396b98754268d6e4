//! What a load's measurements mean: the checks that `lab` makes itself, and the reasons for doubt.

use std::fmt::Display;

use crate::load::Audit;
use crate::mongo::TransactionCounts;
use crate::saving::Finding;
use crate::text::{counted, thousands};

const COUNT_CHECK: &str = "attempts match the server's count";
const AUDIT_CHECK: &str = "exactly once";

/// What else happened during the load.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub had_faults: bool,
    /// The transactions of `meanwhile`.
    pub script_counts: TransactionCounts,
    pub primary_restarted: bool,
}

/// `cut_off` is where `meanwhile` was when the load ended, if it had not ended itself.
pub fn meanwhile(cut_off: Option<impl Display>, did_work: bool) -> Option<Finding> {
    const LONGER: &str = "make the load longer, as with --duration";
    const WORK: &str = "a fault, or a database call outside `until`";
    match (cut_off, did_work) {
        (Some(place), false) => {
            Some(Finding::Doubt(format!("the load ended before `meanwhile` made {WORK}: it was at {place}; {LONGER}")))
        }
        (Some(place), true) => Some(Finding::Warning(
            "meanwhile",
            format!(
                "the load ended while `meanwhile` was at {place}, so nothing after that ran; if it should, {LONGER}"
            ),
        )),
        (None, false) => Some(Finding::Doubt(format!("`meanwhile` ended without {WORK}"))),
        (None, true) => None,
    }
}

/// Holds the attempts against the transactions that the server says it started.
pub fn count(attempts: u64, on_server: u64, clients: TransactionCounts, around: &Circumstances) -> Vec<Finding> {
    let sent: TransactionCounts = [clients, around.script_counts].into_iter().sum();
    let uncertain = sent.uncertain + if around.had_faults { sent.conflicted } else { 0 };
    let held = on_server == attempts;
    let (is_explained, cause) = if on_server > sent.started {
        (false, "another client probably ran transactions at the same time, so the server's counters include its work")
    } else if held {
        let expected = attempts.to_string();
        let actual = on_server.to_string();
        return Vec::from_iter((attempts > 0).then_some(Finding::Check { name: COUNT_CHECK, held, expected, actual }));
    } else if around.primary_restarted {
        (true, "a killed primary's counters stop at its last sample")
    } else if on_server + uncertain < sent.started {
        (false, "a member may have restarted, or a server that lab does not sample took transactions")
    } else if on_server > attempts {
        (true, "`meanwhile` ran transactions too")
    } else {
        (true, "an attempt that sends nothing, or whose first statement is refused, starts no transaction")
    };
    let text = format!(
        "the server started {} for {}: {cause}",
        counted(on_server, "transaction"),
        counted(attempts, "attempt")
    );
    let warning = (!is_explained).then(|| Finding::Warning("count", text.clone()));
    warning.into_iter().chain([Finding::Observation("the server's count of attempts", text)]).collect()
}

/// `audit` is an error if the oplog cannot tell, and says why.
pub fn exactly_once(audit: Result<&Audit, String>, unknown: u64, around: &Circumstances) -> Vec<Finding> {
    let audit = match audit.map_err(|why| format!("`{AUDIT_CHECK}` was not checked, because {why}")) {
        Ok(audit) => audit,
        Err(text) if around.had_faults || unknown > 0 => return vec![Finding::Doubt(text)],
        Err(text) => return vec![Finding::Warning("audit", text)],
    };
    let counts = |duplicated, lost| format!("{} duplicated, {} lost", thousands(duplicated), thousands(lost));
    let mut findings = Vec::new();
    if audit.is_clean() && audit.unproven > 0 {
        let text = format!(
            "no request was duplicated, but a lost commit would go unseen: the oplog lacks {}, and no reply proved \
             that they changed anything",
            counted(audit.unproven, "acknowledged request")
        );
        if around.had_faults {
            findings.push(Finding::Doubt(format!("`{AUDIT_CHECK}` is not proven: {text}")));
        }
        findings.push(Finding::Observation(AUDIT_CHECK, text));
    } else if audit.is_clean() && audit.found == 0 {
        findings.push(Finding::Observation(AUDIT_CHECK, "not checked, because no request changed any data".to_owned()));
    } else {
        let mut actual = counts(audit.duplicated, audit.lost);
        if audit.phantom > 0 {
            actual += &format!(", {} committed though failed or rejected", thousands(audit.phantom));
        }
        if !audit.is_clean() {
            actual += &format!(": {}", audit.offenders.join("; "));
        }
        findings.push(Finding::Check { name: AUDIT_CHECK, held: audit.is_clean(), expected: counts(0, 0), actual });
    }

    if unknown > 0 {
        findings
            .push(Finding::Observation("unknown requests that really committed", audit.unknown_committed.to_string()));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(findings: Vec<Finding>) -> String {
        let kind = |finding: &Finding| match finding {
            Finding::Check { held: true, .. } => "tick",
            Finding::Check { held: false, .. } => "cross",
            Finding::Observation(..) => "note",
            Finding::Doubt(_) => "doubt",
            Finding::Warning(..) => "warning",
        };
        findings.iter().map(kind).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_meanwhile_that_did_nothing_is_a_doubt_and_one_that_was_cut_off_is_named() {
        let judged = |cut_off: Option<&str>, did_work| kinds(Vec::from_iter(meanwhile(cut_off, did_work)));
        assert_eq!([false, true].map(|did_work| judged(None, did_work)), ["doubt", ""]);
        assert_eq!([false, true].map(|did_work| judged(Some("s.js:3"), did_work)), ["doubt", "warning"]);
    }

    #[test]
    fn the_count_gets_a_tick_only_when_both_sides_agree_for_a_known_reason() {
        let judged = |attempts, on_server, started| {
            kinds(count(
                attempts,
                on_server,
                TransactionCounts { started, ..Default::default() },
                &Circumstances::default(),
            ))
        };
        assert_eq!(judged(9, 9, 9), "tick");
        assert_eq!(judged(9, 10, 9), "warning note");
        assert_eq!(judged(9, 8, 9), "warning note");
        assert_eq!(judged(9, 8, 8), "note");
        assert_eq!(judged(9, 9, 8), "warning note", "another client made up for an attempt that sent nothing");
        assert_eq!(judged(0, 0, 0), "");
    }

    #[test]
    fn the_audit_gets_a_tick_only_when_it_could_have_failed() {
        let judged = |audit: Result<&Audit, String>, had_faults| {
            kinds(exactly_once(audit, 0, &Circumstances { had_faults, ..Default::default() }))
        };
        let blind = Audit { found: 5, unproven: 1, ..Audit::default() };
        assert_eq!(judged(Ok(&Audit { found: 5, ..Audit::default() }), true), "tick");
        assert_eq!(judged(Ok(&Audit::default()), false), "note");
        assert_eq!([false, true].map(|faults| judged(Ok(&blind), faults)), ["note", "doubt note"]);
        assert_eq!(judged(Ok(&Audit { duplicated: 1, ..blind }), false), "cross");
        assert_eq!([false, true].map(|faults| judged(Err(String::new()), faults)), ["warning", "doubt"]);
    }
}
