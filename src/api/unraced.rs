//! Why a pair is not raced: its second request fails alone, or does not come near enough to the first. It is all pure.

use super::Choice;
use super::meetings::Meeting;
use super::recording::Recording;
use super::seconds::{Made, Making};
use super::values::{Stored, Values, is_key};
use crate::coverage::{Gap, GapCause, State};
use crate::data::looks_generated;
use crate::oracle::conflicts::cannot_race;
use crate::trace::{Refusal, Trace};

/// It completes "3 requests …".
pub const NO_SECOND_USER: &str = "from a second user at the same time, since the tests have none that gets in there";

pub fn for_too_few_conflicts() -> State {
    State::Needless(
        "a race needs two conflicts between the commands of the two requests, and they have fewer".to_owned(),
    )
}

/// For a pair that needs no trial at all. Its second request is `sent` as it was recorded, and finds all that it reads as
/// it did then. So it sends the commands that it sent then.
pub fn if_the_recording_tells(meeting: &Meeting, sent: &Made, recording: &Recording, choice: &Choice) -> Option<State> {
    let Meeting { first, second, .. } = meeting;
    let ties = choice.ties(recording).filter(|_| !recording.may_lack_commands)?;
    // Another test may have another app, or other stubs.
    let [own_test, its_test] = [first, second].map(|sample| sample.place.as_ref().map(|place| &place.test));
    let is_as_recorded = sent.making == Making::Recorded && own_test == its_test;
    if !is_as_recorded || first.route == second.route || first.works_late || second.works_late {
        return None;
    }
    let times = [first.before.time()?, second.before.time()?];
    let inputs = second.commands.inputs(ties)?;
    let finds_the_same = inputs.iter().all(|(namespace, fields)| !recording.changes.has_any(namespace, fields, times));
    (finds_the_same && cannot_race([&first.commands, &second.commands], ties)).then(for_too_few_conflicts)
}

fn is_an_error(failure: Option<Refusal>) -> bool {
    matches!(failure, Some(Refusal::Status(500..) | Refusal::Error))
}

/// Only a request that is meant to have the first one's object and user can have missed them.
fn is_aimed(sent: &Made) -> bool {
    matches!(sent.making, Making::Recorded | Making::Aimed)
}

fn not_aimed(meeting: &Meeting, reason: String) -> State {
    State::Gap(Gap::new(&meeting.routes(), GapCause::NotAimed, reason))
}

/// Whether a value by which the second request found its document in the tests is still in its way, although the first
/// has found one there that the second has not come to. `alone` are the values of the second one's run.
fn is_unaimed(Meeting { first, second, .. }: &Meeting, alone: &Values, it: &Stored) -> bool {
    let first = &first.values;
    let has = |values: &Values, it: &Stored| values.found().chain(&values.stored).any(|own| own == it);
    let is_spare = |own: &Stored| own.collection == it.collection && !first.created.contains(own) && !has(alone, own);
    second.values.found().any(|own| own == it) && !has(first, it) && first.found().any(is_spare)
}

fn is_sent(meeting: &Meeting, it: &Stored) -> bool {
    meeting.second.values.slots.iter().any(|slot| slot.value == it.value)
}

/// The collection in which the second has looked in vain for its own object.
fn missed_in(meeting: &Meeting, alone: &Trace) -> Option<String> {
    let names_an_object = |it: &Stored| is_key(&it.field) || looks_generated(&it.value) || is_sent(meeting, it);
    let values = Values::without_slots(&alone.steps, None);
    let mut in_vain = values.looked_up.iter().filter(|(_, has_found)| !has_found).map(|(it, _)| it);
    in_vain.find(|it| names_an_object(it) && is_unaimed(meeting, &values, it)).map(|it| it.collection.clone())
}

/// For a second request that was `sent` alone on the first one's data, and has failed there. `None` if it is another
/// user's, and that user is not there.
pub fn if_refused(meeting: &Meeting, sent: &Made, alone: &Trace) -> Option<State> {
    let end = alone.first_end();
    let status = end.last_request().and_then(|it| it.status).map_or("no answer".to_owned(), |it| it.to_string());
    let first = &meeting.first.route;
    let second = &meeting.second.route;
    if sent.making == Making::ByAnotherUser && (end.failure() == Some(Refusal::Status(401)) || alone.steps.is_empty()) {
        return None;
    }
    let lack = match end.failure() {
        Some(Refusal::Status(401)) if meeting.first.user.is_some() => Some("user".to_owned()),
        // The first one's user may lack the role that it takes.
        Some(Refusal::Status(403)) if sent.request.credentials() != meeting.second.request.credentials() => {
            Some("user".to_owned())
        }
        Some(Refusal::Status(412)) => Some("version".to_owned()),
        _ => missed_in(meeting, alone).map(|collection| format!("document in {collection}")),
    };
    let lacks_its_test = meeting.second.place.is_some() && (alone.steps.is_empty() || is_an_error(end.failure()));
    Some(match lack {
        Some(lack) if is_aimed(sent) => not_aimed(
            meeting,
            format!("lab could not aim {second} at the {lack} of {first}, and it got {status} (lab race)"),
        ),
        None if is_aimed(sent) && lacks_its_test => not_aimed(
            meeting,
            format!(
                "in the test of {first}, {second} got {status}; it may need the stubs, the keys or the app of its own test (--serve)"
            ),
        ),
        _ => {
            let made = Some(sent.making.in_words()).filter(|_| !is_aimed(sent)).unwrap_or_default();
            let second = format!("{second} {made}");
            State::Needless(format!(
                "on the data that {first} starts from, {} fails alone ({status})",
                second.trim_end()
            ))
        }
    })
}

/// For two requests that succeed alone, and touch no document or range together. `alone` is the second one's run.
pub fn if_apart(meeting: &Meeting, sent: &Made, alone: &Trace) -> State {
    let Meeting { first, second, .. } = meeting;
    let values = Values::without_slots(&alone.steps, None);
    // Its later lookups in a collection may follow from what it has found there.
    let is_its_first = |it: &&Stored| values.found().find(|own| own.collection == it.collection) == Some(*it);
    let is_written = |it: &&Stored| first.written.contains(&it.collection) || second.written.contains(&it.collection);
    let names_an_object = |it: &&Stored| looks_generated(&it.value) || is_sent(meeting, it);
    let mut own = values.found().filter(is_its_first).filter(is_written).filter(names_an_object);
    match own.find(|it| is_aimed(sent) && is_unaimed(meeting, &values, it)) {
        Some(it) => not_aimed(
            meeting,
            format!(
                "lab could not aim {} at the document in {} of {}, and it went to its own (lab race)",
                second.route, it.collection, first.route
            ),
        ),
        None => State::Needless("neither request writes a document or a range that the other one touches".to_owned()),
    }
}
