//! The trial as a scenario's functions meet it, and the limits of what they may touch.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use mongodb::options::ClientOptions;

use crate::cluster::{Deployment, PATIENCE, QUICK};
use crate::fault::{Journal, Undo};
use crate::mongo::{self, Reach, Watch};
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::seed::Seed;
use crate::trial::TrialLog;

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

/// The driver's own default for finding a server, which covers an election.
const LONGEST_SELECTION: Duration = Duration::from_secs(30);
const POOL: u32 = 200;

impl TrialContext {
    /// For a client of the trial's own. The driver's retries on overload are off, so that `lab` sees every attempt.
    pub fn client_options(&self) -> ClientOptions {
        let mut options = self.deployment.options.clone();
        options.max_adaptive_retries = Some(0);
        options.app_name = Some(self.database.clone());
        options.command_event_handler = Some(Watch::handler());
        (options.max_pool_size, options.max_connecting, options.min_pool_size) = (Some(POOL), Some(POOL), None);
        options.server_selection_timeout.get_or_insert(LONGEST_SELECTION.min(self.timeout.max(QUICK)));
        options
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
