//! The tests call a service that `lab` starts, and the trials go to two copies of it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use super::Brief;
use super::openapi::Document;
use super::plan::Plan;
use super::recorder::{Arrival, Event, Recorder, Suite};
use super::recording::Recording;
use super::replay::{Copies, Replay};
use super::trials::Trials;
use crate::data::Moment;
use crate::engine::{Run, RunRecord, Staged, Start, TrialEngine};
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
    let mut suite = start(host, &brief.options.command)?;
    let warning = Recorder::new(host, recording, &mut suite, brief.deadline).record(HELP, brief.user).await?;
    drop(suite);
    // What it remembers of the suite would make it answer otherwise than on the data alone.
    host.stop_services().await?;
    Ok((warning, document))
}

pub async fn try_all(
    brief: Brief<'_>,
    host: &mut Host<'_>,
    recording: &Recording,
    plan: Plan,
    record: &mut RunRecord,
) -> Run<()> {
    let stage = host.stage.clone();
    let replay = Replay::new(host, Started, &plan.scenes, &recording.logins, recording);
    let mut engine = TrialEngine::new(Staged::new(replay, stage), brief.user);
    engine.deadline = brief.deadline;
    let mut trials = Trials::new(engine, &brief.options.choice, &plan.scenes, &record.findings.policy);
    let stopped = brief.user.unless_interrupted(trials.run(plan.rounds, record)).await;
    trials.save_faults(record)?;
    record.coverage.add_limits(trials.so_far.left_out());
    stopped
}

/// The suite has a way of its own to the database, so what it writes there is no part of any request.
fn start(host: &Host, command: &[String]) -> Result<Suite> {
    let served = host.seats[0].served.as_ref().ok_or_else(|| Problem::mistake("there is no service to call"))?;
    let (sender, events) = mpsc::unbounded_channel();
    let names = TestNames::install();
    let variables = names.iter().flat_map(TestNames::variables).chain(served.address()).collect::<Vec<_>>();
    served.http.link.tap.replace(Rc::new(Gate { events: sender, count: 0.into(), names: names.into() }));
    let output = Rc::new(host.site.output("suite")?);
    let words: Vec<String> = command.iter().map(|word| word.replace("{port}", &served.http.port.to_string())).collect();
    let process = host.site.entrance.start(&words, &variables, &output.inlet, &output.inlet)?;
    Ok(Suite { process, output, events })
}

struct Gate {
    events: mpsc::UnboundedSender<Event>,
    count: Cell<u64>,
    names: RefCell<Option<TestNames>>,
}

#[async_trait(?Send)]
impl HttpTap for Gate {
    fn may_be_greeted(&self) -> bool {
        false
    }

    async fn admit(self: Rc<Self>, request: &Message) -> Done {
        let number = self.count.replace(self.count.get() + 1);
        let (go, turn) = oneshot::channel();
        let test = self.names.borrow_mut().as_mut().and_then(|names| names.take(request));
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
