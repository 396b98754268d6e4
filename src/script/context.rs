//! The trial as a scenario's functions meet it, and the limits of what they may touch.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use mongodb::options::ClientOptions;

use crate::cluster::{Deployment, PATIENCE, options_for_a_trial};
use crate::fault::{Journal, Undo};
use crate::mongo::{self, Reach};
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::saving::TrialLog;
use crate::seed::Seed;

#[derive(Clone)]
pub struct TrialContext {
    pub deployment: Rc<Deployment>,
    pub journal: Rc<Journal>,
    pub log: Rc<TrialLog>,
    pub user: User,
    /// The name of the trial's own database, and the `appName` of its connections.
    pub database: String,
    /// The longest wait for any one operation.
    pub timeout: Duration,
    pub seed: Seed,
    /// The other databases that the trial has written to.
    pub siblings: RefCell<HashSet<String>>,
}

impl TrialContext {
    /// For a client of the trial's own.
    pub fn client_options(&self) -> ClientOptions {
        options_for_a_trial(self.deployment.options.clone(), &self.database, self.timeout)
    }

    /// Refuses an operation that reaches too far, and notes how to take back what it will leave behind.
    pub async fn admit(&self, reach: &Reach) -> Result<()> {
        self.deployment.require_faults(&reach.what)?;
        if let Some(command) = &reach.command {
            self.journal.record_undo(command).await?;
        }
        let is_users =
            |name: &&String| !["admin", "config", "local"].contains(&name.as_str()) && **name != self.database;
        let Some(name) = reach.written.as_ref().filter(is_users) else { return Ok(()) };
        if !self.siblings.borrow_mut().insert(name.clone()) {
            return Ok(());
        }
        if !self.deployment.is_own() {
            self.log.warn("sibling", format!("the scenario wrote to the database {name}, which lab leaves as it is"));
            return Ok(());
        }
        let client = self.deployment.client.clone();
        let existing = mongo::answered(PATIENCE, async move { client.list_database_names().await }).await;
        if existing.or_trouble("cannot list the databases")?.contains(name) {
            return Ok(());
        }
        self.journal.note(Undo::DropDatabase(name.clone()))
    }
}
