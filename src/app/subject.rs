//! The program, or the service and its caller, from one trial to the next.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::AppOptions;
use super::tap::{FaultTap, Rules};
use crate::data::Mark;
use crate::problem::Result;
use crate::proxy::Proxy;
use crate::world::{Observed, Output, Process, Service, Site};

pub struct Subject<'a> {
    pub options: &'a AppOptions,
    pub site: Site<'a>,
    pub tap: Rc<FaultTap>,
    uri: String,
    running: Rc<RefCell<Running>>,
    served: Option<Served>,
    has_run: bool,
    pub proxy: Proxy,
}

/// What a crash kills.
#[derive(Default)]
struct Running {
    service: Option<Service>,
    program: Option<Rc<Process>>,
}

struct Served {
    output: Output,
    /// From before the service started.
    after_setup: Mark,
    /// From when it was ready, while no trial has it.
    ready: Option<Mark>,
}

/// One trial's data, for one call and perhaps a second.
pub struct Round {
    pub output: Output,
    /// The service died and was started again.
    pub was_restarted: bool,
    mark: Mark,
    began: bson::DateTime,
    effects: Vec<String>,
}

impl<'a> Subject<'a> {
    pub async fn new(options: &'a AppOptions, site: Site<'a>) -> Result<Self> {
        let tap = Rc::new(FaultTap::new(Rules {
            client: site.deployment.client.clone(),
            ignored: options.program.ignored.clone(),
            is_test_suite: options.is_test_suite,
            is_service: options.program.serve.is_some(),
            orphan_time: site.orphan_time(),
        }));
        let running = Rc::<RefCell<Running>>::default();
        let victim = Rc::downgrade(&running);
        *tap.kill.borrow_mut() = Box::new(move || {
            let Some(victim) = victim.upgrade() else { return };
            let Running { service, program } = &*victim.borrow();
            service.as_ref().map(|service| &service.process).or(program.as_deref()).into_iter().for_each(Process::kill);
        });
        let (proxy, uri) = site.proxy(tap.clone()).await?;
        let mut served = None;
        if options.program.serve.is_some() {
            let output = site.output("service")?;
            site.set_up(&output).await?;
            served = Some(Served { output, after_setup: site.mark().await?, ready: None });
        }
        Ok(Self { options, site, tap, uri, running, served, has_run: false, proxy })
    }

    pub fn is_service(&self) -> bool {
        self.served.is_some()
    }

    /// A service with a change stream would see the data being put back.
    pub fn restarts(&self) -> bool {
        self.options.program.restart || self.tap.saw_change_stream.get()
    }

    fn variables(&self) -> [(&str, String); 1] {
        [(&self.options.program.variable, self.uri.clone())]
    }

    /// What it does while starting gets no fault.
    async fn start_service(&self) -> Result<()> {
        let (Some(served), Some(command)) = (&self.served, &self.options.program.serve) else { return Ok(()) };
        self.running.borrow_mut().service = None;
        self.site.end_transactions().await?;
        let service = self
            .tap
            .unwatched(Service::start(&self.options.program, command, &self.variables(), &served.output))
            .await?;
        self.running.borrow_mut().service = Some(service);
        Ok(())
    }

    /// Puts the data as it is before every run. `name` is that of the file that gets the output.
    pub async fn begin(&mut self, name: &str) -> Result<Round> {
        let (output, began, restarts) = (self.site.output(name)?, bson::DateTime::now(), self.restarts());
        let mark = match &mut self.served {
            None => self.site.set_up(&output).await.and(self.site.mark().await)?,
            Some(served) => {
                served.output.note(name);
                match served.ready.take().filter(|_| !restarts) {
                    Some(mut mark) => {
                        self.site.await_transactions().await.and(mark.restore(false).await).map(|()| mark)?
                    }
                    None => {
                        self.running.borrow_mut().service = None;
                        self.site.end_transactions().await?;
                        served.after_setup.restore(true).await?;
                        self.start_service().await?;
                        self.site.settle(&mut self.site.mark().await?, self.options.program.settle).await?;
                        self.site.mark().await?
                    }
                }
            }
        };
        let effects = self
            .site
            .effects(!std::mem::replace(&mut self.has_run, true) || self.options.program.setup.is_some(), &output)
            .await?;
        Ok(Round { output, was_restarted: false, mark, began, effects })
    }

    pub fn end(&mut self, round: Round) {
        if let Some(served) = &mut self.served {
            served.ready = Some(round.mark);
        }
    }

    /// Runs the program, and waits until no data has changed for `quiet`. `None` if it ran past the timeout.
    pub async fn call(&self, round: &mut Round, quiet: Duration) -> Result<Option<i32>> {
        let outputs = [&round.output.inlet; 2];
        let program = Rc::new(Service::call(
            self.running.borrow().service.as_ref(),
            &self.options.command,
            &self.variables(),
            outputs,
        )?);
        self.running.borrow_mut().program = Some(program.clone());
        let exit = program.wait(self.options.program.timeout).await;
        if !self.is_service() {
            self.site.end_transactions().await?;
        } else if exit.is_none() {
            // Its request may still be stuck in there, and would spoil the next trial.
            self.start_service().await?;
        }
        self.settle(round, quiet).await.map(|()| exit)
    }

    /// Starts a service that has died again, as a supervisor would.
    pub async fn settle(&self, round: &mut Round, quiet: Duration) -> Result<()> {
        for _ in 0..3 {
            self.site.settle(&mut round.mark, quiet).await?;
            if self.running.borrow().service.as_ref().is_none_or(|service| service.process.exit().is_none()) {
                break;
            }
            round.was_restarted = true;
            self.start_service().await?;
        }
        Ok(())
    }

    pub async fn observe(&self, round: &mut Round) -> Result<Observed> {
        self.site.observe(&mut round.mark, round.began, &round.effects, &round.output).await
    }

    pub fn service_hint(&self) -> String {
        self.served
            .as_ref()
            .map(|served| format!("; the service's {}", served.output.hint().trim_start_matches("its ")))
            .unwrap_or_default()
    }
}
