//! The findings of saved runs as SARIF 2.1.0, for code scanning.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::told::{in_one_line, what};
use crate::problem::{Problem, Result};
use crate::results::{Finding, SavedRun, Severity, TrialOutcome};
use crate::text::printable;

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub refuses a result without a file. This one is where a finding can be accepted.
const FOR_NO_LOCATION: &str = "lab.toml";

/// `problems` kept runs from being made or finished.
pub fn sarif(runs: &[SavedRun], problems: &[Problem]) -> Result<String> {
    let findings: Vec<Finding> = runs.iter().map(SavedRun::all_if_saved).flatten_ok().collect::<Result<_>>()?;
    let outcomes = findings.iter().map(|it| it.outcome).sorted().dedup();
    let rules = outcomes.map(|outcome| json!({ "id": outcome, "shortDescription": { "text": meaning(outcome) } }));
    let reasons = runs.iter().flat_map(super::run::reasons).chain(problems.iter().map(Problem::to_string));
    let notifications = reasons.map(|it| json!({ "level": "error", "message": message(&it) })).collect_vec();

    let version = runs.first().map_or(env!("CARGO_PKG_VERSION"), |run| &run.meta.versions.lab);
    let mut run = json!({
        "tool": { "driver": { "name": "lab", "version": version, "rules": rules.collect_vec() } },
        "invocations": [{
            "executionSuccessful": problems.is_empty() && runs.iter().all(SavedRun::is_decided),
            "toolExecutionNotifications": notifications,
        }],
    });
    // An empty list would say that all earlier findings are fixed.
    if runs.iter().any(|run| !run.trials.is_empty()) {
        run["results"] = findings.iter().map(result).collect();
    }
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    Ok(format!("{:#}\n", json!({ "$schema": schema, "version": "2.1.0", "runs": [run] })))
}

fn meaning(outcome: TrialOutcome) -> &'static str {
    use TrialOutcome::*;
    match outcome {
        Race => "Calls at the same time leave data that they do not leave one after the other",
        UnsafeToRepeat => "A call that has failed repeats its work when it is made again",
        Duplicated => "A write happens too often",
        Lost => "A call succeeds, and its write is missing",
        WrongData => "A fault leaves wrong data",
        HalfDone => "A call that fails leaves a part of its writes",
        OrderMatters => "The data depends on which call comes first",
        WrongAnswer => "A caller gets an answer that does not fit the data",
        ServerError => "Calls at the same time give a 500, or kill the service",
        Hung => "A call never ends",
        TestFailed => "The tests fail after a fault that correct code hides",
        Differs | NotFired | Diverged => "A trial could not be judged",
        GaveUp | Safe | Serial | TestPassed => "A caller gets an error",
    }
}

/// Square brackets would make a link of the user's text.
fn message(text: &str) -> Value {
    json!({ "text": printable(text).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") })
}

fn result(finding: &Finding) -> Value {
    let id = &finding.finding;
    let file = finding.location.as_ref().map_or(FOR_NO_LOCATION, |location| &location.file);
    let mut place = json!({ "artifactLocation": { "uri": utf8_percent_encode(file, IN_A_PATH).to_string() } });
    if let Some(location) = &finding.location {
        place["region"] =
            json!({ "startLine": location.line.max(1), "snippet": { "text": printable(&finding.source) } });
    }
    let mut result = json!({
        "ruleId": finding.outcome,
        "message": message(&format!("{id} on {}: {}", what(finding), in_one_line(finding))),
        "locations": [{
            "physicalLocation": place,
            "logicalLocations": [{ "name": printable(&finding.routes.to_string()) }],
        }],
        "fingerprints": { "finding/v1": id },
        // This is the one that GitHub reads.
        "partialFingerprints": { "primaryLocationLineHash": id },
    });
    if let Some(severity) = finding.severity {
        result["level"] = if severity == Severity::High { "error" } else { "warning" }.into();
        result["properties"] = json!({ "severity": severity });
    }
    if finding.accepted {
        result["suppressions"] = json!([{ "kind": "external", "justification": "accepted in lab.toml" }]);
    }
    result
}
