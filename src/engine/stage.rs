//! Actors whose commands go to a real cluster, and their ways there.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::{Renewal, Start, Subject, Trial, Waits};
use crate::cluster::Deployment;
use crate::data::{Mark, Moment};
use crate::explore::Call;
use crate::hook::Locator;
use crate::problem::Result;
use crate::proxy::{ClusterFacts, Lane, Wire};
use crate::trace::{Checks, End, Observed, Trace};

/// A scenario's functions, the user's programs, or recorded requests. On a stage they are a [`super::World`].
pub trait Actors {
    /// Puts the data back as it is before every trial of its scene. `start` stands in place of the trial's own.
    async fn reset(&mut self, trial: &Trial<'_>, start: Start) -> Result<()>;
    /// Set at the last reset.
    fn mark(&mut self) -> &mut Mark;
    fn call(&mut self, actor: usize) -> Result<Call>;
    /// Clears up after a call. True if its service had died, and has been started again.
    async fn recover(&mut self, actor: usize, end: &End) -> Result<bool>;
    async fn observe(&mut self) -> Result<Observed>;
    async fn verify(&mut self, trace: &Trace) -> Result<Checks>;
    fn hint(&self, actor: usize) -> String;

    fn control(&self, _scene: usize, _actor: usize) -> Option<usize> {
        None
    }

    async fn renew(&mut self, _scene: usize, _actor: usize, _: Renewal) -> Result<bool> {
        Ok(false)
    }

    /// See [`super::World::go_on_in`].
    async fn go_on_in(&mut self, _scene: usize) -> Result<()> {
        Ok(())
    }

    /// See [`super::World::may_have_twins`].
    async fn may_have_twins(&mut self, namespace: &str, fields: &BTreeSet<String>) -> bool {
        self.mark().may_have_had_twins(namespace, fields, (&Moment::default(), &[])).await
    }

    /// Whether [`Start::Anew`] gives a service that remembers nothing.
    fn can_start_anew(&self) -> bool {
        true
    }

    /// Whether it is known that nothing is left running which could send a command.
    async fn is_at_rest(&self) -> bool {
        false
    }

    /// How long a service is known beforehand to go on working after it has replied.
    fn linger(&self, _scene: usize) -> Duration {
        Duration::ZERO
    }
}

/// The ways from the actors to the cluster, and how long to wait for them.
#[derive(Clone)]
pub struct Stage<'a> {
    pub subject: Subject,
    pub deployment: &'a Deployment,
    pub wire: Rc<Wire>,
    pub lanes: Vec<Rc<Lane>>,
    pub names: Vec<String>,
    pub waits: Waits,
    /// `--restart`
    pub always_restarts: bool,
    /// A scenario has none.
    pub locator: Option<Rc<Locator>>,
}

impl<'a> Stage<'a> {
    pub fn new(
        subject: Subject,
        deployment: &'a Deployment,
        names: Vec<String>,
        facts: ClusterFacts,
        waits: Waits,
    ) -> Self {
        let facts = ClusterFacts { is_sharded: deployment.is_sharded, ..facts };
        let wire = Rc::new(Wire::new(&deployment.client, facts, waits.timeout));
        let lanes = (0..names.len()).map(|actor| Lane::new(actor, &wire)).collect();
        Self { subject, deployment, wire, lanes, names, waits, always_restarts: false, locator: None }
    }

    pub fn is_served(&self) -> bool {
        self.subject == Subject::Service
    }

    /// A service with a change stream would see the data being put back.
    pub fn restarts(&self) -> bool {
        self.is_served() && (self.always_restarts || self.wire.saw_change_stream())
    }
}
