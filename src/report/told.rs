//! The findings of `lab api`, `lab app` and `lab race`: a list, and then each cause in full.

use std::collections::HashMap;

use itertools::Itertools;

use super::app::differences_table;
use super::told_steps::{folded, whole};
use super::{Block, Mark, Table, curl};
use crate::problem::Result;
use crate::results::{
    AppTrial, Difference, Finding, FindingRequest, FindingStep, GapRow, RESULTS, RaceRow, Role, RunKind, SavedRun,
    TrialOutcome, Verdict, short_name,
};
use crate::text::{counted, listed, shortened, with_short_ids};

/// Of the other findings of a cause, so many get a line each.
const MOST_LISTED: usize = 5;
const MOST_DIFFERENCES: usize = 3;
/// Of one actor.
const MOST_REQUESTS: usize = 3;

const LONGEST_BODY: usize = 200;
/// No test has such a request, so its reader needs all of it.
const LONGEST_MADE_BODY: usize = 2000;

/// Whether the run's findings come with all that is needed here. Those of release 0.1.0 and of a scenario do not.
pub fn is_told(run: &SavedRun, finding: &Finding) -> bool {
    finding.severity.is_some() && run.meta.file.is_empty()
}

/// The findings that are not accepted, by cause.
pub fn causes(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let by_cause = findings.iter().filter(|it| !it.accepted).chunk_by(|it| it.cause);
    by_cause.into_iter().map(|(_, cause)| cause.collect()).collect()
}

/// "2 high findings, 3 low, 1 gap, and 2 accepted"
pub fn count(run: &SavedRun) -> Result<String> {
    let findings: Vec<Finding> = run.all()?;
    let gaps: Vec<GapRow> = run.all_if_saved()?;
    let accepted = findings.iter().filter(|it| it.accepted).count();
    let low = findings.iter().filter(|it| !it.accepted && it.is_low()).count();
    let others = findings.len() - accepted - low;
    let causes = causes(&findings).into_iter().filter(|cause| !cause[0].is_low()).count();
    let noun = if findings.iter().any(|it| it.severity.is_some()) { "high finding" } else { "finding" };
    let mut parts = vec![match (others, low) {
        (0, 0) if accepted > 0 => "No new finding".to_owned(),
        (0, 0) => "No finding".to_owned(),
        (0, _) => counted(low as u64, "low finding"),
        _ if causes == others => counted(others as u64, noun),
        _ => format!("{} with {}", counted(others as u64, noun), counted(causes as u64, "cause")),
    }];
    let accepted_gaps = gaps.iter().filter(|it| it.accepted).count();
    let new_gaps = gaps.len() - accepted_gaps;
    parts.extend((others > 0 && low > 0).then(|| format!("{low} low")));
    parts.extend((new_gaps > 0).then(|| counted(new_gaps as u64, "gap")));
    parts.extend((accepted > 0).then(|| format!("{accepted} accepted")));
    parts.extend((accepted_gaps > 0).then(|| counted(accepted_gaps as u64, "accepted gap")));
    Ok(match parts.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{}, and {last}", others.join(", ")),
        _ => parts.concat(),
    })
}

/// The id of `--only`.
pub fn only(run: &SavedRun) -> Option<String> {
    run.meta.setting_values("flags").into_iter().skip_while(|flag| flag != "--only").nth(1)
}

pub fn mark(finding: &Finding) -> Mark {
    if finding.verdict() == Verdict::Violated { Mark::Bad } else { Mark::Doubt }
}

/// "POST /orders, with lost-write"
pub fn what(finding: &Finding) -> String {
    let routes = finding.routes.in_words();
    finding.fault.map_or(routes.clone(), |fault| format!("{routes}, with {fault}"))
}

/// "high, at src/wallets.js:21: a change to wallets.balance is lost. …", for another program to show.
pub fn in_one_line(finding: &Finding) -> String {
    let place = match &finding.location {
        Some(location) if location.is_near => format!(", {location}"),
        Some(location) => format!(", at {location}"),
        None => String::new(),
    };
    let lead = finding.severity.map(|severity| format!("{severity}{place}: {}. ", finding.harm)).unwrap_or_default();
    let remedy = if finding.remedy.is_empty() { String::new() } else { format!(". Remedy: {}", finding.remedy) };
    format!("{lead}{}{remedy}", finding.detail)
}

pub struct Told<'a> {
    run: &'a SavedRun,
    findings: Vec<Finding>,
    /// These three are by finding.
    requests: HashMap<String, Vec<FindingRequest>>,
    steps: HashMap<String, Vec<FindingStep>>,
    differences: HashMap<String, Vec<Difference>>,
    faults: Vec<AppTrial>,
    schedules: Vec<RaceRow>,
}

impl<'a> Told<'a> {
    pub fn read(run: &'a SavedRun) -> Result<Self> {
        Ok(Self {
            run,
            findings: run.all_if_saved::<Finding>()?.into_iter().filter(|it| is_told(run, it)).collect(),
            requests: run.all_if_saved::<FindingRequest>()?.into_iter().into_group_map_by(|it| it.finding.clone()),
            steps: run.all_if_saved::<FindingStep>()?.into_iter().into_group_map_by(|it| it.finding.clone()),
            faults: run.all_if_saved()?,
            schedules: run.all_if_saved()?,
            differences: run.all_if_saved::<Difference>()?.into_iter().into_group_map_by(|it| it.finding.clone()),
        })
    }

    pub fn has(&self, id: &str) -> bool {
        self.findings.iter().any(|it| it.finding == id)
    }

    /// For `lab app` and `lab race`, which have other things to say first.
    pub fn with_its_count(&self, last_lines: impl Fn(&[&Finding]) -> Vec<String>) -> Result<Vec<Block>> {
        if self.findings.iter().all(|it| it.accepted) {
            return Ok(Vec::new());
        }
        Ok([Block::line(count(self.run)?)].into_iter().chain(self.list()).chain(self.stories(last_lines)).collect())
    }

    fn is_asked_for(&self, finding: &Finding) -> bool {
        only(self.run).as_ref() == Some(&finding.finding)
    }

    /// A line for each cause of high findings, and for each low finding.
    pub fn list(&self) -> [Block; 2] {
        let causes = causes(&self.findings);
        let more_of = |cause: &Vec<&Finding>| cause[1..].iter().filter(|it| !it.is_low()).count();
        let high = causes.iter().filter(|cause| !cause[0].is_low()).map(|cause| (cause[0], more_of(cause)));
        let low = causes.iter().flatten().copied().filter(|it| it.is_low());
        let row = |(it, more): (&Finding, usize)| {
            let severity = it.severity.map(|severity| severity.to_string()).unwrap_or_default();
            let location = it.location.as_ref().map(ToString::to_string).unwrap_or_default();
            // All findings of a program have its command line for their route.
            let is_of_routes = self.run.meta.kind == RunKind::Api;
            let place =
                if is_of_routes { what(it) } else { it.fault.map(|it| format!("with {it}")).unwrap_or_default() };
            let place = if more > 0 { format!("{place} (and {more} more)").trim_start().to_owned() } else { place };
            vec![severity, it.finding.clone(), location, place, with_short_ids(&it.harm)]
        };
        let header = ["severity", "finding", "location", "where", "harm"];
        let table = Table { keys: 3, ..Table::new(header, high.chain(low.clone().map(|it| (it, 0))).map(row)) };
        let untold = low.clone().find(|it| !self.is_asked_for(it));
        let hint = untold.map(|it| {
            let passes =
                if self.run.lets_pass(it) { "does not set the exit code" } else { "passes with --severity high" };
            format!("A low finding leaves the data right, and {passes}. To see one in full, add --only {}", it.finding)
        });
        [Block::List(table.tidy()), Block::Remarks(None, Vec::from_iter(hint))]
    }

    /// Each cause in full. `last_lines` say how to repeat it.
    pub fn stories(&self, last_lines: impl Fn(&[&Finding]) -> Vec<String>) -> Vec<Block> {
        let story = |cause: Vec<&Finding>| {
            let blocks = self.story(&cause, last_lines(&cause));
            if cause[0].is_low() && !self.is_asked_for(cause[0]) { vec![Block::PageOnly(blocks)] } else { blocks }
        };
        causes(&self.findings).into_iter().flat_map(story).collect()
    }

    /// "lost-write at insert app.orders"
    fn fault(&self, finding: &Finding) -> Option<String> {
        let fault = finding.fault?;
        let of_a_trial = self.faults.iter().find(|it| Some(it.trial) == finding.trial);
        let is_its_own = |it: &&RaceRow| it.finding == finding.finding && it.schedule == finding.schedule;
        let of_a_schedule = || self.schedules.iter().find(is_its_own).map(|it| it.fault.clone());
        let in_full = of_a_trial.map(|it| format!("{fault} at {}; {}", it.target, it.note)).or_else(of_a_schedule);
        Some(in_full.unwrap_or(fault.to_string()).trim_end_matches("; ").to_owned())
    }

    fn story(&self, cause: &[&Finding], last_lines: Vec<String>) -> Vec<Block> {
        let first = cause[0];
        let id = &first.finding;
        let requests = self.requests.get(id).map_or(&[][..], Vec::as_slice);
        let steps = self.steps.get(id).map_or(&[][..], Vec::as_slice);
        let is_its_own = |it: &&Difference| Some(it.trial) == first.trial && it.schedule == first.schedule;
        let differences = self.differences.get(id).into_iter().flatten().filter(is_its_own).cloned().collect_vec();
        let is_a_race = !first.schedule.is_empty();

        let mut headline = mark(first).on(with_short_ids(&format!("{id}: {}", first.harm)));
        headline.details = evidence(first, &differences).iter().map(|line| with_short_ids(line)).collect();
        let fault = self.fault(first).map(|fault| format!("fault: {fault}"));
        let blamed = steps.iter().find(|step| step.role == Role::Blamed).filter(|_| !first.remedy.is_empty());
        let quote = match &first.location {
            Some(location) => Some([location.to_string(), first.source.clone()]),
            None => blamed.map(|step| ["at".to_owned(), shortened(&with_short_ids(&step.command), LONGEST_BODY)]),
        };
        let remedy = (!first.remedy.is_empty()).then(|| format!("remedy: {}", first.remedy));
        vec![
            Block::Anchor(format!("cause-{}", first.cause)),
            Block::Finding(headline),
            Block::Remarks(None, request_lines(requests, is_a_race).into_iter().chain(fault).collect()),
            Block::Steps(folded(steps)),
            Block::Remarks(quote, remedy.into_iter().chain(others(&cause[1..])).chain(last_lines).collect()),
            Block::PageCommands(requests.iter().map(curl::line).dedup().collect()),
            Block::PageTable(differences_table(
                &differences,
                if is_a_race { "one after the other" } else { "with no fault" },
            )),
            Block::PageSteps("Every step, in full".to_owned(), whole(steps)),
        ]
    }
}

fn evidence(finding: &Finding, differences: &[Difference]) -> Vec<String> {
    if finding.schedule.is_empty() || differences.is_empty() || finding.outcome == TrialOutcome::OrderMatters {
        return vec![finding.detail.clone()];
    }
    let sentence = |it: &Difference| {
        let Difference { document, field, actual, expected, .. } = it;
        let collection = if it.collection == RESULTS { "the answer to" } else { short_name(&it.collection) };
        if field.is_empty() {
            it.to_string()
        } else {
            format!("{collection} {document}: {field} is {actual}. One after the other, it is {expected}.")
        }
    };
    let more = differences.len().saturating_sub(MOST_DIFFERENCES) as u64;
    let more = (more > 0).then(|| format!("and {}, in differences.csv", counted(more, "more difference")));
    differences.iter().take(MOST_DIFFERENCES).map(sentence).chain(more).collect()
}

/// Actors that send the same share a line.
fn request_lines(requests: &[FindingRequest], names_actors: bool) -> Vec<String> {
    let line = |it: &FindingRequest| {
        let body =
            shortened(&with_short_ids(&it.body), if it.made.is_empty() { LONGEST_BODY } else { LONGEST_MADE_BODY });
        let test = if it.test.is_empty() { String::new() } else { format!("    from the test \"{}\"", it.test) };
        format!("{} {body}", with_short_ids(&it.request)).trim_end().to_owned() + &test
    };
    let mut lines = Vec::new();
    let by_actor = requests.chunk_by(|a, b| a.actor == b.actor).collect_vec();
    let is_the_same = |a: &FindingRequest, b: &FindingRequest| {
        (&a.request, &a.headers, &a.body, &a.test) == (&b.request, &b.headers, &b.body, &b.test)
    };
    for alike in by_actor.chunk_by(|a, b| a.len() == b.len() && a.iter().zip(*b).all(|(a, b)| is_the_same(a, b))) {
        let names = listed(&alike.iter().map(|own| &own[0].actor).collect_vec());
        let name = if names_actors { &names } else { "request" };
        lines.extend(alike[0].iter().take(MOST_REQUESTS).map(|it| format!("{name}: {}", line(it))));
        lines.extend(alike[0].iter().flat_map(|it| how_it_was_made(it, &requests[0])));
        let more = alike[0].len().saturating_sub(MOST_REQUESTS) as u64;
        lines.extend(
            (more > 0).then(|| format!("{name}: and {}, in finding_requests.csv", counted(more, "more request"))),
        );
    }
    lines
}

/// With the headers in which it differs from the `first` request.
fn how_it_was_made(request: &FindingRequest, first: &FindingRequest) -> Vec<String> {
    if request.made.is_empty() {
        return Vec::new();
    }
    let own =
        request.headers.lines().filter(|line| !line.starts_with("content-") && !first.headers.lines().contains(line));
    let lines = own.map(String::from).chain([format!("lab sent it {}", request.made)]);
    lines.map(|line| format!("  {line}")).collect()
}

fn others(findings: &[&Finding]) -> Vec<String> {
    let line = |it: &&Finding| format!("the same cause in {}: {}", it.finding, what(it));
    let more = findings.iter().skip(MOST_LISTED).map(|it| &it.finding).collect_vec();
    let more = (!more.is_empty()).then(|| format!("and in {}", listed(&more)));
    findings.iter().take(MOST_LISTED).map(line).chain(more).collect()
}
