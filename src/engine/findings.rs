//! Gives each finding its id, and says what it means for the run.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::story::Story;
use crate::notice::User;
use crate::oracle::Judgement;
use crate::problem::{Problem, Result};
use crate::results::{
    self, APP_DATABASE, AppFault, Finding, Routes, RunKind, RunWriter, Severity, TrialOutcome, Verdict,
};

/// What counts as a finding, and which findings count.
#[derive(Clone, Default)]
pub struct Policy {
    pub fail_on: Vec<TrialOutcome>,
    pub accepted: Vec<Accepted>,
    /// `--accept`
    pub accepts_all: bool,
    /// `--severity high`
    pub lets_low_pass: bool,
    pub only: Option<Only>,
    /// All that `rollback` shows is one finding, whatever the route.
    pub joins_rollbacks: bool,
    /// The databases whose names come from a test or from chance, and so are no part of an id.
    pub passing_databases: BTreeSet<String>,
}

/// `--only`
#[derive(Clone)]
pub struct Only {
    pub id: String,
    /// As `lab.toml` or a saved run has them. If neither has the id, any route may give it.
    pub routes: Option<Routes>,
}

/// A finding or a gap that the user knows of.
#[derive(Clone)]
pub struct Accepted {
    pub id: String,
    pub what: Option<String>,
    /// The command that found it, unless that is `api`.
    pub command: Option<RunKind>,
}

#[derive(Default)]
pub struct Findings {
    pub policy: Policy,
    /// Is told of each new finding as it comes, in a run that is long.
    pub listener: Option<User>,
    announced: HashSet<String>,
    /// By id.
    all: IndexMap<String, Found>,
}

struct Found {
    finding: Finding,
    story: Story,
    /// Of equals, the first in the plan is the simplest. Which has run first is left to chance.
    rank: usize,
    collections: BTreeSet<String>,
}

/// What one trial adds. Without a finding, its id is empty.
pub struct Sighting {
    pub id: String,
    pub verdict: Verdict,
    pub culprit: String,
    /// It is the one that the finding is told by, so far.
    pub speaks: bool,
}

impl Accepted {
    /// Whether it is the business of a run of `command`, on `program` or else on a service's routes.
    pub(super) fn is_of(&self, command: RunKind, program: Option<&Routes>) -> bool {
        let is_a_route = |what: &String| {
            Routes::parse(what).is_whole_service() || what.split(' ').nth(1).is_some_and(|path| path.starts_with('/'))
        };
        match command {
            RunKind::Api => self.command.map_or(self.what.as_ref().is_none_or(is_a_route), |own| own == command),
            _ => self.command.is_none_or(|own| own == command) && self.what == program.map(Routes::to_string),
        }
    }
}

impl Only {
    /// For when it is known to be of other routes than those of `subject`.
    pub fn is_elsewhere(&self, subject: &str) -> Problem {
        Problem::mistake(format!("{} is no finding of {subject}", self.id)).help("the ids are in a run's findings.csv")
    }
}

impl Policy {
    pub fn accepts(&self, id: &str) -> bool {
        self.accepts_all || self.accepted.iter().any(|accepted| accepted.id == id)
    }

    /// Whether a finding sets the exit code.
    fn counts(&self, id: &str, severity: Option<Severity>) -> bool {
        let passes = self.lets_low_pass && severity == Some(Severity::Low);
        !passes && !self.accepts(id)
    }

    /// False for the id of an outcome that is a finding only under a `--fail-on` which this run lacks.
    pub(super) fn can_give(&self, id: &str) -> bool {
        let outcome = id.rsplit_once('-').and_then(|(outcome, _)| outcome.parse::<TrialOutcome>().ok());
        outcome.is_none_or(|it| {
            ![TrialOutcome::GaveUp, TrialOutcome::OrderMatters].contains(&it) || self.fail_on.contains(&it)
        })
    }

    /// `None` if the trial shows no finding.
    pub fn id(&self, routes: &Routes, fault: Option<AppFault>, judgement: &Judgement) -> Option<String> {
        match judgement.outcome.verdict(&self.fail_on) {
            Verdict::Held => None,
            _ if self.is_joined(fault, judgement) => {
                Some(results::id(TrialOutcome::Lost, &Routes::whole_service(), []))
            }
            _ => {
                let collections = judgement.collections().into_iter().map(|name| self.lasting_name(name));
                let collections: BTreeSet<String> = collections.collect();
                Some(results::id(judgement.outcome, routes, collections.iter().map(String::as_str)))
            }
        }
    }

    fn lasting_name(&self, namespace: &str) -> String {
        match namespace.split_once('.') {
            Some((database, name)) if self.passing_databases.contains(database) => format!("{APP_DATABASE}.{name}"),
            _ => namespace.to_owned(),
        }
    }

    fn is_joined(&self, fault: Option<AppFault>, judgement: &Judgement) -> bool {
        self.joins_rollbacks && fault == Some(AppFault::Rollback) && !judgement.differences.is_empty()
    }

    /// With `--only`, a trial that shows another finding is left out.
    pub fn wants(&self, routes: &Routes, fault: Option<AppFault>, judgement: &Judgement) -> bool {
        self.only.as_ref().zip(self.id(routes, fault, judgement)).is_none_or(|(only, id)| only.id == id)
    }

    /// Refuses an id for `--only` that is known to be of another program.
    pub fn require_only_of(&self, program: &Routes) -> Result<()> {
        let is_another = |only: &&Only| only.routes.as_ref().is_some_and(|it| it.to_string() != program.to_string());
        self.only.as_ref().filter(is_another).map_or(Ok(()), |only| Err(only.is_elsewhere(&program.to_string())))
    }
}

impl Findings {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    pub fn has(&self, id: &str) -> bool {
        self.all.contains_key(id)
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.all.values().map(|found| &found.finding)
    }

    pub fn verdict(&self) -> Verdict {
        let counted = self.findings().filter(|it| self.policy.counts(&it.finding, it.severity));
        counted.map(Finding::verdict).max().unwrap_or(Verdict::Held)
    }

    /// Whether there is one that is accepted, or that `--severity` lets pass.
    pub fn has_let_one_pass(&self) -> bool {
        self.findings().any(|it| !self.policy.counts(&it.finding, it.severity))
    }

    /// Whether the trial would tell its finding better than any so far, wherever its commands come from.
    pub(super) fn would_speak(
        &self,
        (routes, rank): (&Routes, usize),
        fault: Option<AppFault>,
        judgement: &Judgement,
    ) -> bool {
        let Some(id) = self.policy.id(routes, fault, judgement) else { return false };
        let weight = (Some(judgement.severity), judgement.remedy.is_some(), Reverse(rank));
        let is_better = |it: &Found| weight > (it.finding.severity, !it.finding.remedy.is_empty(), Reverse(it.rank));
        self.policy.wants(routes, fault, judgement) && self.all.get(&id).is_none_or(is_better)
    }

    /// For each finding, the collections that it is about.
    pub fn collections(&self) -> impl Iterator<Item = &BTreeSet<String>> {
        self.all.values().map(|found| &found.collections)
    }

    /// Whether a trial that could not be judged, or that ended a search, may stand in the place of a finding there.
    pub(super) fn may_hide_one(&self, routes: &Routes) -> bool {
        let is_unclear = |it: &&Finding| it.verdict() == Verdict::Inconclusive || it.outcome == TrialOutcome::Hung;
        self.findings().filter(is_unclear).any(|it| it.routes == *routes || routes.is_whole_service())
    }

    /// Tells the listener of a finding that is new.
    pub fn announce(&mut self, routes: &Routes, fault: Option<AppFault>, judgement: &Judgement, story: Option<&Story>) {
        if let Some(listener) = &self.listener
            && let Some(id) = self.policy.id(routes, fault, judgement)
            && self.policy.wants(routes, fault, judgement)
            && !self.policy.accepts(&id)
            && self.announced.insert(id.clone())
        {
            let source = story.and_then(|story| story.source.as_ref());
            let place = source.map(|source| format!(", {}", source.location)).unwrap_or_default();
            listener.say(format!("found {id} ({}): {}{place}", judgement.severity, routes.in_words()));
        }
    }

    /// A trial that [`Self::would_speak`] must have its `story`.
    pub(super) fn add(
        &mut self,
        (routes, rank): (&Routes, usize),
        fault: Option<AppFault>,
        judgement: &Judgement,
        story: Option<Story>,
    ) -> Sighting {
        let Some(id) = self.policy.id(routes, fault, judgement) else {
            return Sighting { id: String::new(), verdict: Verdict::Held, culprit: String::new(), speaks: false };
        };
        self.announce(routes, fault, judgement, story.as_ref());
        let is_joined = self.policy.is_joined(fault, judgement);
        let source = story.as_ref().and_then(|story| story.source.clone());
        let location = source.as_ref().map(|source| &source.location);
        let culprit = if is_joined { AppFault::Rollback.to_string() } else { judgement.culprit(location) };
        let trials = 1 + self.all.get(&id).map_or(0, |known| known.finding.trials);
        let found = story.map(|story| Found {
            finding: Finding {
                finding: id.clone(),
                cause: 0,
                outcome: if is_joined { TrialOutcome::Lost } else { judgement.outcome },
                routes: if is_joined { Routes::whole_service() } else { routes.clone() },
                fault,
                trials,
                detail: judgement.detail.clone(),
                remedy: judgement.remedy.as_ref().map(|it| results::remedy(it.cause, &it.evidence)).unwrap_or_default(),
                accepted: self.policy.accepts(&id),
                severity: Some(judgement.severity),
                location: location.cloned(),
                test: story.test(),
                harm: story.harm.clone(),
                source: source.as_ref().map(|source| source.text.clone()).unwrap_or_default(),
                culprit: culprit.clone(),
                trial: Some(story.trial),
                schedule: story.schedule.clone(),
            },
            collections: judgement.collections().into_iter().map(String::from).collect(),
            story,
            rank,
        });
        let weight = |it: &Found| (it.finding.weight(), Reverse(it.rank));
        let speaker = found.filter(|new| self.all.get(&id).is_none_or(|known| weight(new) > weight(known)));
        let speaks = speaker.is_some();
        self.all.extend(speaker.map(|found| (id.clone(), found)));
        self.all[&id].finding.trials = trials;
        let counts = self.policy.counts(&id, Some(judgement.severity));
        let verdict = if counts { judgement.outcome.verdict(&self.policy.fail_on) } else { Verdict::Held };
        Sighting { id, verdict, culprit, speaks }
    }

    pub(super) fn save(&self, writer: &RunWriter) {
        for finding in results::by_cause(self.findings().cloned().collect()) {
            self.all[&finding.finding].story.save(&finding.finding, writer);
            writer.add(&finding);
        }
    }
}
