//! The few ways in which a finding is of low severity. In all of them, the data is right.

use bson::Bson;
use hyper::header::{IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};

use super::evidence::{may_meet, plain};
use crate::mongo::value::leaves;
use crate::results::{Severity, StepKind};
use crate::trace::step::{Fate, Step};
use crate::trace::{HttpRequest, Refusal, Trace};

fn low_if(is_harmless: bool) -> Severity {
    if is_harmless { Severity::Low } else { Severity::High }
}

/// Of a call that has failed and left nothing.
pub fn of_a_clean_failure(failure: Option<Refusal>, trace: &Trace) -> Severity {
    low_if(failure == Some(Refusal::Status(500)) && !trace.has_lost_a_service)
}

/// Of a call that was refused although its work is done. It is low if its own first try had done that work.
pub fn of_a_refusal(trace: &Trace) -> Severity {
    let struck = trace.steps.iter().position(|step| matches!(step.fate, Fate::Fault(_)));
    let (first_try, since) = trace.steps.split_at(struck.map_or(0, |at| at + 1));
    let meets_its_own_work = |retry: &Step| {
        let is_its_work = |it: &Step| it.has_written() && it.request.namespaces == retry.request.namespaces;
        retry.fate == Fate::Deliver && !retry.has_written() && first_try.iter().any(is_its_work)
    };
    let has_landed = first_try.last().is_some_and(Step::has_published);
    low_if(has_landed && since.iter().any(meets_its_own_work) && !trace.has_lost_a_service)
}

/// Of an actor that has succeeded where `serial` refuses it. It is low if that is for an object which another deletes.
pub fn of_a_success(actor: usize, trace: &Trace, serial: &Trace) -> Severity {
    let requests = trace.ends[&actor].requests();
    // It then finds nothing: in that order, or with its own write.
    let is_missed = |delete: &&Step| {
        let own = serial.steps.iter().chain(&trace.steps).filter(|step| step.actor == actor && step.found_nothing());
        let deleted = &delete.request.statements;
        own.flat_map(|step| &step.request.statements).any(|own| deleted.iter().any(|it| may_meet(own, it)))
    };
    let mut deletes = serial.landed().filter(|step| step.actor != actor && step.request.kind == StepKind::Delete);
    let Some(delete) = deletes.find(is_missed) else { return Severity::High };
    low_if(!requests.iter().any(has_a_precondition) && !consumes(actor, delete.request.namespace(), trace))
}

fn has_a_precondition(request: &HttpRequest) -> bool {
    [IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE].iter().any(|name| request.headers.contains_key(name))
}

/// Whether the actor deletes the object only to use it up, as with a voucher or a login code: it is no DELETE, and its
/// caller gets something for it. That the object is still there is then its precondition.
fn consumes(actor: usize, namespace: &str, trace: &Trace) -> bool {
    let end = &trace.ends[&actor];
    let own = || trace.steps.iter().filter(|step| step.actor == actor && step.request.namespace() == namespace);
    let is_sent = |text: &str| {
        let has_it = |it: &HttpRequest| {
            it.line.contains(text) || String::from_utf8_lossy(it.body.as_deref().unwrap_or_default()).contains(text)
        };
        end.requests().iter().any(has_it)
    };
    let is_a_gain = |value: &Bson| match value {
        Bson::String(text) if crate::secret::hide(text) != *text => true,
        Bson::Boolean(_) | Bson::Null => false,
        _ => {
            let is_stored = own().flat_map(Step::documents).flat_map(leaves).any(|it| plain(it) == plain(value));
            is_stored && !is_sent(&plain(value))
        }
    };
    let mut told = end.answer().into_iter().flat_map(|answer| &answer.parts).flat_map(|(_, part)| leaves(part));
    own().any(|step| step.request.kind == StepKind::Delete)
        && !end.requests().iter().any(|request| request.line.starts_with("DELETE "))
        && told.any(is_a_gain)
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;
    use crate::results::AppFault::{self, LostWrite, LostWriteReply};
    use crate::trace::step::{Edit, Reply};
    use crate::trace::{Answer, End};

    fn in_vain(actor: usize, edit: Edit) -> Step {
        Step {
            reply: Some(Reply { is_empty: true, ..Reply::default() }.into()),
            ..Step::made(actor, "app.a", edit, vec![])
        }
    }

    /// Actor 1 finds a voucher, actor 0 deletes it, and so does actor 1.
    fn deleted_twice(request: HttpRequest, body: Document) -> Severity {
        let delete = || Step::made(0, "app.a", Edit::Delete, Vec::new());
        let find = Step::made(1, "app.a", Edit::None, vec![doc! { "_id": "GIFT" }]);
        let answer = Answer { parts: vec![(String::new(), body)], requests: vec![request], ..Answer::default() };
        let ends = [(1, End::Answered(answer.into()))].into();
        let trace = Trace { steps: vec![find, delete(), in_vain(1, Edit::Delete)], ends, ..Trace::default() };
        of_a_success(1, &trace, &Trace { steps: vec![delete(), in_vain(1, Edit::None)], ..Trace::default() })
    }

    #[test]
    fn a_second_delete_is_low_unless_it_has_a_precondition_or_hands_the_object_out() {
        let request = |line| HttpRequest::made(line, Some(200));
        assert_eq!(deleted_twice(request("DELETE /a"), doc! { "id": "GIFT" }), Severity::Low);
        assert_eq!(deleted_twice(request("POST /a/GIFT/remove"), doc! { "id": "GIFT", "ok": true }), Severity::Low);
        assert_eq!(deleted_twice(request("POST /a/claim"), doc! { "id": "GIFT" }), Severity::High);
        let mut conditional = request("DELETE /a/GIFT");
        conditional.headers.insert(IF_MATCH, "1".parse().unwrap());
        assert_eq!(deleted_twice(conditional, doc! {}), Severity::High);
    }

    #[test]
    fn a_refusal_is_low_only_if_a_retry_has_met_the_first_try() {
        let severity = |fault: AppFault, retries: bool| {
            let write = Step::made(0, "app.a", Edit::Insert(doc! {}), Vec::new());
            let reply = write.reply.clone().filter(|_| fault == LostWriteReply);
            let mut steps = vec![Step { fate: Fate::Fault(fault), reply, ..write }];
            steps.extend(retries.then(|| in_vain(0, Edit::Insert(doc! {}))));
            of_a_refusal(&Trace { steps, ..Trace::default() })
        };
        assert_eq!(severity(LostWriteReply, true), Severity::Low);
        assert_eq!([severity(LostWriteReply, false), severity(LostWrite, true)], [Severity::High; 2]);
    }
}
