//! The tests call a service that `lab` starts, and the trials go to two copies of it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use async_trait::async_trait;
use itertools::Itertools;
use tokio::sync::{mpsc, oneshot};

use super::Brief;
use super::jobs::side_by_side;
use super::openapi::Document;
use super::plan::Scene;
use super::queue::Queue;
use super::recorder::{Arrival, Event, Recorder, Suite};
use super::recording::Recording;
use super::replay::{Copies, Replay};
use super::route::Route;
use super::so_far::SoFar;
use super::trials::{Shared, Trials};
use super::work::{COST_OF_A_REPLAY, Work};
use crate::data::Moment;
use crate::engine::{LateWork, Run, Staged, Start, TrialEngine};
use crate::hook::TestNames;
use crate::problem::{Problem, Result};
use crate::processes::Host;
use crate::proxy::http::{Done, HttpTap, Message};
use crate::trace::End;

const HELP: &str = "with --serve, the tests must call the address in BASE_URL, or the port in PORT or {port}; if they \
    call the app in their own process, as supertest and test clients do, leave out --serve";

/// Gives a warning if the suite did not pass, and the document of `--openapi`.
pub async fn record(
    brief: Brief<'_>,
    host: &mut Host<'_>,
    recording: &mut Recording,
) -> Run<(Option<String>, Option<Document>)> {
    // What keeps coming before any request is background work.
    host.start_and_listen(1, host.stage.waits.late).await?;
    let document = match &brief.options.openapi {
        Some(openapi) => Some(openapi.document(host).await?),
        None => None,
    };
    // Their files go when this ends, whoever still has a connection to the gate.
    let names = TestNames::install().map(|names| Rc::new(RefCell::new(names)));
    let mut suite = start(host, &brief.options.command, names.as_ref())?;
    let warning = Recorder::new(host, recording, &mut suite, brief.deadline).record(HELP, brief.user).await?;
    drop(suite);
    let has_failed =
        |route: &Route| !route.statuses.is_empty() && route.statuses.iter().all(|status| matches!(status, Some(500..)));
    if let Some((name, _)) = recording.routes.iter().find(|(_, route)| has_failed(route)) {
        brief.user.say(format!("{name} failed with no fault; {}", host.service_hint()));
    }
    // What it remembers of the suite would make it answer otherwise than on the data alone.
    host.stop_services().await?;
    Ok((warning, document))
}

/// There is a job for each of `hosts`.
pub async fn try_all(
    brief: Brief<'_>,
    hosts: &mut [Host<'_>],
    recording: &Recording,
    (scenes, work): (&[Scene], Work),
    so_far: &SoFar<'_>,
) -> Run<()> {
    let choice = &brief.options.choice;
    so_far.expect(COST_OF_A_REPLAY * work.samples(scenes).len() as f64);
    let queue = &Queue::new(work, scenes, hosts.len());
    let shared = Shared { choice, scenes, queue, so_far, ties: choice.ties(recording) };
    let wires = hosts.iter().map(|host| host.stage.wire.clone()).collect_vec();
    let late_work = Rc::<LateWork>::default();
    let mut jobs = Vec::new();
    for (number, host) in hosts.iter_mut().enumerate() {
        let stage = host.stage.clone();
        let mut world = Staged::new(Replay::new(host, Started, scenes, &recording.logins, recording), stage);
        world.late_work = late_work.clone();
        let mut engine = TrialEngine::new(world, brief.user);
        engine.deadline = brief.deadline;
        jobs.push(Trials::new(engine, shared, number));
    }

    side_by_side(&mut jobs, brief.user, async |job, user| user.unless_interrupted(job.replay()).await).await?;
    for [own, other] in wires.iter().array_combinations() {
        own.learn_from(other);
        other.learn_from(own);
    }
    let tried =
        side_by_side(&mut jobs, brief.user, async |job, user| user.unless_interrupted(job.try_all()).await).await;
    jobs.iter_mut().try_for_each(Trials::save_faults)?;
    tried
}

/// The suite has a way of its own to the database, so what it writes there is no part of any request.
fn start(host: &Host, command: &[String], names: Option<&Rc<RefCell<TestNames>>>) -> Result<Suite> {
    let served = host.seats[0].served.as_ref().ok_or_else(|| Problem::mistake("there is no service to call"))?;
    let (sender, events) = mpsc::unbounded_channel();
    let variables = names.iter().flat_map(|names| names.borrow().variables()).chain(served.address()).collect_vec();
    let names = names.map(Rc::downgrade).unwrap_or_default();
    served.http.link.tap.replace(Rc::new(Gate { events: sender, count: 0.into(), names }));
    let output = Rc::new(host.site.output("suite")?);
    let words: Vec<String> = command.iter().map(|word| word.replace("{port}", &served.http.port.to_string())).collect();
    let process = host.site.entrance.start(&words, &variables, &output.inlet, &output.inlet)?;
    Ok(Suite { process, output, events })
}

struct Gate {
    events: mpsc::UnboundedSender<Event>,
    count: Cell<u64>,
    names: Weak<RefCell<TestNames>>,
}

#[async_trait(?Send)]
impl HttpTap for Gate {
    fn may_be_greeted(&self) -> bool {
        false
    }

    async fn admit(self: Rc<Self>, request: &Message) -> Done {
        let number = self.count.replace(self.count.get() + 1);
        let (go, turn) = oneshot::channel();
        let test = self.names.upgrade().and_then(|names| names.borrow_mut().take(request));
        let _ = self.events.send(Event::Arrived(Arrival { number, request: request.clone(), test, go, hooked: None }));
        let _ = turn.await;
        Box::new(move |exchange| drop(self.events.send(Event::Ended(number, exchange, None))))
    }
}

/// By `--serve`.
struct Started;

impl Copies for Started {
    async fn prepare(&mut self, host: &mut Host<'_>, data: &Moment, start: Start, count: usize) -> Result<()> {
        host.travel(data, start, count).await
    }

    fn note(&self, host: &Host, trial: &str, count: usize) {
        for served in host.seats.iter().take(count).flat_map(|seat| &seat.served) {
            served.output.note(trial);
        }
    }

    fn ports(&self, host: &Host, actor: usize) -> [u16; 2] {
        [host.seats[actor].ports()[0], host.seats[0].ports()[1]]
    }

    async fn recover(&mut self, host: &Host<'_>, actor: usize, end: &End) -> Result<bool> {
        host.seats[actor].recover(&host.site, end).await
    }

    fn can_start_anew(&self) -> bool {
        true
    }

    fn hint(&self, host: &Host) -> String {
        host.service_hint()
    }
}
