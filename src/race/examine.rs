//! Takes a race from its serial runs, through its schedules, to its saved findings.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::actor::Ending;
use super::judge::{self, Judgement};
use super::schedule::{self, MORE_ROUNDS, Order, Played, Then};
use super::search::{Covered, Search};
use super::serial::{Serials, named};
use super::{RaceOptions, Rules, Subject, Switches};
use crate::data::{Snapshot, describe_varying};
use crate::notice::User;
use crate::problem::Result;
use crate::results::{
    Difference, Figure, RaceOutcome, RaceRow, RaceStep, SERIALIZABLE, StepKind, Summary, VARYING_FIELDS,
};
use crate::text::{counted, listed};
use crate::trial::TrialLog;

const DEFAULT_MOST: u32 = 2000;
/// A search that is cut short holds only if it has come this far.
const ENOUGH: Covered = Covered::Switches(2);
const UNFINISHED: &str = "held in the schedules that ran, but the search did not finish";
const MOST_DIFFERENCES: usize = 100;
const MOST_SAVED_STEPS: usize = 300;

/// "1,2,2,1"
pub fn written(schedule: &[usize]) -> String {
    schedule.iter().map(|actor| actor + 1).join(",")
}

struct Examiner<'r, S> {
    subject: &'r mut S,
    rules: &'r Rules,
    log: &'r TrialLog,
    serials: Serials,
    /// Further serial runs have shown that these do not vary by themselves.
    confirmed: HashSet<Suspect>,
    /// The kinds of finding whose steps have been saved.
    saved: HashSet<(RaceOutcome, Vec<String>)>,
}

/// Fields that differ, by collection, and which of the actors had failed.
type Suspect = (BTreeSet<(String, String)>, Vec<bool>);

struct Tried {
    played: Played,
    data: Snapshot,
    outcome: RaceOutcome,
    detail: String,
    differences: Vec<Difference>,
    /// The checks that it violated.
    violated: Vec<String>,
}

pub async fn examine<'a>(
    subject: &mut impl Subject<'a>,
    rules: &Rules,
    options: &RaceOptions,
    log: &TrialLog,
    summary: &mut Summary,
    user: &User,
) -> Result<()> {
    let serials =
        Serials::learn(subject, rules, |share| user.notices.progress("the actors, one after another", share)).await?;
    user.notices.progress_ended();
    let mut examiner = Examiner { subject, rules, log, serials, confirmed: HashSet::new(), saved: HashSet::new() };
    let searched = match &options.schedule {
        Some(first) => {
            let tried = examiner.try_surely(Order { first, then: Then::ByNumber, timeout: rules.timeout }).await?;
            summary[Figure::Schedules] = Some(1.0);
            examiner.save(tried)
        }
        None => examiner.search(options, summary, user).await,
    };
    let fields = examiner.serials.all.iter().flat_map(|serial| serial.expected.varying_fields()).collect();
    searched
        .and(describe_varying(fields, &rules.database).map_or(Ok(()), |names| log.observe(VARYING_FIELDS, names, None)))
}

impl<'a, S: Subject<'a>> Examiner<'_, S> {
    async fn search(&mut self, options: &RaceOptions, summary: &mut Summary, user: &User) -> Result<()> {
        let bound = if let Switches::AtMost(most) = options.switches.unwrap_or(self.rules.default_switches) {
            Some(most)
        } else {
            None
        };
        let (mut search, most) = (Search::new(bound), options.max_schedules.unwrap_or(DEFAULT_MOST));
        let (mut count, mut has_found, mut has_diverged) = (0, false, false);
        let (mut loops, mut followed) = (IndexMap::new(), 0);
        self.log.set_caveat(Some(UNFINISHED));
        while count < most && !has_found {
            // The search makes an actor in a loop wait, so each loop is followed further at the end.
            let (first, then) = match (search.next(), loops.get_index(followed)) {
                (Some(first), _) => (first, Then::FewestSwitches),
                (None, Some((_, first))) => (Vec::clone(first), Then::MoreRounds),
                (None, None) => break,
            };
            followed += usize::from(then == Then::MoreRounds);
            let mut tried = self.try_surely(Order { first: &first, then, timeout: self.rules.timeout }).await?;
            for (each, first) in tried.played.loops().filter(|_| then != Then::MoreRounds) {
                loops.entry(each).or_insert(first);
            }
            let repeats = tried.outcome != RaceOutcome::Hung
                && (then == Then::MoreRounds || search.record(&tried.played.start, &tried.played.effects));
            if !repeats && matches!(tried.outcome, RaceOutcome::Serial | RaceOutcome::GaveUp) {
                (tried.outcome, tried.detail) =
                    (RaceOutcome::Diverged, "a step did not lead to the same command as before".to_owned());
            }
            let (outcome, switches) = (tried.outcome, tried.played.switches);
            self.save(tried)?;
            count += 1;
            summary[Figure::Schedules] = Some(count.into());
            has_diverged |= outcome == RaceOutcome::Diverged || !repeats;
            // What a hang leaves behind would spoil the next schedule.
            has_found = outcome == RaceOutcome::Hung
                || outcome == RaceOutcome::Race && !options.keep_going && !self.log.awaits_a_violation();
            let progress = format!("{}; switches in the latest: {switches}", counted(count.into(), "schedule"));
            user.notices.progress(&progress, f64::from(count) / f64::from(most));
        }
        if !loops.is_empty() && !has_found {
            let further = match followed == loops.len() {
                true => format!("each loop also ran once for up to {MORE_ROUNDS} more rounds"),
                false => "not every loop was run further".to_owned(),
            };
            self.log.observe("loops", format!("a retrying actor waited for another; {further}"), None)?;
        }
        let covered = if has_diverged { Covered::Nothing } else { search.covered() };
        summary[Figure::SwitchesCovered] = match covered {
            Covered::Nothing => None,
            Covered::Switches(switches) => Some(switches.into()),
            Covered::All => Some(f64::INFINITY),
        };
        let is_whole = bound.is_some_and(|bound| covered >= Covered::Switches(bound));
        if is_whole || covered == Covered::All || covered >= ENOUGH && !has_found {
            self.log.set_caveat(None);
        } else if !has_found && !has_diverged {
            let count = counted(count.into(), "schedule");
            self.log.doubt(format!(
                "the search ended after {count}, before it had tried all with up to two switches; raise --max-schedules"
            ));
        }
        Ok(())
    }

    /// A race counts only if its schedule gives one again.
    async fn try_surely(&mut self, order: Order<'_>) -> Result<Tried> {
        let before = self.log.checks_so_far();
        let first = self.try_once(order, false).await?;
        if first.outcome != RaceOutcome::Race {
            return Ok(first);
        }
        let fields =
            first.differences.iter().map(|it| (it.collection.clone(), it.field.clone())).collect::<BTreeSet<_>>();
        let endings = first.played.endings().unwrap_or_default();
        if !fields.is_empty() && self.confirmed.insert((fields, endings.iter().map(|it| it.has_failed).collect())) {
            let could_fit =
                |order: &[usize]| endings.iter().enumerate().all(|(actor, it)| it.has_failed || order.contains(&actor));
            self.serials.repeat_all(self.subject, self.rules, could_fit).await?;
        }
        self.log.go_back_to(before.clone());
        let schedule = first.played.schedule();
        let again = self.try_once(Order { first: &schedule, ..order }, true).await?;
        let was_chance =
            first.violated.is_empty() && !matches!(self.judge(&first.data, &endings), Some(Judgement::Race(..)));
        if matches!(again.outcome, RaceOutcome::Race | RaceOutcome::Hung) || was_chance {
            return Ok(again);
        }
        self.log.go_back_to(before);
        let detail = format!("it did not end like this a second time: {}", first.detail);
        Ok(Tried { outcome: RaceOutcome::Diverged, detail, violated: Vec::new(), ..first })
    }

    fn judge(&self, data: &Snapshot, endings: &[Ending]) -> Option<Judgement> {
        self.rules.compares_results.then(|| judge::judge(&self.serials.all, &self.rules.names, data, endings))
    }

    async fn try_once(&mut self, order: Order<'_>, patiently: bool) -> Result<Tried> {
        let names = &self.rules.names;
        self.subject.reset().await?;
        self.log.take_violated();
        let mut actors = (0..names.len()).map(|actor| self.subject.start(actor)).collect::<Result<Vec<_>>>()?;
        let played = schedule::play(&mut actors, order).await?;
        drop(actors);
        let Some(endings) = played.endings() else {
            let detail = judge::who_waits(&played, names);
            let (data, differences, violated) = Default::default();
            return Ok(Tried { played, data, outcome: RaceOutcome::Hung, detail, differences, violated });
        };
        let data = self.subject.observe(patiently).await?;
        self.subject.verify(&endings).await?;
        let (judgement, violated) = (self.judge(&data, &endings), self.log.take_violated());
        let failures =
            endings.iter().zip(names).filter(|(it, _)| it.has_failed).map(|(it, name)| format!("{name} {}", it.text));
        let (mut outcome, mut detail, differences) = match judgement {
            None => {
                (RaceOutcome::Serial, "the invariants held, and the result was not compared".to_owned(), Vec::new())
            }
            Some(Judgement::Serial(order)) => (RaceOutcome::Serial, named(&order, names), Vec::new()),
            Some(Judgement::GaveUp) => (RaceOutcome::GaveUp, listed(&failures.collect_vec()), Vec::new()),
            Some(Judgement::Race(order, mut differences)) => {
                let prefix = format!("{}.", self.rules.database);
                differences
                    .iter_mut()
                    .for_each(|it| it.collection = it.collection.trim_start_matches(&prefix).to_owned());
                let nearest = if order.is_empty() { "the data at the start".to_owned() } else { named(&order, names) };
                (
                    RaceOutcome::Race,
                    format!("against {nearest}: {}", differences.iter().take(3).join("; ")),
                    differences,
                )
            }
        };
        if !violated.is_empty() {
            let race = (outcome == RaceOutcome::Race).then_some(detail);
            let broken = violated.iter().map(|name| format!("`{name}` failed"));
            (outcome, detail) = (RaceOutcome::Race, race.into_iter().chain(broken).join("; "));
        }
        if let Some(step) = played.diverged_at.filter(|_| outcome != RaceOutcome::Race) {
            (outcome, detail) = (
                RaceOutcome::Diverged,
                format!("{} had no command to send at step {step}", names[order.first[step - 1]]),
            );
        }
        Ok(Tried { played, data, outcome, detail, differences, violated })
    }

    fn save(&mut self, Tried { played, outcome, detail, differences, violated, .. }: Tried) -> Result<()> {
        let (log, trial, schedule) = (self.log, self.log.trial, written(&played.schedule()));
        match outcome {
            RaceOutcome::Hung => log.check("the actors end", false, "no deadlock".to_owned(), detail.clone(), None)?,
            RaceOutcome::Diverged if self.saved.iter().any(|(saved, _)| *saved == outcome) => {}
            RaceOutcome::Diverged => {
                log.doubt("the actors did not repeat their steps, so some schedules could not be followed")
            }
            _ if self.rules.compares_results => {
                let actual = if differences.is_empty() { outcome.to_string() } else { detail.clone() };
                log.check(
                    SERIALIZABLE,
                    differences.is_empty(),
                    "the result of some order, one after another".to_owned(),
                    actual,
                    None,
                )?;
            }
            _ => {}
        }
        let is_first_race = self.saved.iter().all(|(saved, _)| *saved != RaceOutcome::Race);
        if self.saved.insert((outcome, violated)) {
            self.steps(&played, &schedule).for_each(|step| log.writer.add(&step));
            let differences = differences
                .into_iter()
                .take(MOST_DIFFERENCES)
                .filter(|_| is_first_race && outcome == RaceOutcome::Race);
            differences.for_each(|it| log.writer.add(&Difference { trial, ..it }));
        }
        log.writer.add(&RaceRow { trial, schedule, switches: played.switches, outcome, detail });
        log.writer.flush()
    }

    /// With a row for each actor's end.
    fn steps(&self, played: &Played, schedule: &str) -> impl Iterator<Item = RaceStep> {
        let row = |actor: usize| RaceStep {
            trial: self.log.trial,
            schedule: schedule.to_owned(),
            step: None,
            actor: self.rules.names[actor].clone(),
            kind: StepKind::End,
            collection: String::new(),
            in_transaction: false,
            command: String::new(),
            result: String::new(),
        };
        let steps = played.steps.iter().zip(1..).take(MOST_SAVED_STEPS).map(move |(step, number)| {
            let request = &step.request;
            let result = match (&step.reply, step.waited_for) {
                (None, _) => "waits".to_owned(),
                (Some(reply), None) => reply.text.clone(),
                (Some(reply), Some(other)) => {
                    format!("waits until step {other}; {}", reply.text).trim_end_matches("; ").to_owned()
                }
            };
            let (collection, command) = (request.collection.clone(), request.text.clone());
            RaceStep {
                step: Some(number),
                kind: request.kind,
                collection,
                in_transaction: request.is_in_transaction,
                command,
                result,
                ..row(step.actor)
            }
        });
        let ends = played.statuses.iter().enumerate().map(move |(actor, status)| match status {
            Some(super::actor::Status::Ended(ending)) => RaceStep { result: ending.text.clone(), ..row(actor) },
            _ => RaceStep { result: "does not end".to_owned(), ..row(actor) },
        });
        steps.chain(ends)
    }
}
