//! Follows one run of a suite, and lets one request through at a time.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::header::{ACCEPT, HeaderName, UPGRADE};

use tokio::sync::{mpsc, oneshot};

use super::recording::{Place, Recorded, Recording, Refused};
use super::untried::Untried;
use crate::data::{Moment, Remains, Writes};
use crate::engine::{Run, Stop};
use crate::hook::{Channel, Sender, Test};
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{Host, Output, Process, how_it_ended, learn_secrets};
use crate::proxy::http::{Exchange, Message, route};
use crate::proxy::{Lane, Mode};
use crate::text::{counted, span, thousands};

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

pub enum Event {
    Arrived(Arrival),
    /// With the number of its arrival. A hook holds the test's own writes back until the sender is dropped.
    Ended(u64, Exchange, Option<oneshot::Sender<()>>),
    /// The tests have started a MongoDB of their own, and wait to find it empty.
    NewServer(oneshot::Sender<()>),
    /// The suite cannot be recorded.
    Obstacle(Problem),
}

/// A request that waits for its turn.
pub struct Arrival {
    pub number: u64,
    pub request: Message,
    pub test: Option<Test>,
    pub go: oneshot::Sender<()>,
    pub hooked: Option<Hooked>,
}

/// Of a request that a hook has reported.
pub struct Hooked {
    pub place: Place,
    pub sender: Sender,
    pub channel: Rc<Channel>,
}

/// A suite while it runs.
pub struct Suite {
    pub process: Process,
    pub output: Rc<Output>,
    pub events: mpsc::UnboundedReceiver<Event>,
}

/// The request that has the service to itself.
struct Turn {
    number: u64,
    request: Message,
    test: Option<Test>,
    place: Option<Place>,
    before: Moment,
    began: Instant,
}

pub struct Recorder<'r, 'a> {
    pub host: &'r mut Host<'a>,
    pub recording: &'r mut Recording,
    suite: &'r mut Suite,
    deadline: Option<Instant>,
    waiting: VecDeque<Arrival>,
    turn: Option<Turn>,
    /// When the last turn ended, unless its request is still under way.
    rests_since: Option<Instant>,
    /// Of what the requests have written.
    remains: Remains,
}

impl<'r, 'a> Recorder<'r, 'a> {
    pub fn new(
        host: &'r mut Host<'a>,
        recording: &'r mut Recording,
        suite: &'r mut Suite,
        deadline: Option<Instant>,
    ) -> Self {
        let rests_since = Some(Instant::now());
        Self {
            host,
            recording,
            suite,
            deadline,
            waiting: VecDeque::new(),
            turn: None,
            rests_since,
            remains: Remains::default(),
        }
    }

    /// Records the whole suite. Gives a warning if it did not pass. `help` is for one that sends no request.
    pub async fn record(mut self, help: &str, user: &User) -> Run<Option<String>> {
        user.say("recording the suite's requests");
        while let Some(arrival) = self.next_in_turn().await? {
            self.let_through(arrival).await?;
            let count = counted(self.recording.requests as u64, "request");
            user.notices.progress(&format!("{count} recorded"), f64::NAN);
        }
        user.notices.progress_ended();
        self.pass_the_turn();
        self.end_the_rest();
        let idle = span(self.longest_silence());
        self.host.stage.wire.set_strays_aside();
        self.host.stage.lanes[0].mode.set(Mode::Idle);
        let (end, _) = self.move_on().await?;
        let Self { host, recording, suite, .. } = self;
        recording.end = end;
        recording.join_alike();
        let exit = suite.process.exit();
        let ending = exit.map_or(format!("sent nothing for {idle}, and was ended"), |_| how_it_ended(exit));
        if recording.routes.is_empty() {
            let problem = Problem::inconclusive(format!("the suite {ending}, and sent no HTTP request to the service"));
            return Err(problem.help(format!("{}; {help}", suite.output.hint())).into());
        }
        recording.has_suite_failed = exit != Some(0);
        recording.has_refusals = host.site.network().has_refused();
        recording.has_other_protocol = host.saw_other_protocol();
        recording.may_lack_commands = host.stage.wire.has_background();

        let warning = format!("the suite {ending}; its requests are used all the same, and {}", suite.output.hint());
        Ok(recording.has_suite_failed.then_some(warning))
    }

    fn longest_silence(&self) -> Duration {
        self.host.stage.waits.timeout * IDLE
    }

    /// Goes on recording until it is another request's turn. There is none when the suite is over.
    pub async fn next_in_turn(&mut self) -> Run<Option<Arrival>> {
        let mut last = Instant::now();
        loop {
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stop::OutOfTime);
            }
            let has_had_its_time = |turn: &Turn| turn.began.elapsed() > self.patience(turn);
            if !self.waiting.is_empty() && self.turn.as_ref().is_some_and(has_had_its_time) {
                self.pass_the_turn();
            }
            if self.turn.is_none() && !self.waiting.is_empty() {
                self.end_the_rest();
                return Ok(self.waiting.pop_front());
            }
            match tokio::time::timeout(GLANCE, self.suite.events.recv()).await.ok().flatten() {
                Some(event) => {
                    self.take(event).await?;
                    last = Instant::now();
                }
                None if self.suite.process.exit().is_some() || last.elapsed() > self.longest_silence() => {
                    return Ok(None);
                }
                None => {}
            }
        }
    }

    pub async fn let_through(&mut self, Arrival { number, request, test, go, hooked }: Arrival) -> Result<()> {
        let (before, by_the_tests) = self.move_on().await?;
        self.remains.remove(&by_the_tests);
        if let Some(test) = &test {
            self.recording.starts_afresh.entry(test.clone()).or_insert_with(|| self.remains.is_empty());
        }
        // Its caller may have given up.
        if go.send(()).is_ok() {
            watch(self.host);
            self.turn =
                Some(Turn { number, request, test, place: hooked.map(|it| it.place), before, began: Instant::now() });
        }
        Ok(())
    }

    /// Gives the data as it is now, and the writes since this was last asked.
    async fn move_on(&mut self) -> Result<(Moment, Writes)> {
        let (now, writes) = self.host.mark().move_on().await?;
        self.recording.ties.learn(&now);
        if let Some(time) = now.time() {
            self.recording.changes.add(&writes.fields, time);
        }
        Ok((now, writes))
    }

    async fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Arrived(Arrival { request, hooked: None, .. }) if has_header(&request, UPGRADE, "websocket") => {
                self.recording.add_passed(&request, Untried::WebSocket)
            }
            Event::Arrived(arrival) => self.waiting.push_back(arrival),
            Event::Ended(number, exchange, _held_back) => {
                learn_secrets(&exchange);
                if let Some(turn) = self.turn.take_if(|turn| turn.number == number) {
                    self.end(turn, exchange).await?;
                }
            }
            Event::NewServer(_waiting) => {
                self.host.start_over().await?;
                self.remains = Remains::default();
                if let Some(time) = self.host.mark().time() {
                    self.recording.changes.add_a_new_start(time);
                }
            }
            Event::Obstacle(problem) => return Err(problem),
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
            && seat.served.is_some()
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
        let (_, writes) = self.move_on().await?;
        self.remains.add(&writes);
        let network = self.host.site.network();
        let refusal = if network.has_refused_since(turn.began) {
            Some(Refused::DuringIt)
        } else {
            network.has_refused().then_some(Refused::Earlier)
        };
        self.recording.add(Recorded {
            exchange,
            test: turn.test,
            place: turn.place,
            before: turn.before,
            steps,
            counts: writes.counts,
            refusal,
            works_late,
        });
        Ok(())
    }

    /// Waits for what a request does after its reply, and says whether it did anything.
    async fn linger(&mut self, exchange: &Exchange) -> bool {
        let lane = &self.host.stage.lanes[0];
        let settle = self.host.stage.waits.settle;
        let class = exchange.status().map(|status| status / 100);
        let key = (route(&exchange.request, |_| false), class);
        let works_late = &self.recording.works_late;
        let is_first = works_late.len() < MOST_LINGERING_ROUTES && !exchange.request.method.is_safe();
        let time = match works_late.get(&key) {
            Some(true) => settle.unwrap_or(LINGER),
            None if is_first && class == Some(2) && !self.has_written() => settle.unwrap_or(LINGER),
            None if is_first => settle.unwrap_or(FIRST_LINGER),
            _ => Duration::ZERO,
        };
        let has_worked = linger(lane, time).await;
        if !time.is_zero() {
            *self.recording.works_late.entry(key).or_default() |= has_worked;
        }
        has_worked
    }
}

/// From now on, the first lane's commands are the steps of a request that meets no fault.
pub fn watch(host: &mut Host) {
    let lane = host.stage.lanes[0].clone();
    lane.wire.begin_trial(host.mark());
    lane.begin_trial(&[]);
    lane.mode.set(Mode::Watching);
    lane.is_called.set(true);
}

/// Waits until a request that has been answered has done nothing for `time`. Says whether it did anything.
pub async fn linger(lane: &Lane, mut time: Duration) -> bool {
    let at_the_reply = lane.steps.get();
    let mut seen = at_the_reply;
    let mut since = Instant::now();
    let is_over = async || {
        if lane.steps.get() != seen {
            seen = lane.steps.get();
            since = Instant::now();
            time = time.max(LINGER);
        }
        (since.elapsed() >= time && lane.unanswered().is_empty() && !lane.has_live_transaction()).then_some(())
    };
    crate::wait::briskly(lane.wire.longest_loss, is_over).await;
    seen > at_the_reply
}

fn has_header(request: &Message, name: HeaderName, value: &str) -> bool {
    request.headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
}
