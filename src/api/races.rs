//! Takes each pair of a plan from its first serial runs to its state.

use std::time::Instant;

use super::meetings::Meeting;
use super::order::Tier;
use super::plan::Scene;
use super::seconds::Making;
use super::trials::{Shared, Trials, repeats_the_recording};
use super::unraced;
use super::work::Pair;
use crate::coverage::{Coverage, State};
use crate::engine::{Race, Run, SerialRepeats, Serials, Stop, World};
use crate::explore::Gathering;
use crate::oracle::clean::has_a_change;
use crate::oracle::conflicts::{cannot_race_alone, cannot_race_in_order};
use crate::oracle::have_contact;
use crate::results::{APP_DATABASE, Figure, PairRow, Routes, Twice, Variant, WorkKind};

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
    /// Takes pairs from the queue, until none is left up to the `last` tier.
    pub(super) async fn race(&mut self, last: Tier) -> Run<()> {
        let Shared { queue, so_far, .. } = self.shared;
        while let Some(pairs) = queue.take_pairs(last) {
            let mut begun = Vec::new();
            for pair in self.find_edges(pairs).await? {
                match self.begin_pair(&pair).await {
                    Ok(Begun::Serials(serials)) => begun.push((pair, serials)),
                    Ok(Begun::NotRaced(state)) => self.end_pair(pair, state),
                    Ok(Begun::NoSecondUser) => {
                        so_far.advance(pair.cost, &pair.meeting.routes().in_words());
                        leave_out(pair, unraced::NO_SECOND_USER, &mut so_far.record.borrow_mut().coverage);
                    }
                    Err(stop) => {
                        let state = self.state_after(stop, &pair)?;
                        self.end_pair(pair, state);
                    }
                }
            }
            for (pair, serials) in begun {
                let state = self.search(&pair, serials).await?;
                self.end_pair(pair, state);
            }
        }
        Ok(())
    }

    pub(super) fn end_pair(&self, pair: Pair, state: State) {
        self.shared.so_far.advance(pair.cost, &pair.meeting.routes().in_words());
        self.shared.so_far.settle(pair.ticket, state);
    }

    /// Makes its first serial runs, for as long as they leave open that it must be raced.
    async fn begin_pair(&mut self, pair: &Pair) -> Run<Begun> {
        let Shared { queue, scenes, .. } = self.shared;
        if let Some(gap) = scenes[pair.scenes.start].0.iter().find_map(|call| queue.gap(call.control)) {
            return Ok(Begun::NotRaced(State::Gap(gap)));
        }
        let mut state = None;
        for scene in pair.scenes.clone() {
            let sent = &scenes[scene].0[1].made;
            let mut serials = self.first_alone(pair, scene).await?;
            if !is_symmetric(&scenes[scene]) {
                serials.require(&mut self.engine, &[1]).await?;
            }
            if serials.alone(1).first_end().has_succeeded() {
                return self.add_orders(pair, serials).await;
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

    /// A recorded request is run alone once, for all the pairs that it is the first of.
    async fn first_alone(&mut self, pair: &Pair, scene: usize) -> Run<Serials> {
        let first = &self.shared.scenes[scene].0[0];
        let is_of_a_chain = first.made.making.sent_before().is_some();
        let mut serials = Serials::new(scene, self.shared.choice.answers());
        if let Some(known) = self.alone.get(&first.control).filter(|_| !is_of_a_chain) {
            serials.borrow(known.clone());
            return Ok(serials);
        }
        serials.require(&mut self.engine, &[0]).await?;
        if !is_of_a_chain {
            repeats_the_recording(serials.alone(0), &pair.meeting.first)?;
            self.alone.extend(serials.of(&[0]).map(|alone| (first.control, alone.clone())));
        }
        Ok(serials)
    }

    async fn add_orders(&mut self, pair: &Pair, mut serials: Serials) -> Run<Begun> {
        let scene = &self.shared.scenes[serials.scene];
        let Scene([first, second]) = scene;
        let is_symmetric = is_symmetric(scene);
        // Two requests to one route of one process may meet in its memory.
        let shares_memory = !self.engine.world.can_start_anew() && first.sample.route == second.sample.route;
        let ties = self.shared.ties.filter(|_| !shares_memory);

        let alone = [serials.alone(0), serials.alone(1)];
        let mut cannot_race = !is_symmetric && ties.is_some_and(|ties| cannot_race_alone(alone, ties));
        if !cannot_race {
            serials.require(&mut self.engine, &[0, 1]).await?;
            if !is_symmetric {
                serials.require(&mut self.engine, &[1, 0]).await?;
            }
            let [order, reverse] = [[0, 1], [1, 0]].map(|order| serials.of(&order).map(|serial| &serial.first));
            cannot_race = order.zip(ties).is_some_and(|(order, ties)| cannot_race_in_order(order, reverse, ties));
        }
        if pair.meeting.is_with_itself() && second.made.making == Making::Recorded {
            let twice = self.twice(first.control, &serials);
            let record = &mut *self.shared.so_far.record.borrow_mut();
            let facts = record.routes.entry(first.sample.route.clone()).or_default();
            facts.twice = facts.twice.max(twice);
        }
        let state = if !has_a_change(&serials.all) {
            State::Needless("neither request changes the data, in either order".to_owned())
        } else if !serials.has_effects() && !have_contact(&serials.runs(), is_symmetric) {
            unraced::if_apart(&pair.meeting, &second.made, serials.alone(1))
        } else if cannot_race {
            unraced::for_too_few_conflicts()
        } else {
            serials.require(&mut self.engine, &[1, 0]).await?;
            if is_symmetric {
                serials.repeat_alone(&mut self.engine, 0, Gathering::Always).await?;
            } else {
                serials.repeat_alone(&mut self.engine, 1, Gathering::AsLearnt).await?;
            }
            return Ok(Begun::Serials(serials));
        };
        Ok(Begun::NotRaced(state))
    }

    /// `serials` are those of the sample of `scene` against itself.
    fn twice(&self, scene: usize, serials: &Serials) -> Option<Twice> {
        let both = &serials.of(&[0, 1])?.first;
        let sample = &self.shared.scenes[scene].0[0].sample;
        let replayed = self.shared.queue.replayed.borrow();
        let once = replayed.get(&scene)?.as_ref().ok()?;
        if sample.status >= 400 || !self.shared.choice.standard(sample).compares_data() {
            None
        } else if !both.ends[&1].has_succeeded() {
            Some(Twice::Refused)
        } else if once.differences(&both.left).is_empty() {
            Some(Twice::NoChange)
        } else {
            Some(Twice::Repeats)
        }
    }

    async fn search(&mut self, pair: &Pair, serials: Serials) -> Run<State> {
        let Shared { choice, scenes, so_far, .. } = self.shared;
        let routes = pair.meeting.routes();
        let began = Instant::now();
        let trial = so_far.next_number();
        let (log, mut summary) = so_far.record.borrow().log.begin_trial(trial, 1, Variant::default());
        let findings = so_far.record.borrow().findings.clone();
        let scene = &scenes[serials.scene];
        let [first, second] = scene.0.each_ref().map(|call| call.made.request.line());
        log.writer.add(&PairRow { trial, routes: routes.clone(), first, second });
        let race = Race {
            options: &choice.search,
            database: APP_DATABASE,
            routes: &routes,
            repeats: SerialRepeats::InDoubt,
            rank: pair.rank,
            is_symmetric: is_symmetric(scene),
            shows_progress: false,
            findings: &findings,
            log: &log,
            summary: &mut summary,
        };
        let searched = race.search(&mut self.engine, serials).await;
        summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        let record = &mut *so_far.record.borrow_mut();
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
            return self.give_up_on(self.shared.scenes[pair.scenes.start].0[actor].control, stop).map(State::Gap);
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
