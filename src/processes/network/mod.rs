//! Decides where each TCP connection of the user's processes goes.
//!
//! `filter` starts a process so that its `connect` calls come to `lab`. For each, `destination` gathers the facts,
//! `decision` decides, and `carry` passes the bytes on. `log` keeps what the user must be told.

mod allowed;
#[cfg(target_os = "linux")]
mod call;
#[cfg(target_os = "linux")]
mod carry;
mod decision;
#[cfg(target_os = "linux")]
mod destination;
#[cfg(target_os = "linux")]
mod filter;
mod first_message;
mod log;
mod names;
#[cfg(target_os = "linux")]
mod owners;
#[cfg(target_os = "linux")]
mod seccomp;

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Instant;

use regex::Regex;

pub use self::allowed::Allowed;
use self::allowed::Host;
use self::log::{Log, Obstacle};
use super::{Entrance, Inherited, ProgramOptions};
use crate::notice::User;
use crate::problem::{Kind, Problem, Result};
use crate::results::Verdict;
use crate::saving::RunLog;
use crate::text::listed;

const CONTAINERS: &str = "lab does not see the connections of a container, so one can reach any database or server";

/// The rules of one run, and what has come of them.
pub struct Network {
    pub inherited: Inherited,
    allowed: Vec<Allowed>,
    /// The one that gets the connection string.
    variable: String,
    user: User,
    lab_ports: RefCell<HashSet<u16>>,
    /// Those at which `lab`'s cluster has answered.
    mongodb_addresses: RefCell<HashSet<SocketAddr>>,
    /// The sockets whose connections `lab` carries now.
    carried: RefCell<HashSet<u64>>,
    names: names::Names,
    #[cfg(target_os = "linux")]
    owners: owners::Owners,
    log: RefCell<Log>,
}

/// An error if this is Linux, and `lab` cannot see connections on it.
pub fn require_filter() -> Result<()> {
    #[cfg(target_os = "linux")]
    filter::check()?;
    Ok(())
}

/// Starts a process that gets to MongoDB only through `entrance`.
pub fn spawn(command: &mut Command, entrance: &Rc<Entrance>) -> std::io::Result<Child> {
    #[cfg(target_os = "linux")]
    if entrance.cluster.network.is_filtered() {
        return filter::spawn(command, entrance.clone());
    }
    command.spawn()
}

impl Network {
    /// Before anything starts, says what its rules will not cover.
    pub fn prepare(options: &ProgramOptions, user: &User) -> Result<Rc<Self>> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^|[\s;&|(/])(sudo|(?:docker|podman)(?:-compose)?|nerdctl|kubectl)\s")
                .expect("a valid pattern")
        });
        let stand_ins = options.effects.is_some().then_some(Allowed::Server(Host::ThisMachine, None));
        let network = Self {
            inherited: options.inherited.clone(),
            allowed: options.allowed.iter().cloned().chain(stand_ins).collect(),
            variable: options.variable.clone(),
            user: user.clone(),
            lab_ports: RefCell::default(),
            mongodb_addresses: RefCell::default(),
            carried: RefCell::default(),
            names: Default::default(),
            #[cfg(target_os = "linux")]
            owners: Default::default(),
            log: RefCell::default(),
        };
        if !network.is_filtered() {
            let why = if cfg!(target_os = "linux") { "with --allow all" } else { "on a system that is not Linux" };
            user.say(format!("warning: {why}, your processes can reach any database or server"));
            return Ok(Rc::new(network));
        }
        require_filter()?;
        let words = options.commands.iter().flat_map(|command| WORD.captures_iter(command));
        let words: HashSet<String> = words.map(|found| found[1].to_owned()).collect();
        if words.contains("sudo") {
            user.say("warning: sudo gives no rights while lab decides the connections; --allow all turns that off");
        }
        if words.iter().any(|word| word != "sudo") {
            network.note_containers();
        }
        Ok(Rc::new(network))
    }

    fn is_filtered(&self) -> bool {
        cfg!(target_os = "linux") && !self.allowed.contains(&Allowed::All)
    }

    /// A connection to this port of loopback passes unread.
    pub fn add_lab_port(&self, port: u16) {
        self.lab_ports.borrow_mut().insert(port);
    }

    pub fn note_failed_login(&self) {
        self.log.borrow_mut().add(Obstacle::FailedLogin);
    }

    fn note_containers(&self) {
        if !std::mem::replace(&mut self.log.borrow_mut().has_used_containers, true) {
            self.user.say(format!("warning: {CONTAINERS}"));
        }
    }

    /// Whether the processes have a server beside MongoDB, as far as is known.
    pub fn has_other_servers(&self) -> bool {
        !self.allowed.is_empty() || self.log.borrow().shared.is_some()
    }

    /// What two runs of the processes so far would have in common, if they ran side by side.
    pub fn shared(&self) -> Option<String> {
        if !self.is_filtered() {
            Some("servers that lab cannot see".to_owned())
        } else if !self.allowed.is_empty() {
            Some("the servers of --allow".to_owned())
        } else {
            self.log.borrow().shared.clone()
        }
    }

    /// Whether `lab` has refused a connection or a login, so that a failure may be its own doing.
    pub fn has_refused(&self) -> bool {
        self.log.borrow().last_obstacle().is_some()
    }

    pub fn has_refused_since(&self, time: Instant) -> bool {
        self.log.borrow().last_obstacle().is_some_and(|last| last >= time)
    }

    /// For Not tried.
    pub fn left_out(&self) -> Vec<String> {
        let log = self.log.borrow();
        let reached = Vec::from_iter(&log.reached);
        let lines = [
            (!self.is_filtered())
                .then(|| "the state of any other server, which lab neither saw nor put back".to_owned()),
            (!reached.is_empty())
                .then(|| format!("the state of {}, which lab does not put back between trials", listed(&reached))),
            self.has_refused().then(|| "what your code does when a call succeeds that lab has refused".to_owned()),
            log.has_used_containers.then(|| "whatever a container connects to, which lab does not see".to_owned()),
        ];
        lines.into_iter().flatten().collect()
    }

    /// Tells of what was refused: as a likely cause if the run has shown nothing, and otherwise as a warning.
    pub fn explain<T>(&self, stopped: Result<T>, run_log: &mut RunLog) -> Result<T> {
        let log = self.log.borrow();
        let obstacles = log.obstacles(&self.variable);
        let is_inconclusive = match &stopped {
            Ok(_) => run_log.verdict() == Verdict::Inconclusive,
            Err(problem) => problem.kind == Kind::Inconclusive,
        };
        if is_inconclusive && log.has_hidden_process() {
            return Err(Problem::trouble(obstacles.join("; ")));
        }
        for obstacle in obstacles {
            if is_inconclusive { run_log.doubt(obstacle) } else { run_log.warn(obstacle) }
        }
        if run_log.verdict() == Verdict::Violated && self.has_refused() {
            run_log.warn("a finding may come from how your code takes that refusal".to_owned());
        }
        stopped
    }
}
