//! What belongs to one actor: its ways to the cluster, its copy of the service, and the process that is calling.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::service::Service;
use super::{Entrance, Output, Process, Site};
use crate::hook::Locator;
use crate::problem::Result;
use crate::proxy::http::{Done, Exchange, HttpProxy, HttpTap, Message};
use crate::proxy::{Lane, Mode};
use crate::trace::End;

/// A caller may end a moment before the proxy has seen the end of its last answer.
const LAST_ANSWER: Duration = Duration::from_millis(200);

pub struct Seat {
    pub lane: Rc<Lane>,
    /// Of the program, or of the service if there is one.
    pub entrance: Rc<Entrance>,
    /// The variables that load the hook into that.
    pub hook: Vec<(String, String)>,
    pub served: Option<Served>,
    pub running: Rc<RefCell<Running>>,
}

pub struct Served {
    pub output: Output,
    pub http: HttpProxy,
    pub exchanges: Rc<Exchanges>,
    /// The caller has one of its own, so that its connection does not pass for the service's.
    callers_entrance: Rc<Entrance>,
}

/// What a crash kills.
#[derive(Default)]
pub struct Running {
    pub service: Option<Service>,
    pub program: Option<Rc<Process>>,
}

/// The HTTP requests of a call.
#[derive(Default)]
pub struct Exchanges {
    done: RefCell<Vec<Exchange>>,
    open: Cell<usize>,
}

#[async_trait(?Send)]
impl HttpTap for Exchanges {
    async fn admit(self: Rc<Self>, _: &Message) -> Done {
        self.open.update(|open| open + 1);
        Box::new(move |exchange| {
            self.open.update(|open| open - 1);
            self.done.borrow_mut().push(exchange);
        })
    }
}

impl Exchanges {
    /// In the order in which they began.
    pub async fn take(&self) -> Vec<Exchange> {
        crate::wait::briskly(LAST_ANSWER, async || (self.open.get() == 0).then_some(())).await;
        let mut all = self.done.take();
        all.sort_by_key(|exchange| exchange.time.start);
        all
    }

    pub fn forget(&self) {
        self.done.take();
    }
}

impl Seat {
    /// `number` is for an actor that is not alone.
    pub async fn new(
        site: &Site<'_>,
        lane: &Rc<Lane>,
        number: Option<usize>,
        locator: Option<&Locator>,
    ) -> Result<Self> {
        let entrance = site.open_entrance(lane.clone(), number).await?;
        let mut served = None;
        if site.options.serve.is_some() {
            let output = site.output(&number.map_or("service".to_owned(), |number| format!("service-{number}")))?;
            let exchanges = Rc::<Exchanges>::default();
            let http = HttpProxy::start(exchanges.clone()).await?;
            site.network().add_lab_port(http.port);
            served = Some(Served {
                output,
                http,
                exchanges,
                callers_entrance: site.open_entrance(lane.clone(), number).await?,
            });
        }
        let running = Rc::<RefCell<Running>>::default();
        let victim = Rc::downgrade(&running);
        *lane.kill.borrow_mut() = Box::new(move || {
            let Some(victim) = victim.upgrade() else { return };
            let Running { service, program } = &*victim.borrow();
            if let Some(process) = service.as_ref().map(|service| &service.process).or(program.as_deref()) {
                process.kill();
            }
        });
        let hook = locator.map(Locator::variables).unwrap_or_default();
        Ok(Self { lane: lane.clone(), entrance, hook, served, running })
    }

    pub fn callers_entrance(&self) -> &Rc<Entrance> {
        self.served.as_ref().map_or(&self.entrance, |served| &served.callers_entrance)
    }

    /// Of the service and of its proxy.
    pub fn ports(&self) -> [u16; 2] {
        self.served.as_ref().map_or([0; 2], |served| [served.http.link.service_port.get(), served.http.port])
    }

    pub fn stop_service(&self) {
        self.running.borrow_mut().service = None;
    }

    /// What it sends until it is ready means nothing.
    pub async fn start_service(&self, site: &Site<'_>) -> Result<()> {
        let (Some(served), Some(command)) = (&self.served, &site.options.serve) else { return Ok(()) };
        let mode = self.lane.mode.replace(Mode::Open);
        let service = Service::start(site.options, command, &self.entrance, &self.hook, &served.output).await?;
        self.lane.mode.set(mode);
        served.http.link.service_port.set(service.port);
        if self.lane.actor == 0 {
            site.port.set(Some(service.port));
        }
        self.running.borrow_mut().service = Some(service);
        Ok(())
    }

    pub fn has_lost_its_service(&self) -> bool {
        self.running.borrow().service.as_ref().is_some_and(|service| service.process.exit().is_some())
    }

    /// Ends the caller, and starts a service that has died again, as a supervisor would. Says whether it had died.
    pub async fn recover(&self, site: &Site<'_>, end: &End) -> Result<bool> {
        if let Some(program) = self.running.borrow_mut().program.take() {
            program.kill();
        }
        let patience = time_to_die(end);
        let has_died =
            crate::wait::briskly(patience, async || self.has_lost_its_service().then_some(())).await.is_some();
        // A request that got no answer may still be stuck in there, and would spoil the next trial.
        if self.served.is_some() && (has_died || end.answer().is_none()) {
            self.stop_service();
            self.lane.abort_transactions().await;
            self.start_service(site).await?;
        }
        Ok(has_died)
    }
}

/// How long after a call its service may turn out to be dead. Its connections close a moment before it is gone.
pub fn time_to_die(end: &End) -> Duration {
    let was_hung_up_on =
        end.answer().is_some_and(|answer| answer.requests.iter().any(|request| request.status.is_none()));
    if was_hung_up_on { LAST_ANSWER } else { Duration::ZERO }
}

impl Served {
    /// The variables that tell a caller where the service is.
    pub fn address(&self) -> [(String, String); 2] {
        let port = self.http.port;
        [("PORT".to_owned(), port.to_string()), ("BASE_URL".to_owned(), format!("http://127.0.0.1:{port}"))]
    }

    /// "the service's output is in PATH, and ends: …"
    pub fn hint(&self) -> String {
        self.output.hint_of("the service's")
    }
}
