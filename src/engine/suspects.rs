//! Makes sure that the outcome of each fault is its own trial's.
//!
//! A service lives on from one trial to the next. A fault may damage what it remembers, or make it write seconds later.
//! Waiting for that in every trial would be slow. So the trials run quickly, the service is then checked and watched
//! once, and only if that shows something are the trials that may be to blame run again, each by itself.

use std::ops::Range;
use std::time::Instant;

use itertools::Itertools;

use super::chance::{Experiment, rule_out_chance};
use super::story::Story;
use super::{Attempt, Batch, Run, Start, TrialEngine, Tried, Wait, World};
use crate::oracle::FaultOracle;
use crate::results::TrialOutcome;
use crate::trace::Trace;

/// If a value is one of two by chance, the odds are one in a million that so many runs all have the same.
const RUNS_FOR_CHANCE: usize = 20;

impl Batch {
    /// One more call with no fault. If that goes otherwise than before, a fresh service shows whether it varies by itself.
    pub(super) async fn check(&mut self, engine: &mut TrialEngine<'_, impl World>, case: usize) -> Run<()> {
        let clean = &mut self.cases[case].clean;
        if !engine.world.lives_on() {
            return clean.repeat(engine).await;
        }
        let used = clean.run(engine, Start::AsLeft).await?;
        if clean.oracle().is_like_a_clean_run(&used) {
            return Ok(());
        }
        for _ in 0..RUNS_FOR_CHANCE {
            clean.repeat(engine).await?;
            if !clean.oracle().may_be_chance(&used) {
                break;
            }
        }
        let blamed = std::mem::take(&mut self.since_its_start);
        if !clean.oracle().is_like_a_clean_run(&used) {
            self.suspects.extend(blamed.into_iter().map(|number| (number, Some(case))));
        }
        Ok(())
    }

    pub(super) async fn check_the_service(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempts: &[Attempt],
    ) -> Run<()> {
        let late = engine.world.waits().late;
        let tried = attempts.iter().filter_map(|it| self.tried.get(&it.number));
        let found = tried.filter(|it| !it.judgement.has_held() && it.judgement.outcome != TrialOutcome::Hung);
        let found =
            found.unique_by(|it| it.kind()).map(|it| (it.attempt.clone(), it.kind(), it.time.clone())).collect_vec();
        for (attempt, kind, time) in found {
            self.try_once(engine, &attempt, Start::AsLeft, Wait::AsLearnt).await?;
            if self.tried.get(&attempt.number).is_some_and(|again| again.kind() != kind) {
                self.suspects.entry(attempt.number).or_default();
                self.suspect_late_work(time.start - late..time.end);
            }
        }
        for case in attempts.iter().map(|it| it.case).unique() {
            if self.cases[case].gap.is_none() {
                let result = self.check(engine, case).await;
                self.confine(case, result)?;
            }
        }
        if let Some(last) = self.tried.values().filter(|it| it.has_reached_the_program).map(|it| it.time.end).max() {
            engine.world.watch_until(last + late).await;
            if engine.world.take_late_work() {
                self.suspect_late_work(last - 2 * late..Instant::now());
            }
        }
        Ok(())
    }

    /// A late write may be that of any trial which ended in `time`, and may be behind any finding.
    pub(super) fn suspect_late_work(&mut self, time: Range<Instant>) {
        let may_be_to_blame = |it: &Tried| it.has_reached_the_program && (time.start..=time.end).contains(&it.time.end);
        for (number, _) in self.tried.iter().filter(|(_, it)| may_be_to_blame(it) || !it.judgement.has_held()) {
            self.suspects.entry(*number).or_default();
        }
    }

    pub(super) async fn try_the_suspects(&mut self, engine: &mut TrialEngine<'_, impl World>) -> Run<()> {
        let suspects = std::mem::take(&mut self.suspects);
        // Until it has run again, a suspect shows nothing.
        let take_back = |(number, damaged)| Some((self.tried.remove(&number)?.attempt, damaged));
        let suspects = suspects.into_iter().filter_map(take_back).collect_vec();
        if !suspects.is_empty() {
            let count = crate::text::counted(suspects.len() as u64, "trial");
            let news =
                format!("one trial has left its mark on another; running {count} again, each on a fresh service");
            engine.user.say(news);
        }
        for (attempt, damaged) in suspects {
            self.try_once(engine, &attempt, Start::Fresh, Wait::ForLateWrites).await?;
            if let Some(case) = damaged.filter(|case| self.cases[*case].gap.is_none()) {
                let result = self.try_the_next_call(engine, &attempt, case).await;
                self.confine(case, result)?;
            }
        }
        self.suspects.clear();
        Ok(())
    }

    /// A trial that has held is to blame all the same if the call of `case` after it goes wrong.
    async fn try_the_next_call(
        &mut self,
        engine: &mut TrialEngine<'_, impl World>,
        attempt: &Attempt,
        case: usize,
    ) -> Run<()> {
        if !self.tried.get(&attempt.number).is_some_and(|tried| tried.judgement.has_held()) {
            return Ok(());
        }
        let next = self.cases[case].clean.run(engine, Start::AsLeft).await?;
        let mut repeats = Repeats { batch: self, engine, attempt, wait: Wait::AsLearnt, next_call: Some(case) };
        let next = rule_out_chance(&mut repeats, next).await?;
        if let Some(judgement) = self.cases[case].clean.oracle().judge_next_call(&next)
            && let Some(tried) = self.tried.get_mut(&attempt.number)
        {
            tried.story = Some(Story::new(attempt.number, &judgement, &next, engine.world.names()));
            tried.judgement = judgement;
        }
        Ok(())
    }
}

/// One trial, and the clean run that it is held against.
pub(super) struct Repeats<'r, 'e, W> {
    pub batch: &'r mut Batch,
    pub engine: &'r mut TrialEngine<'e, W>,
    pub attempt: &'r Attempt,
    pub wait: Wait,
    /// It is not the trial that is judged, but a call of this case after it.
    pub next_call: Option<usize>,
}

impl<W> Repeats<'_, '_, W> {
    fn case(&self) -> usize {
        self.next_call.unwrap_or(self.attempt.case)
    }
}

impl<W: World> Experiment for Repeats<'_, '_, W> {
    type Result = Trace;

    fn clean_runs(&self) -> usize {
        self.batch.cases[self.case()].clean.reference.counts.len()
    }

    async fn repeat_clean(&mut self) -> Run<()> {
        match self.next_call {
            Some(case) => self.batch.cases[case].clean.repeat(self.engine).await,
            None => self.batch.check(self.engine, self.attempt.case).await,
        }
    }

    async fn repeat(&mut self, start: Start) -> Run<Trace> {
        let Some(case) = self.next_call else {
            return self.batch.run_trial(self.engine, self.attempt, start, self.wait).await;
        };
        self.batch.run_trial(self.engine, self.attempt, Start::Fresh, self.wait).await?;
        self.batch.cases[case].clean.run(self.engine, Start::AsLeft).await
    }

    fn may_be_chance(&self, trace: &Trace) -> bool {
        let strikes = if self.next_call.is_some() { Vec::new() } else { self.attempt.plan().strikes };
        FaultOracle { strikes: &strikes, ..self.batch.cases[self.case()].clean.oracle() }.may_be_chance(trace)
    }
}
