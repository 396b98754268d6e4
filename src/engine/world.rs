//! What the engine needs of the thing that it tries.

use std::rc::Rc;
use std::time::Duration;

use crate::cluster::Deployment;
use crate::data::Mark;
use crate::explore::Call;
use crate::problem::Result;
use crate::proxy::{ClusterFacts, Lane, Wire};
use crate::trace::{Checks, End, Observed, Trace};

/// The actors with their data: a scenario's functions, the user's programs, or recorded requests.
pub trait World {
    /// Puts the data back as it is before every trial of `scene`. A world with only one set of calls has only scene 0.
    /// `name` is what the trial's output is kept under.
    async fn reset(&mut self, scene: usize, name: &str, start: Start) -> Result<()>;
    /// Set at the last reset.
    fn mark(&mut self) -> &mut Mark;
    fn call(&mut self, actor: usize) -> Result<Call>;
    /// Clears up after a call. True if its service had died, and has been started again.
    async fn recover(&mut self, actor: usize, end: &End) -> Result<bool>;
    async fn observe(&mut self) -> Result<Observed>;
    /// The user's invariants.
    async fn verify(&mut self, trace: &Trace) -> Result<Checks>;
    /// Where to look when an actor does not do what it should.
    fn hint(&self, actor: usize) -> String;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// A service goes on as the last trial left it.
    AsLeft,
    /// With a service that has met no fault.
    Fresh,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Scenario,
    Program,
    Service,
    /// A service with many routes, each of which gets less time to show work that is late.
    Api,
}

/// The ways from the actors to the cluster, and how long to wait for them.
#[derive(Clone)]
pub struct Stage<'a> {
    pub subject: Subject,
    pub deployment: &'a Deployment,
    pub wire: Rc<Wire>,
    pub lanes: Vec<Rc<Lane>>,
    pub names: Vec<String>,
    pub timeout: Duration,
    /// `--settle`
    pub settle: Option<Duration>,
    /// `--restart`
    pub always_restarts: bool,
}

impl<'a> Stage<'a> {
    pub fn new(
        subject: Subject,
        deployment: &'a Deployment,
        names: Vec<String>,
        facts: ClusterFacts,
        timeout: Duration,
    ) -> Self {
        let wire = Rc::new(Wire::new(
            &deployment.client,
            ClusterFacts { is_sharded: deployment.is_sharded, ..facts },
            timeout,
        ));
        let lanes = (0..names.len()).map(|actor| Lane::new(actor, &wire)).collect();
        Self { subject, deployment, wire, lanes, names, timeout, settle: None, always_restarts: false }
    }

    pub fn is_served(&self) -> bool {
        matches!(self.subject, Subject::Service | Subject::Api)
    }

    /// A service with a change stream would see the data being put back.
    pub fn restarts(&self) -> bool {
        self.is_served() && (self.always_restarts || self.wire.saw_change_stream.get())
    }

    /// Whether a service goes on from one trial to the next, with all that it remembers.
    pub fn lives_on(&self) -> bool {
        self.is_served() && !self.restarts()
    }

    /// What to do about runs that differ although nothing was done to them.
    pub fn help_if_erratic(&self) -> String {
        let help = "a program must do the same each time, and --ignore and --ignore-field leave out what does not";
        match self.subject {
            Subject::Scenario => {
                "an actor must do the same each time; or export `serializable = false`, and judge in `verify`".into()
            }
            _ if self.lives_on() => {
                format!(
                    "a service that remembers the first call needs --restart, and a slow poller a longer --settle; {help}"
                )
            }
            _ => help.to_owned(),
        }
    }
}
