//! What faults act on, and how they allow for one another.

use std::cell::RefCell;
use std::rc::Rc;

use bson::Document;

use super::{Fault, Journal, ReplyLosses, Undo};
use crate::cluster::{Deployment, Down, Sampler};
use crate::mongo::{Failure, FailureKind};
use crate::problem::{Problem, Result};
use crate::saving::TrialLog;

pub struct FaultContext {
    pub deployment: Rc<Deployment>,
    pub log: Rc<TrialLog>,
    pub sampler: Rc<Sampler>,
    pub journal: Rc<Journal>,
    /// The `appName` of the trial's connections.
    pub app_name: String,
    /// Present if the trial's connections go through the proxy.
    pub reply_losses: Option<Rc<ReplyLosses>>,
    pub(super) active: RefCell<Vec<Rc<dyn Fault>>>,
    /// The settings in force, and on which members. A member forgets them when it is killed.
    pub(super) settings: RefCell<Vec<(Vec<usize>, Document)>>,
    /// Commands that wait for a paused member to come back.
    deferred: RefCell<Vec<(usize, Document)>>,
}

impl FaultContext {
    pub fn new(
        journal: Rc<Journal>,
        log: Rc<TrialLog>,
        sampler: Rc<Sampler>,
        app_name: String,
        reply_losses: Option<Rc<ReplyLosses>>,
    ) -> Self {
        Self {
            deployment: journal.deployment.clone(),
            log,
            sampler,
            journal,
            app_name,
            reply_losses,
            active: Default::default(),
            settings: Default::default(),
            deferred: Default::default(),
        }
    }

    pub(super) fn keep_in_force(&self, members: Vec<usize>, order: &Document) {
        self.settings.borrow_mut().push((members, order.clone()));
    }

    /// There is no reply from a member that is down.
    pub(super) async fn send(&self, member: usize, command: Document) -> Result<Option<Document>, Failure> {
        let node = &self.deployment.nodes[member];
        match node.down.get() {
            None => return node.command(command).await.map(Some),
            Some(Down::Paused) => self.deferred.borrow_mut().push((member, command)),
            Some(Down::Killed) => {}
        }
        Ok(None)
    }

    pub(super) fn withdraw(&self, order: &Document) {
        let mut settings = self.settings.borrow_mut();
        if let Some(index) = settings.iter().rposition(|(_, each)| each == order) {
            settings.remove(index);
        }
    }

    /// Collects what is about to become unreachable, and marks the members as down.
    pub(super) async fn take_down(&self, members: &[usize], down: Down) -> Result<()> {
        self.journal.note(Undo::Revive)?;
        let active = self.active.borrow().clone();
        for fault in &active {
            fault.look(self).await;
        }
        // Last, to leave the least time in which the counters can still move.
        self.sampler.sample().await;
        for &member in members.iter() {
            self.deployment.nodes[member].down.set(Some(down));
        }
        Ok(())
    }

    /// Tells a member that is back what it missed.
    pub(super) async fn restore_member(&self, member: usize) -> Result<()> {
        let missed: Vec<Document> = match self.deployment.nodes[member].down.take() {
            Some(Down::Killed) => self
                .settings
                .borrow()
                .iter()
                .filter(|(on, _)| on.contains(&member))
                .map(|(_, order)| order.clone())
                .collect(),
            _ => {
                self.deferred.borrow_mut().extract_if(.., |(to, _)| *to == member).map(|(_, command)| command).collect()
            }
        };
        for command in missed {
            self.send(member, command)
                .await
                .map_err(|failure| self.refusal("restoring a member's settings", failure))?;
        }
        Ok(())
    }

    /// What it means that a server would not do `what`.
    pub(super) fn refusal(&self, what: &str, failure: Failure) -> Problem {
        match failure.kind {
            FailureKind::Server if self.deployment.is_own() => {
                Problem::mistake(format!("{what} was refused: {failure}"))
            }
            FailureKind::Server => Problem::inconclusive(format!("this deployment does not allow {what}: {failure}")),
            _ => Problem::trouble(format!("{what} failed: {failure}")),
        }
    }
}
