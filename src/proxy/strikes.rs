//! Puts each of a trial's faults on the command that is its point.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::{Document, doc};
use tokio_util::task::AbortOnDropHandle;

use super::loss::{Loss, Patience, Resend};
use super::{Command, Lane, OnReply, OnRequest};
use crate::mongo::value::raw_field;
use crate::trace::faults::{self, Action, At, Point, Strike};
use crate::trace::step::{Fate, Reply, Request};

#[derive(Default)]
pub struct Strikes {
    /// Those that have not fired. Each waits for the one before it.
    waiting: Vec<Strike>,
    losses: Vec<Loss>,
    /// Of the trial. A loss must end so early that the call can end within `--timeout`.
    start: Option<Instant>,
    /// Each aborts a transaction whose commit was lost, as the server would at the end of its lifetime.
    orphans: Vec<AbortOnDropHandle<()>>,
}

type Named = Option<(Point, Rc<str>)>;

impl Strikes {
    pub fn new<'a>(strikes: impl Iterator<Item = &'a Strike>) -> Self {
        Self {
            waiting: strikes.filter(|it| !matches!(it.point.at, At::Switch | At::End)).copied().collect(),
            start: Some(Instant::now()),
            ..Self::default()
        }
    }

    pub fn end(&mut self) {
        self.waiting.clear();
        self.losses.clear();
    }

    fn due(&self, point: &Named) -> Option<Strike> {
        self.waiting.first().copied().filter(|strike| point.as_ref().is_some_and(|(point, _)| *point == strike.point))
    }
}

impl Lane {
    fn point(&self, command: &Command, request: &Request) -> Named {
        self.tracker.borrow().point(command, request, &self.wire.facts.borrow())
    }

    /// If the command is the resend of one that was lost in this way, its fate, and the pause before it is lost too.
    fn loses_again(&self, command: &Command, request: &Request, action: Action) -> Option<(Fate, Duration)> {
        let mut strikes = self.strikes.borrow_mut();
        let mut losses = strikes.losses.iter_mut().filter(|loss| faults::row(loss.fault).action == action);
        losses.find_map(|loss| match loss.meets(command, request)? {
            Resend::Lost { pause } => Some((Fate::Again(loss.fault), pause)),
            Resend::Outlasts => {
                self.wire.saw_patient_driver.set(true);
                None
            }
        })
    }

    /// For the faults that meet a command on its way. The point is given only if one fires there.
    pub(super) async fn strike_request(
        &self,
        command: &Command<'_>,
        request: &Request,
        is_background: bool,
    ) -> (Fate, OnRequest, Named) {
        if let Some((fate, after)) = self.loses_again(command, request, Action::LoseRequest) {
            return (fate, OnRequest::Lose { after }, None);
        }
        let is_poll = is_background && !command.is_write() && self.wire.background.borrow().is_poll(request.shape);
        let point = self.point(command, request).filter(|_| !is_poll);
        let due = self.strikes.borrow().due(&point);
        let handling = match (due.map(|strike| strike.action()), self.wire.start.get()) {
            (Some(Action::LoseRequest), _) => OnRequest::LOSE,
            (Some(Action::AbortFirst), _) => OnRequest::AbortFirst,
            (Some(Action::ReadEarlier), Some(start)) => OnRequest::ReadAt(start),
            _ => return (Fate::Deliver, OnRequest::Send, None),
        };
        // Another command may have taken the fault in the meantime.
        match would_match(&self.wire.client, command).await.then(|| self.strikes.borrow().due(&point)).flatten() {
            Some(strike) => {
                self.tracker.borrow_mut().count(command, strike.point);
                (self.fire(strike, command, request), handling, point)
            }
            None => (Fate::Deliver, OnRequest::Send, None),
        }
    }

    pub(super) fn strike_reply(&self, command: &Command, request: &Request, reply: &Reply) -> (Fate, OnReply, Named) {
        if let Some((fate, after)) = self.loses_again(command, request, Action::LoseReply) {
            return (fate, OnReply::Lose { after }, None);
        }
        let point = self.point(command, request).filter(|_| !(command.is_write() && reply.is_empty));
        if let Some((point, _)) = &point {
            self.tracker.borrow_mut().count(command, *point);
        }
        let Some(strike) = self.strikes.borrow().due(&point) else { return (Fate::Deliver, OnReply::Pass, point) };
        let handling = match strike.action() {
            Action::LoseReply => OnReply::LOSE,
            Action::TimeOut => OnReply::TimeOut,
            Action::RollBack => OnReply::Pass,
            Action::Conflict => {
                self.tracker.borrow_mut().end_transaction(command);
                OnReply::Conflict
            }
            Action::Kill => {
                self.kill.borrow()();
                OnReply::LOSE
            }
            _ => return (Fate::Deliver, OnReply::Pass, point),
        };
        (self.fire(strike, command, request), handling, point)
    }

    fn fire(&self, strike: Strike, command: &Command, request: &Request) -> Fate {
        let mut strikes = self.strikes.borrow_mut();
        let longest = self.wire.longest_loss;
        strikes.waiting.remove(0);
        self.wire.note_fired(&strike);
        if matches!(strike.action(), Action::LoseRequest | Action::LoseReply) {
            let waited = strikes.start.map_or(Duration::ZERO, |start| start.elapsed());
            let patience = Patience { least: longest, most: self.wire.longest_deadline.saturating_sub(waited) };
            strikes.losses.extend(Loss::after(strike.fault, command, request, patience));
        }
        if strike.action() == Action::LoseRequest && command.is_commit() {
            let abort = super::abort(command);
            strikes.orphans.push(AbortOnDropHandle::new(tokio::task::spawn_local(async move {
                tokio::time::sleep(longest).await;
                let _ = abort.await;
            })));
        }
        Fate::Fault(strike.fault)
    }
}

/// Whether a write would find a document. It is asked as a read, since a lost write has no reply to say so.
async fn would_match(client: &mongodb::Client, command: &Command<'_>) -> bool {
    let Some(conditions) = command.conditions() else { return true };
    for (namespace, statement, filter) in conditions {
        let Some((database, collection)) = namespace.split_once('.') else { return true };
        let mut find =
            doc! { "find": collection, "filter": Document::try_from(filter).unwrap_or_default(), "limit": 1 };
        for (key, from) in [("collation", statement), ("let", command.body)] {
            find.extend(raw_field(from, key).map(|value| (key.to_owned(), value)));
        }
        let found = async { client.database(database).run_cursor_command(find).await?.advance().await };
        if found.await.unwrap_or(true) {
            return true;
        }
    }
    false
}
