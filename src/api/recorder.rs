//! Runs the suite once, and lets one request through at a time.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hyper::header::{ACCEPT, HeaderName, UPGRADE};
use tokio::sync::{mpsc, oneshot};

use super::recording::{Recorded, Recording, Refused};
use super::untried::Untried;
use crate::data::Moment;
use crate::engine::{Run, Stop};
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{Host, Output, Process, how_it_ended, learn_secrets};
use crate::proxy::Mode;
use crate::proxy::http::{Done, Exchange, HttpTap, Message, route};
use crate::text::{counted, thousands};

pub const MOST_REQUESTS: usize = 50_000;
/// A request that has written nothing, and keeps others waiting for this long, is taken for a long poll.
const LONG_POLL: Duration = Duration::from_secs(2);
/// The same for a GET that asks for a stream of events.
const SUBSCRIPTION: Duration = Duration::from_millis(250);
/// For work after the reply, when a route gets a class of status for the first time.
const FIRST_LINGER: Duration = Duration::from_millis(120);
/// The same if it has succeeded without a write, and each time once it has gone on working.
pub const LINGER: Duration = Duration::from_millis(500);
/// Names in paths can make routes without end.
const MOST_LINGERING_ROUTES: usize = 150;
/// The suite is ended when it has sent nothing for this many times `--timeout`.
const IDLE: u32 = 10;
const GLANCE: Duration = Duration::from_millis(25);

enum Event {
    Arrived(u64, Message, oneshot::Sender<()>),
    Ended(u64, Exchange),
}

struct Gate {
    events: mpsc::UnboundedSender<Event>,
    count: Cell<u64>,
}

#[async_trait(?Send)]
impl HttpTap for Gate {
    fn may_be_greeted(&self) -> bool {
        false
    }

    async fn admit(self: Rc<Self>, request: &Message) -> Done {
        let number = self.count.replace(self.count.get() + 1);
        let (go, turn) = oneshot::channel();
        let _ = self.events.send(Event::Arrived(number, request.clone(), go));
        let _ = turn.await;
        Box::new(move |exchange| drop(self.events.send(Event::Ended(number, exchange))))
    }
}

/// The request that has the service to itself.
struct Turn {
    number: u64,
    request: Message,
    before: Moment,
    began: Instant,
}

struct Recorder<'r, 'a> {
    host: &'r mut Host<'a>,
    recording: &'r mut Recording,
    waiting: VecDeque<(u64, Message, oneshot::Sender<()>)>,
    turn: Option<Turn>,
    /// By route and class of status, whether it goes on working after its reply.
    works_late: HashMap<(String, Option<u16>), bool>,
    /// When the last turn ended, unless its request is still under way.
    rests_since: Option<Instant>,
}

/// The service must be running. Gives a warning if the suite did not pass.
pub async fn record(
    host: &mut Host<'_>,
    suite: &[String],
    deadline: Option<Instant>,
    recording: &mut Recording,
    user: &User,
) -> Run<Option<String>> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let output = host.site.output("suite")?;
    let process = start(host, suite, &output, Gate { events, count: 0.into() })?;
    user.say("recording the suite's requests");
    let idle = host.stage.waits.timeout * IDLE;
    let mut last = Instant::now();
    let mut recorder = Recorder {
        host,
        recording,
        waiting: VecDeque::new(),
        turn: None,
        works_late: HashMap::new(),
        rests_since: Some(last),
    };
    let exit = loop {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Stop::OutOfTime);
        }
        match tokio::time::timeout(GLANCE, inbox.recv()).await.ok().flatten() {
            Some(event) => {
                recorder.take(event).await?;
                last = Instant::now();
            }
            None if process.exit().is_some() || last.elapsed() > idle => break process.exit(),
            None => {}
        }
        recorder.let_one_through().await?;
        user.notices
            .progress(&format!("{} recorded", counted(recorder.recording.requests as u64, "request")), f64::NAN);
    };
    user.notices.progress_ended();
    recorder.pass_the_turn();
    recorder.end_the_rest();
    let Recorder { host, recording, .. } = recorder;
    host.stage.wire.set_strays_aside();
    host.stage.lanes[0].mode.set(Mode::Idle);
    host.mark().move_on().await?;
    recording.join_alike();
    let ending =
        exit.map_or(format!("sent nothing for {}, and was ended", crate::text::span(idle)), |_| how_it_ended(exit));
    if recording.routes.is_empty() {
        let help = format!(
            "it must call the address in BASE_URL, or the port in PORT or {{port}}, and no other; {}",
            output.hint()
        );
        return Err(Problem::inconclusive(format!("the suite {ending}, and sent no HTTP request to the service"))
            .help(help)
            .into());
    }
    recording.has_suite_failed = exit != Some(0);
    recording.has_refusals = host.site.network().has_refused();
    recording.has_other_protocol = host.saw_other_protocol();
    let warning = format!("the suite {ending}; its requests are used all the same, and {}", output.hint());
    Ok(recording.has_suite_failed.then_some(warning))
}

/// The suite has a way of its own to the database, so what it writes there is no part of any request.
fn start(host: &Host, suite: &[String], output: &Output, gate: Gate) -> Result<Process> {
    let served = host.seats[0].served.as_ref().ok_or_else(|| Problem::mistake("lab api needs --serve"))?;
    served.http.link.tap.replace(Rc::new(gate));
    let words: Vec<String> = suite.iter().map(|word| word.replace("{port}", &served.http.port.to_string())).collect();
    host.site.entrance.start(&words, &served.address(), &output.inlet, &output.inlet)
}

impl Recorder<'_, '_> {
    async fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Arrived(_, request, _) if has_header(&request, UPGRADE, "websocket") => {
                self.recording.add_passed(&request, Untried::WebSocket)
            }
            Event::Arrived(number, request, go) => self.waiting.push_back((number, request, go)),
            Event::Ended(number, exchange) => {
                learn_secrets(&exchange);
                if let Some(turn) = self.turn.take_if(|turn| turn.number == number) {
                    self.end(turn, exchange).await?;
                }
            }
        }
        Ok(())
    }

    async fn let_one_through(&mut self) -> Result<()> {
        if !self.waiting.is_empty() && self.turn.as_ref().is_some_and(|turn| turn.began.elapsed() > self.patience(turn))
        {
            self.pass_the_turn();
        }
        while self.turn.is_none()
            && let Some((number, request, go)) = self.waiting.pop_front()
        {
            let (before, _) = self.host.mark().move_on().await?;
            self.end_the_rest();
            let lane = &self.host.stage.lanes[0];
            lane.wire.begin_trial(None, Default::default());
            lane.begin_trial(&[]);
            // Its caller may have given up.
            if go.send(()).is_ok() {
                lane.mode.set(Mode::Watching);
                lane.is_called.set(true);
                self.turn = Some(Turn { number, request, before, began: Instant::now() });
            }
        }
        Ok(())
    }

    fn has_written(&self) -> bool {
        self.host.stage.wire.steps().iter().any(|step| step.has_written() && !step.is_background)
    }

    /// How long a request may keep others waiting.
    fn patience(&self, turn: &Turn) -> Duration {
        if self.has_written() {
            LONG_POLL.max(self.host.stage.wire.longest_loss)
        } else if turn.request.method.is_safe() && has_header(&turn.request, ACCEPT, "text/event-stream") {
            SUBSCRIPTION
        } else {
            LONG_POLL
        }
    }

    fn pass_the_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.add_without_end(&turn.request);
        }
    }

    fn add_without_end(&mut self, request: &Message) {
        self.recording
            .add_passed(request, if self.has_written() { Untried::WroteWithoutEnd } else { Untried::LongPoll });
    }

    /// What has come well after the last request is no request's work.
    fn end_the_rest(&mut self) {
        if let Some(time) = self.rests_since.take() {
            self.host.stage.wire.note_rest_since(time + LINGER);
        }
    }

    async fn end(&mut self, turn: Turn, exchange: Exchange) -> Result<()> {
        let lane = self.host.stage.lanes[0].clone();
        let host = &*self.host;
        let seat = &host.seats[0];
        if exchange.status().is_some_and(|status| status < 400)
            && !exchange.request.method.is_safe()
            && !seat.entrance.has_had_a_client()
        {
            return Err(host.site.options.never_connected(&host.service_hint()));
        }
        if seat.has_lost_its_service() {
            return Err(Problem::inconclusive(format!("the service ended at {}", exchange.request.line()))
                .help(host.service_hint()));
        }
        if self.recording.requests >= MOST_REQUESTS {
            let problem = Problem::inconclusive(format!(
                "the suite sends more than the limit of {} requests",
                thousands(MOST_REQUESTS as u64)
            ));
            return Err(problem.help("run a part of it: lab tries only a few requests of each route"));
        }
        lane.is_called.set(false);
        let works_late = self.linger(&exchange).await;
        lane.mode.set(Mode::Idle);
        self.rests_since = Some(Instant::now());
        if exchange.response.as_ref().is_some_and(|response| !response.is_whole) {
            self.add_without_end(&exchange.request);
            return Ok(());
        }
        let steps = lane.wire.steps().clone();
        let (_, counts) = self.host.mark().move_on().await?;
        let network = self.host.site.network();
        let refusal = if network.has_refused_since(turn.began) {
            Some(Refused::DuringIt)
        } else {
            network.has_refused().then_some(Refused::Earlier)
        };
        self.recording.add(Recorded { exchange, before: turn.before, steps, counts, refusal, works_late });
        Ok(())
    }

    /// Waits for what a request does after its reply, and says whether it did anything.
    async fn linger(&mut self, exchange: &Exchange) -> bool {
        let lane = &self.host.stage.lanes[0];
        let settle = self.host.stage.waits.settle;
        let class = exchange.status().map(|status| status / 100);
        let key = (route(&exchange.request, |_| false), class);
        let is_first = self.works_late.len() < MOST_LINGERING_ROUTES && !exchange.request.method.is_safe();
        let mut linger = match self.works_late.get(&key) {
            Some(true) => settle.unwrap_or(LINGER),
            None if is_first && class == Some(2) && !self.has_written() => settle.unwrap_or(LINGER),
            None if is_first => settle.unwrap_or(FIRST_LINGER),
            _ => Duration::ZERO,
        };
        let at_the_reply = lane.steps.get();
        let mut seen = at_the_reply;
        let mut since = Instant::now();
        let is_over = async || {
            if lane.steps.get() != seen {
                seen = lane.steps.get();
                since = Instant::now();
                linger = linger.max(LINGER);
            }
            (since.elapsed() >= linger && lane.unanswered().is_empty() && !lane.has_live_transaction()).then_some(())
        };
        crate::wait::briskly(lane.wire.longest_loss, is_over).await;
        let works_late = seen > at_the_reply;
        if !linger.is_zero() {
            *self.works_late.entry(key).or_default() |= works_late;
        }
        works_late
    }
}

fn has_header(request: &Message, name: HeaderName, value: &str) -> bool {
    request.headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
}
