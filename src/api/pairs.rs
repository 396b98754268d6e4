//! Races two requests that meet.

use std::collections::HashSet;
use std::time::Instant;

use super::aim::History;
use super::replay::Replay;
use super::tally::Tally;
use super::work::{Meeting, is_same};
use crate::engine::{
    Flow, RaceOptions, Racer, Scheduled, Serials, Subject, TrialEngine, Wait, left_out_of_races, save_schedule,
};
use crate::explore::Gathering;
use crate::problem::{Kind, Result};
use crate::proxy::http::Message;
use crate::results::{Figure, PairRow, Variant, Verdict};
use crate::saving::RunLog;

pub const CUT_SHORT: &str = "some orders of a pair (--max-schedules)";

/// Two requests, each of which succeeds alone on the first one's data.
pub struct Pair {
    pub meeting: Meeting,
    second: Message,
    serials: Serials,
}

/// An inconclusive end concerns only the route or the pair, and is given as its reason.
pub fn inconclusive_as_reason<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(problem) if problem.kind == Kind::Inconclusive => Ok(Err(problem.message)),
        other => other.map(Ok),
    }
}

/// The second request re-aimed, and also as it is if it is about one of the first's documents as it is.
fn seconds(meeting: &Meeting, history: &History) -> Vec<Message> {
    let Meeting { first, second, refused } = meeting;
    if meeting.is_with_itself() || refused.is_some() {
        return vec![refused.as_ref().map_or(&first.request, |(request, _)| request).clone()];
    }
    let aimed = history.aim(second.known(), first.known());
    let as_it_is = (!is_same(&aimed, &second.request) && first.values.shares_a_document(&second.values))
        .then(|| second.request.clone());
    [aimed].into_iter().chain(as_it_is).collect()
}

/// Makes the first serial runs of each way to aim the second request. `linger` is how long the two work after a reply.
pub async fn aim(
    engine: &mut TrialEngine<'_, Replay<'_>>,
    meeting: &Meeting,
    history: &History,
    linger: std::time::Duration,
    tally: &mut Tally<'_>,
) -> Result<Vec<Pair>> {
    let answers = engine.world.host.site.options.answers();
    let mut pairs = Vec::new();
    let mut seconds = seconds(meeting, history);
    seconds.retain(|second| meeting.is_with_itself() || !is_same(second, &meeting.first.request));
    let mut is_a_pair = !seconds.is_empty();
    let mut why = None;
    for second in seconds {
        let scene = engine.world.add_scene(&meeting.first, Some((&meeting.second, &second)));
        engine.lingers.insert(scene, linger);
        let begun = async {
            let mut serials = Serials::begin(engine, scene, answers, Wait::AsLearnt).await?;
            if [0, 1].iter().any(|&actor| !serials.alone(actor).first_end().has_succeeded()) {
                // What is refused before the first request too has met no limit.
                let alone = serials.alone(1).first_end().last_request().and_then(|request| request.status);
                is_a_pair &= meeting.refused.as_ref().is_none_or(|(_, status)| Some(*status) != alone);
                return Ok(None);
            }
            serials.add_orders(engine, &[]).await.map(|()| Some(serials))
        };
        match inconclusive_as_reason(begun.await)? {
            Ok(serials) => pairs.extend(serials.map(|serials| Pair { meeting: meeting.clone(), second, serials })),
            Err(reason) => why = Some(format!("a pair: {reason}")),
        }
    }
    match why {
        _ if !pairs.is_empty() || !is_a_pair => {}
        Some(why) => tally.leave_out(&meeting.routes(), &why),
        None => tally.note_unaimed(&meeting.routes()),
    }
    Ok(pairs)
}

/// Says whether the search was whole.
pub async fn race(
    engine: &mut TrialEngine<'_, Replay<'_>>,
    Pair { meeting, second, mut serials }: Pair,
    options: &RaceOptions,
    recording: &mut RunLog,
    tally: &mut Tally<'_>,
) -> Result<bool> {
    let routes = meeting.routes();
    let names = engine.stage.names.clone();
    let began = Instant::now();
    let gathering = if meeting.is_with_itself() { Gathering::Always } else { Gathering::AsLearnt };
    if let Err(why) = inconclusive_as_reason(serials.repeat(engine, gathering, |_| true).await)? {
        tally.leave_out(&routes, &format!("a pair: {why}"));
        return Ok(true);
    }
    let trial = tally.next_number();
    let writer = recording.writer.clone();
    let (log, mut summary) = recording.begin_trial(trial, 1, Variant::default());
    let mut shown = HashSet::new();
    writer.add(&PairRow { trial, routes: routes.clone(), first: meeting.first.request.line(), second: second.line() });
    tally.count(&routes, |tried| tried.pairs += 1);
    let unordered = tally.findings.policy.order_matters(&serials, &names);
    let mut take = |scheduled: Scheduled| {
        if tally.findings.policy.wants(&routes, None, &scheduled.judgement) {
            let sighting = save_schedule(&scheduled, trial, &names, &routes, &mut tally.findings, &mut shown, &writer);
            let id = Some(sighting.id).filter(|id| !id.is_empty());
            summary.verdict = summary.verdict.max(sighting.verdict);
            tally.count(&routes, |tried| {
                tried.schedules += 1;
                tried.findings.extend(id.clone());
            });
            tally.announce(id, &routes, &scheduled.judgement);
        }
        Ok(Flow::GoOn)
    };
    unordered.map(&mut take).transpose()?;
    let mut racer = Racer::new(serials, options, Subject::Api);
    racer.is_symmetric = meeting.is_with_itself();
    let searched = inconclusive_as_reason(racer.run(engine, take).await)?;
    let is_whole = searched.is_ok() && (racer.was_stopped || racer.has_diverged || racer.is_whole());
    match searched {
        Err(why) => tally.leave_out(&routes, &format!("a pair: {why}")),
        Ok(()) if !is_whole => tally.leave_out(&routes, CUT_SHORT),
        Ok(()) => tally.not_tried.extend(left_out_of_races(&racer, engine)),
    }
    summary.verdict = summary.verdict.max(if is_whole { Verdict::Held } else { Verdict::Inconclusive });
    summary[Figure::Schedules] = Some(racer.count.into());
    summary[Figure::SwitchesCovered] = racer.covered.switches();
    summary[Figure::Seconds] = Some(began.elapsed().as_secs_f64());
    recording.end_trial(&log, summary, Ok(())).map(|()| is_whole)
}
