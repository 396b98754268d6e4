//! Takes each pair of a plan from its first serial runs to its state.

use std::time::Instant;

use itertools::Itertools;

use super::meetings::Meeting;
use super::plan::{Pair, Scene};
use super::seconds::Making;
use super::trials::{Trials, repeats_the_recording};
use super::unraced;
use crate::coverage::{Coverage, State};
use crate::engine::{Progress, Race, Run, RunRecord, Serials, Stop, Wait, World};
use crate::explore::Gathering;
use crate::oracle::clean::has_a_change;
use crate::oracle::have_contact;
use crate::results::{APP_DATABASE, Figure, PairRow, Routes, Twice, Variant, WorkKind};

/// Their first serial runs come together, so that a second has passed before each is repeated.
const PAIRS_AT_ONCE: usize = 8;

enum Begun {
    Serials(Serials),
    NotRaced(State),
    /// The second request is another user's, and none is there.
    NoSecondUser,
}

fn is_symmetric(Scene([first, second]): &Scene) -> bool {
    first.made.request.is_same(&second.made.request)
}

impl<W: World> Trials<'_, W> {
    pub(super) async fn race(&mut self, pairs: Vec<Pair>, record: &mut RunRecord) -> Run<()> {
        let mut progress = Progress::new(self.engine.user, "pair", pairs.len());
        for pairs in &pairs.into_iter().chunks(PAIRS_AT_ONCE) {
            let mut begun = Vec::new();
            for pair in pairs {
                let name = pair.meeting.routes().to_string();
                match self.begin_pair(&pair, record).await {
                    Ok(Begun::Serials(serials)) => {
                        begun.push((pair, serials));
                        continue;
                    }
                    Ok(Begun::NotRaced(state)) => record.coverage.settle(pair.ticket, state),
                    Ok(Begun::NoSecondUser) => leave_out(pair, unraced::NO_SECOND_USER, &mut record.coverage),
                    Err(stop) => {
                        let state = self.state_after(stop, &pair)?;
                        record.coverage.settle(pair.ticket, state);
                    }
                }
                progress.advance(&name);
            }
            for (pair, serials) in begun {
                let state = self.search(&pair, serials, record).await?;
                progress.advance(&pair.meeting.routes().to_string());
                record.coverage.settle(pair.ticket, state);
            }
        }
        Ok(())
    }

    /// Makes its first serial runs, unless they show that it is not to be raced.
    async fn begin_pair(&mut self, pair: &Pair, record: &mut RunRecord) -> Run<Begun> {
        if let Some(gap) = self.scenes[pair.scenes.start].0.iter().find_map(|call| self.gap(call.control)) {
            return Ok(Begun::NotRaced(State::Gap(gap)));
        }
        let mut state = None;
        for scene in pair.scenes.clone() {
            let sent = &self.scenes[scene].0[1].made;
            let serials = Serials::begin(&mut self.engine, scene, self.choice.answers(), Wait::AsLearnt).await?;
            if sent.making.sent_before().is_none() {
                repeats_the_recording(serials.alone(0), &pair.meeting.first)?;
            }
            if serials.alone(1).first_end().has_succeeded() {
                return self.add_orders(pair, serials, record).await;
            }
            match unraced::if_refused(&pair.meeting, sent, serials.alone(1)) {
                // What has refused it may be the user, unless that is the first one's.
                Some(needless @ State::Needless(_)) if sent.making != Making::ByAnotherUser => {
                    return Ok(Begun::NotRaced(needless));
                }
                refused => state = refused.or(state),
            }
        }
        Ok(state.map_or(Begun::NoSecondUser, Begun::NotRaced))
    }

    async fn add_orders(&mut self, pair: &Pair, mut serials: Serials, record: &mut RunRecord) -> Run<Begun> {
        let Scene([first, second]) = &self.scenes[serials.scene];
        serials.add_orders(&mut self.engine, &[]).await?;
        if pair.meeting.is_with_itself() && second.made.making == Making::Recorded {
            let twice = self.twice(first.control, &serials);
            let facts = record.routes.entry(first.sample.route.clone()).or_default();
            facts.twice = facts.twice.max(twice);
        }
        Ok(if !has_a_change(&serials.all) {
            Begun::NotRaced(State::Needless("neither request changes the data, in either order".to_owned()))
        } else if !serials.has_effects() && !have_contact(&serials.all) {
            Begun::NotRaced(unraced::if_apart(&pair.meeting, &second.made, serials.alone(1)))
        } else {
            Begun::Serials(serials)
        })
    }

    /// `serials` are those of the sample of `scene` against itself.
    fn twice(&self, scene: usize, serials: &Serials) -> Option<Twice> {
        let both = &serials.all.iter().find(|serial| serial.order == [0, 1])?.first;
        let once = self.clean(scene).filter(|clean| clean.standard.compares_data())?;
        if self.scenes[scene].0[0].sample.status >= 400 {
            None
        } else if !both.ends[&1].has_succeeded() {
            Some(Twice::Refused)
        } else if once.reference.differences(&both.left).is_empty() {
            Some(Twice::NoChange)
        } else {
            Some(Twice::Repeats)
        }
    }

    async fn search(&mut self, pair: &Pair, serials: Serials, record: &mut RunRecord) -> Run<State> {
        let routes = pair.meeting.routes();
        let began = Instant::now();
        let trial = self.next_number();
        let (log, mut summary) = record.log.begin_trial(trial, 1, Variant::default());
        let scene = &self.scenes[serials.scene];
        let [first, second] = scene.0.each_ref().map(|call| call.made.request.line());
        log.writer.add(&PairRow { trial, routes: routes.clone(), first, second });
        let is_symmetric = is_symmetric(scene);
        let race = Race {
            options: &self.choice.search,
            database: APP_DATABASE,
            routes: &routes,
            gathering: if is_symmetric { Gathering::Always } else { Gathering::AsLearnt },
            is_symmetric,
            shows_progress: false,
            findings: &mut record.findings,
            log: &log,
            summary: &mut summary,
        };
        let searched = race.search(&mut self.engine, serials).await;
        summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        if matches!(searched, Ok((State::Tried, _))) {
            record.log.end_trial(&log, summary, Ok(()))?;
        } else {
            record.log.end_trial_with_gap(&log, summary)?;
        }
        match searched {
            Ok((state, limits)) => {
                record.coverage.add_limits(limits);
                Ok(state)
            }
            Err(stop) => self.state_after(stop, pair),
        }
    }

    pub(super) fn state_after(&mut self, stop: Stop, pair: &Pair) -> Run<State> {
        if let Stop::Refused { actor, .. } = stop {
            return self.give_up_on(self.scenes[pair.scenes.start].0[actor].control, stop).map(State::Gap);
        }
        let mut gap = stop.confined().into_gap(&pair.meeting.routes())?;
        let Meeting { first, second, .. } = &pair.meeting;
        if second.place.is_some() && !pair.meeting.is_with_itself() {
            gap.reason = format!("with {} re-aimed, in the test of {}: {}", second.route, first.route, gap.reason);
        }
        Ok(State::Gap(gap))
    }
}

/// For a pair whose second request cannot be had. `reason` completes "3 requests …".
pub(super) fn leave_out(pair: Pair, reason: &str, coverage: &mut Coverage) {
    coverage.withdraw(pair.ticket);
    coverage.add(Routes::one(&pair.meeting.second.route), WorkKind::Request, 1, State::LeftOut(reason.to_owned()));
}
