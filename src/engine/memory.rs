//! A small world in memory, for tests of the engine's rules. It stands for the actors, and not for MongoDB: its data is
//! a few numbers, and each command reads or writes one of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::doc;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::world::Noticed;
use super::{Renewal, Start, Subject, Trial, Waits, World};
use crate::explore::{Actor, Habits, Order, ScheduleRun, Status, Then, follow};
use crate::mongo::oplog::WriteKind;
use crate::notice::{Silence, User};
use crate::oracle::NextAction;
use crate::problem::{Problem, Result};
use crate::results::{AppFault, Meta, RunKind, Versions};
use crate::trace::faults::{At, Point, Strike};
use crate::trace::step::{Edit, Fate, Reply, Request, Step};
use crate::trace::{Answer, Checks, End, HttpRequest, Observed, Refusal, Repeat, Trace};

/// What a request does to its number, which starts at 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handler {
    /// Adds 1 in one command.
    Atomic,
    /// Reads it, and writes one more.
    Racy,
    /// Adds 1, and does that again after any error.
    Retries,
    /// Sets it to 1 or 2, by chance.
    TossesACoin,
    /// Reads it, and dies if it has changed before it can add 1.
    DiesInARace,
}

/// A handler, with the collection of its number.
pub type Route = (Handler, &'static str);

/// How the service stops working.
#[derive(Clone, Copy, Debug)]
pub struct Trouble {
    /// The calls that are served before it begins.
    pub after: usize,
    pub symptom: Symptom,
    pub cure: Cure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    Refuses(u16),
    Dies,
    /// It ends the run, as a service does that cannot be started again.
    CannotStart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cure {
    Nothing,
    Restart,
    Renewal,
    /// It passes after so many calls.
    Time(usize),
}

pub struct Memory {
    scenes: Vec<[Route; 2]>,
    /// For each scene and actor.
    pub controls: Vec<[Option<usize>; 2]>,
    pub trouble: Option<Trouble>,
    pub calls: usize,
    names: Vec<String>,
    waits: Waits,
    shared: Rc<RefCell<Shared>>,
}

struct Shared {
    numbers: BTreeMap<&'static str, i32>,
    trace: Trace,
    strikes: Vec<Strike>,
    random: Pcg64,
}

impl Memory {
    pub fn new(scenes: Vec<[Route; 2]>, seed: u64) -> Self {
        let shared = Shared {
            numbers: BTreeMap::new(),
            trace: Trace::default(),
            strikes: Vec::new(),
            random: Pcg64::seed_from_u64(seed),
        };
        Self {
            controls: vec![[None; 2]; scenes.len()],
            scenes,
            trouble: None,
            calls: 0,
            names: vec!["request 1".to_owned(), "request 2".to_owned()],
            waits: Waits { timeout: Duration::from_secs(60), ..Waits::default() },
            shared: Rc::new(shared.into()),
        }
    }

    fn cure(&mut self, cure: Cure) {
        self.trouble.take_if(|trouble| trouble.cure == cure && self.calls > trouble.after);
    }

    fn call(&mut self, scene: usize, actor: usize) -> Result<Call> {
        let is_on = |trouble: &Trouble| match trouble.cure {
            Cure::Time(calls) => (trouble.after..trouble.after + calls).contains(&self.calls),
            _ => self.calls >= trouble.after,
        };
        let symptom = self.trouble.filter(is_on).map(|trouble| trouble.symptom);
        self.calls += 1;
        let (handler, collection) = self.scenes[scene][actor];
        let mut call =
            Call { actor, handler, collection, shared: self.shared.clone(), read: None, next: None, answer: None };
        match symptom {
            Some(Symptom::CannotStart) => return Err(Problem::inconclusive("the service exited before it was ready")),
            Some(Symptom::Refuses(status)) => call.end(Some(status)),
            Some(Symptom::Dies) => call.end(None),
            None => call.go_on(),
        }
        Ok(call)
    }

    async fn call_together(&mut self, scene: usize, actors: &[usize], order: (&[usize], Then)) -> Result<ScheduleRun> {
        let mut calls = actors.iter().map(|&actor| self.call(scene, actor)).collect::<Result<Vec<_>>>()?;
        follow(&mut calls, order, &mut Habits::default(), self.waits.timeout, async || Ok(())).await
    }

    async fn call_alone(&mut self, scene: usize, actor: usize) -> Result<End> {
        Ok(self.call_together(scene, &[actor], (&[], Then::ByNumber)).await?.ends.remove(0))
    }

    fn observe(&self) -> Observed {
        let shared = self.shared.borrow();
        let mut left = Observed::default();
        for (name, number) in &shared.numbers {
            left.snapshot = left.snapshot.with(name, doc! { "_id": 1, "n": 0 }, doc! { "_id": 1, "n": number });
        }
        for name in shared.trace.landed().map(|step| step.request.namespace().to_owned()) {
            *left.counts.writes.entry((name.clone(), WriteKind::Update)).or_default() += 1;
            *left.counts.fields.entry((name, "n".to_owned())).or_default() += 1;
        }
        left
    }
}

impl World for Memory {
    fn subject(&self) -> Subject {
        Subject::Service
    }

    fn names(&self) -> &[String] {
        &self.names
    }

    fn waits(&self) -> &Waits {
        &self.waits
    }

    fn lives_on(&self) -> bool {
        true
    }

    async fn run(
        &mut self,
        trial: Trial<'_>,
        _: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<(Trace, ScheduleRun)> {
        if trial.start == Start::Anew {
            self.cure(Cure::Restart);
        }
        self.shared.borrow_mut().begin(&trial.plan.strikes);
        let mut run = ScheduleRun::default();
        let mut ends = BTreeMap::new();
        match &trial.plan.order {
            Order::Alone(actor) => {
                ends.insert(*actor, self.call_alone(trial.scene, *actor).await?);
            }
            Order::Serial(order) => {
                for &actor in order {
                    ends.insert(actor, self.call_alone(trial.scene, actor).await?);
                }
            }
            Order::Schedule(first, then) => {
                run = self.call_together(trial.scene, &[0, 1], (first, *then)).await?;
                ends.extend(run.ends.iter().cloned().enumerate());
            }
        }
        let mut trace = Trace { ends, left: self.observe(), ..self.shared.borrow().trace.clone() };
        while let Some(NextAction::CallAgain(when)) = next_action(&trace, false) {
            self.shared.borrow_mut().strikes.clear();
            let end = self.call_alone(trial.scene, 0).await?;
            let before = std::mem::replace(&mut trace.left, self.observe());
            trace.repeats.push(Repeat { when, before, steps_before: trace.steps.len(), end });
            trace.steps = self.shared.borrow().trace.steps.clone();
        }
        Ok((trace, run))
    }

    async fn verify(&mut self, _: &Trace) -> Result<Checks> {
        Ok(Checks::default())
    }

    fn control(&self, scene: usize, actor: usize) -> Option<usize> {
        self.controls[scene][actor]
    }

    async fn renew(&mut self, _: usize, _: usize, _: Renewal) -> Result<bool> {
        self.cure(Cure::Renewal);
        Ok(true)
    }

    fn take_late_work(&mut self) -> bool {
        false
    }

    fn noticed(&self) -> Noticed {
        Noticed::default()
    }

    fn hint(&self, _: usize) -> String {
        "see its output".to_owned()
    }
}

impl Shared {
    fn begin(&mut self, strikes: &[Strike]) {
        self.numbers.clear();
        self.trace = Trace::default();
        self.strikes = strikes.to_vec();
    }

    /// Runs a command, and gives the number as it was, unless a fault has kept the reply from the actor.
    fn send(&mut self, actor: usize, collection: &'static str, request: &Rc<Request>) -> Option<i32> {
        let at = if request.kind.is_write() { At::Write } else { At::Read };
        let alike = self.trace.steps.iter().filter(|it| it.actor == actor && it.request.shape == request.shape).count();
        let point = Point { at, shape: request.shape, occurrence: alike as u32 + 1 };
        let fault = self.strikes.iter().find(|strike| strike.point == point).map(|strike| strike.fault);
        self.trace.faults.extend(fault.map(|fault| (actor, fault)));
        let has_arrived = fault.is_none_or(|fault| fault == AppFault::LostWriteReply);
        let was = self.numbers.get(collection).copied().unwrap_or_default();
        if let Some(operators) = request.statements[0].edit.document().filter(|_| has_arrived) {
            let set = operators.get_document("$set").and_then(|fields| fields.get_i32("n"));
            self.numbers.insert(collection, set.unwrap_or(was + 1));
        }
        let documents = if at == At::Read { vec![doc! { "_id": 1, "n": was }] } else { Vec::new() };
        let edit = if at == At::Read { Edit::None } else { Edit::Update(doc! {}) };
        self.trace.steps.push(Step {
            request: request.clone(),
            reply: Step::made(actor, collection, edit, documents).reply.filter(|_| has_arrived),
            point: Some((point, request.target.as_str().into())),
            fate: fault.map_or(Fate::Deliver, Fate::Fault),
            ..Step::written(actor, Request::default())
        });
        fault.is_none().then_some(was)
    }
}

struct Call {
    actor: usize,
    handler: Handler,
    collection: &'static str,
    shared: Rc<RefCell<Shared>>,
    read: Option<i32>,
    next: Option<Rc<Request>>,
    answer: Option<Rc<Answer>>,
}

impl Call {
    fn go_on(&mut self) {
        let edit = match (self.handler, self.read) {
            (Handler::Racy | Handler::DiesInARace, None) => Edit::None,
            (Handler::Racy, Some(read)) => Edit::Update(doc! { "$set": { "n": read + 1 } }),
            (Handler::TossesACoin, _) => {
                Edit::Update(doc! { "$set": { "n": self.shared.borrow_mut().random.random_range(1..=2) } })
            }
            _ => Edit::Update(doc! { "$inc": { "n": 1 } }),
        };
        self.next = Some(Step::made(self.actor, self.collection, edit, Vec::new()).request);
    }

    /// With no status, the service has died.
    fn end(&mut self, status: Option<u16>) {
        self.shared.borrow_mut().trace.has_lost_a_service |= status.is_none();
        let request = HttpRequest::made("", status);
        self.answer = Some(Rc::new(Answer {
            failure: status.map_or(Some(Refusal::Error), |status| (status >= 400).then_some(Refusal::Status(status))),
            text: status.map_or("got no answer".to_owned(), |status| format!("got {status}")),
            requests: vec![request],
            ..Answer::default()
        }));
    }
}

impl Actor for Call {
    async fn status(&mut self, _: Duration, _: Instant) -> Result<Option<Status>> {
        Ok(self.answer.clone().map(Status::Ended).or(self.next.clone().map(Status::Before)))
    }

    fn start(&mut self) {}

    fn release(&mut self, request: &Rc<Request>) {
        let now = self.shared.borrow().numbers.get(self.collection).copied().unwrap_or_default();
        if self.handler == Handler::DiesInARace && self.read.is_some_and(|read| read != now) {
            return self.end(None);
        }
        let was = self.shared.borrow_mut().send(self.actor, self.collection, request);
        match was {
            None if self.handler == Handler::Retries => self.go_on(),
            None => self.end(Some(500)),
            Some(_) if !request.kind.is_write() => {
                self.read = was;
                self.go_on();
            }

            Some(_) => self.end(Some(200)),
        }
    }

    fn reply_to(&self, request: &Rc<Request>) -> Option<Rc<Reply>> {
        self.shared.borrow().trace.steps.iter().rfind(|step| Rc::ptr_eq(&step.request, request))?.reply.clone()
    }
}

/// One who is told nothing.
pub fn nobody() -> User {
    User { notices: Rc::new(Silence), interrupt: Default::default() }
}

pub fn meta(kind: RunKind) -> Meta {
    let versions = Versions { server: String::new(), driver: String::new(), lab: String::new() };
    Meta::new(&kind.to_string(), kind, "in memory".to_owned(), versions)
}
