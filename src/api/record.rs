//! Runs the suite once, and lets one request through at a time.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hyper::header::{ACCEPT, UPGRADE};
use tokio::sync::{mpsc, oneshot};

use super::routes::{Recorded, Refused, Routes};
use crate::data::Moment;
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{Host, Output, Process, how_it_ended, learn_secrets};
use crate::proxy::Mode;
use crate::proxy::http::{Done, Exchange, HttpTap, Message, route};
use crate::text::{counted, thousands};

pub const MOST_REQUESTS: usize = 50_000;
/// A request that has written nothing, and keeps others waiting for this long, is taken for a long poll.
const LONG_POLL: Duration = Duration::from_secs(2);
/// After the first request of a route, and after each of a route that has then gone on working.
const FIRST_LINGER: Duration = Duration::from_millis(120);
const LINGER: Duration = Duration::from_millis(500);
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
    routes: Routes,
    waiting: VecDeque<(u64, Message, oneshot::Sender<()>)>,
    turn: Option<Turn>,
    /// By route, whether it goes on working after its reply.
    works_late: HashMap<String, bool>,
}

/// Gives the routes, and a warning if the suite did not pass.
pub async fn record(host: &mut Host<'_>, suite: &[String], user: &User) -> Result<(Routes, Option<String>)> {
    host.start_services(1).await?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    let output = host.site.output("suite")?;
    let process = start(host, suite, &output, Gate { events, count: 0.into() })?;
    user.say("recording the suite's requests");
    let idle = host.stage.timeout * IDLE;
    let mut last = Instant::now();
    let mut recorder =
        Recorder { host, routes: Routes::default(), waiting: VecDeque::new(), turn: None, works_late: HashMap::new() };
    let exit = loop {
        match tokio::time::timeout(GLANCE, inbox.recv()).await.ok().flatten() {
            Some(event) => {
                recorder.take(event).await?;
                last = Instant::now();
            }
            None if process.exit().is_some() || last.elapsed() > idle => break process.exit(),
            None => {}
        }
        recorder.let_one_through().await?;
        user.notices.progress(&format!("{} recorded", counted(recorder.routes.requests as u64, "request")), f64::NAN);
    };
    user.notices.progress_ended();
    recorder.pass_the_turn();
    let Recorder { host, mut routes, .. } = recorder;
    host.mark().move_on().await?;
    routes.join_alike();
    let ending =
        exit.map_or(format!("sent nothing for {}, and was ended", crate::text::span(idle)), |_| how_it_ended(exit));
    if routes.all.is_empty() {
        let help = format!(
            "it must call the address in BASE_URL, or the port in PORT or {{port}}, and no other; {}",
            output.hint()
        );
        return Err(
            Problem::inconclusive(format!("the suite {ending}, and sent no HTTP request to the service")).help(help)
        );
    }
    routes.is_suite_hindered = exit != Some(0) && host.site.network().has_refused();
    Ok((
        routes,
        (exit != Some(0))
            .then(|| format!("the suite {ending}; its requests are used all the same, and {}", output.hint())),
    ))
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
            Event::Arrived(_, request, _) if is_a_stream(&request) => {
                self.routes.add_passed(&request, "a WebSocket or a stream of events")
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
        let wire = self.host.stage.wire.clone();
        let has_written = wire.steps.borrow().iter().any(|step| step.has_written());
        let patience = if has_written { LONG_POLL.max(wire.longest_loss) } else { LONG_POLL };
        if !self.waiting.is_empty() && self.turn.as_ref().is_some_and(|turn| turn.began.elapsed() > patience) {
            self.pass_the_turn();
        }
        while self.turn.is_none()
            && let Some((number, request, go)) = self.waiting.pop_front()
        {
            let (before, _) = self.host.mark().move_on().await?;
            let lane = &self.host.stage.lanes[0];
            wire.begin_trial(None);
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

    fn pass_the_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.routes.add_passed(&turn.request, "a long poll, or a request that was as slow");
        }
    }

    async fn end(&mut self, turn: Turn, exchange: Exchange) -> Result<()> {
        let lane = self.host.stage.lanes[0].clone();
        let host = &mut *self.host;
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
        if self.routes.requests >= MOST_REQUESTS {
            let problem = Problem::inconclusive(format!(
                "the suite sends more than the limit of {} requests",
                thousands(MOST_REQUESTS as u64)
            ));
            return Err(problem.help("run a part of it: lab tries only a few requests of each route"));
        }
        lane.is_called.set(false);
        let name = route(&exchange.request, |_| false);
        let is_room = self.works_late.len() < MOST_LINGERING_ROUTES;
        let mut linger = match self.works_late.get(&name) {
            Some(true) => host.stage.settle.unwrap_or(LINGER),
            None if is_room && !exchange.request.method.is_safe() => host.stage.settle.unwrap_or(FIRST_LINGER),
            _ => Duration::ZERO,
        };
        let at_the_reply = lane.steps.get();
        let mut seen = lane.steps.get();
        let mut since = Instant::now();
        let is_over = async || {
            if std::mem::replace(&mut seen, lane.steps.get()) != seen {
                since = Instant::now();
                linger = linger.max(LINGER);
            }
            (since.elapsed() >= linger && lane.unanswered().is_empty() && !lane.has_live_transaction()).then_some(())
        };
        crate::wait::briskly(host.stage.wire.longest_loss, is_over).await;
        if !linger.is_zero() {
            *self.works_late.entry(name).or_default() |= seen > at_the_reply;
        }
        lane.mode.set(Mode::Idle);
        let steps = host.stage.wire.steps.take();
        let (_, counts) = host.mark().move_on().await?;
        let network = host.site.network();
        let refusal = if network.has_refused_since(turn.began) {
            Some(Refused::DuringIt)
        } else {
            network.has_refused().then_some(Refused::Earlier)
        };
        self.routes.add(Recorded { exchange, before: turn.before, steps, counts, refusal });
        Ok(())
    }
}

fn is_a_stream(request: &Message) -> bool {
    let has = |name, value: &str| {
        request.headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
    };
    has(UPGRADE, "websocket") || has(ACCEPT, "text/event-stream")
}
