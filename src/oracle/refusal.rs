//! A refusal may come from the data, or from a service that has stopped working. Only a control can tell.

use bson::Bson;
use sha2::{Digest, Sha256};

use super::evidence::equalities;
use crate::data::Session;
use crate::results::AppFault;
use crate::secret::jwt_payload;
use crate::trace::step::{Fate, Step};
use crate::trace::{End, Refusal, Trace};

/// A part of a credential must be this long to name a session.
const SHORTEST_PART: usize = 8;

/// A call that failed, where no fault accounts for that.
pub struct Refused<'a> {
    pub actor: usize,
    pub end: &'a End,
    /// It sent no command, so the data cannot be the reason.
    pub is_before_the_data: bool,
}

fn first_steps(actor: usize, trace: &Trace) -> impl Iterator<Item = &Step> {
    trace.first_calls_steps().iter().filter(move |step| step.actor == actor && !step.is_background)
}

fn has_failed_by_itself(actor: usize, trace: &Trace) -> bool {
    trace.ends[&actor].failure().is_some() && first_steps(actor, trace).all(|step| step.fate == Fate::Deliver)
}

pub fn is_refused_before_a_fault(trace: &Trace) -> bool {
    trace.ends.keys().any(|&actor| has_failed_by_itself(actor, trace))
}

/// Whether a request that is refused in its `clean` run has got through after a read that failed.
pub fn has_failed_open(trace: &Trace, clean: &Trace) -> bool {
    let is_refused = |run: &Trace| {
        let request = run.first_end().last_request()?;
        Some(request.complains || request.status.is_none_or(|status| status >= 400))
    };
    trace.has_met(AppFault::FailedRead) && is_refused(clean) == Some(true) && is_refused(trace) == Some(false)
}

/// A fault accounts for any failure but one at the door: 401, 403 and 429.
pub fn refused(trace: &Trace) -> Vec<Refused<'_>> {
    let is_at_the_door = |end: &End| end.failure().is_some_and(Refusal::is_at_the_door);
    let mut all = Vec::new();
    for (&actor, end) in &trace.ends {
        if is_at_the_door(end) || has_failed_by_itself(actor, trace) {
            all.push(Refused { actor, end, is_before_the_data: first_steps(actor, trace).next().is_none() });
        }
    }
    if let (Some(&(actor, _)), Some(repeat)) = (trace.faults.first(), trace.repeats.last())
        && is_at_the_door(&repeat.end)
    {
        all.push(Refused { actor, end: &repeat.end, is_before_the_data: repeat.steps_before == trace.steps.len() });
    }
    all
}

/// The documents that the calls have found by their credentials: as they are, by their hash, or by a part that is signed.
pub fn sessions(trace: &Trace) -> Vec<Session> {
    let requests = trace.ends.values().filter_map(End::answer).flat_map(|answer| &answer.requests);
    let credentials: Vec<&String> = requests.flat_map(|request| &request.credentials).collect();
    let names = |credential: &str, key: &str| {
        let payload = jwt_payload(credential);
        let has_it = credential.contains(key) || payload.is_some_and(|it| String::from_utf8_lossy(&it).contains(key));
        credential == key
            || key.len() >= SHORTEST_PART && has_it
            || crate::text::hex(&Sha256::digest(credential)) == key
    };
    let mut all = Vec::new();
    for statement in trace.steps.iter().flat_map(|step| &step.request.statements) {
        for (field, value) in equalities(&statement.filter) {
            let key = match value {
                Bson::String(text) => text.clone(),
                Bson::ObjectId(id) => id.to_hex(),
                _ => continue,
            };
            if credentials.iter().any(|credential| names(credential, &key)) {
                all.push(Session { namespace: statement.namespace.clone(), field: field.into(), value: value.clone() });
            }
        }
    }
    all
}
