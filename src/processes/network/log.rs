//! What has become of a run's connections, and how to tell the user.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::text::listed;

#[derive(Default)]
pub struct Log {
    /// Each with when it last happened.
    obstacles: IndexMap<Obstacle, Instant>,
    /// The servers outside the run that have been reached.
    pub reached: BTreeSet<String>,
    pub has_used_containers: bool,
    /// Something of which the processes can have only one, as in "port 3000".
    pub shared: Option<String>,
}

/// Something that would have worked without `lab`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    Refused(Refusal),
    /// MongoDB at this place, as in "db.test:27017, behind TLS".
    Unanswerable(String),
    FailedLogin,
    /// Linux does not show where this program connects.
    Hidden(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    pub address: SocketAddr,
    /// As `--allow` takes it.
    pub name: String,
    /// If it is a proxy, the server that was asked for.
    pub behind: Option<String>,
    pub is_tls: bool,
}

impl Log {
    pub fn add(&mut self, obstacle: Obstacle) {
        self.obstacles.insert(obstacle, Instant::now());
    }

    /// A driver that was too slow with its first message has come back, and was answered.
    pub fn withdraw(&mut self, address: SocketAddr) {
        self.obstacles.retain(|obstacle, _| !matches!(obstacle, Obstacle::Refused(it) if it.address == address));
    }

    pub fn last_obstacle(&self) -> Option<Instant> {
        self.obstacles.values().max().copied()
    }

    pub fn has_hidden_process(&self) -> bool {
        self.obstacles.keys().any(|obstacle| matches!(obstacle, Obstacle::Hidden(_)))
    }

    /// A sentence for all that was refused, and one for each other obstacle. `variable` has the connection string.
    pub fn obstacles(&self, variable: &str) -> Vec<String> {
        let mut refusals = Vec::new();
        let mut sentences = Vec::new();
        for obstacle in self.obstacles.keys() {
            match obstacle {
                Obstacle::Refused(refusal) => refusals.push(refusal),
                Obstacle::Unanswerable(place) => sentences.push(format!(
                    "lab refused MongoDB at {place}, since it cannot answer there: take the connection string from \
                     {variable}, or from the variable that --env names"
                )),
                Obstacle::FailedLogin => sentences
                    .push("a login failed on lab's cluster: make it work with --mongo-login NAME:PASSWORD".to_owned()),
                Obstacle::Hidden(program) => sentences.push(format!(
                    "Linux does not let lab see where {program} connects, so lab refused it: that is so for a process \
                     that changes its user or hides its memory, and --allow all lets every connection pass"
                )),
            }
        }
        refused(&refusals).into_iter().chain(sentences).collect()
    }
}

/// An address may have been asked for with a name and without one, and a name may have several addresses.
fn refused(refusals: &[&Refusal]) -> Option<String> {
    let is_bare = |refusal: &Refusal| refusal.name == refusal.address.to_string();
    let best_names = refusals.iter().sorted_by_key(|it| is_bare(it)).unique_by(|it| it.address);
    let flags =
        best_names.map(|it| it.name.as_str()).unique().map(|name| format!("--allow {}", shell_words::quote(name)));
    let flags = flags.collect_vec();
    let behind = refusals.iter().filter_map(|it| it.behind.as_ref()).unique().collect_vec();
    let proxies = if behind.is_empty() { String::new() } else { format!(" (through a proxy, to {})", listed(&behind)) };
    let (servers, them) = match flags.len() {
        0 => return None,
        1 => ("a server".to_owned(), "it"),
        count => (format!("{count} servers"), "them"),
    };
    let flags = flags.join(" ");
    let caution = if refusals.iter().any(|it| it.is_tls) {
        " Allow no MongoDB server: lab cannot tell one behind TLS."
    } else {
        ""
    };
    Some(format!(
        "lab refused to connect to {servers} outside the run{proxies}.{caution} If every trial may call {them}, add {flags}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(address: &str, name: &str) -> Obstacle {
        Obstacle::Refused(Refusal {
            address: address.parse().unwrap(),
            name: name.to_owned(),
            behind: None,
            is_tls: false,
        })
    }

    #[test]
    fn each_server_is_named_once_and_by_its_name_if_that_was_seen() {
        let mut log = Log::default();
        for (address, name) in
            [("10.0.0.1:1", "10.0.0.1:1"), ("10.0.0.1:1", "a:1"), ("10.0.0.2:1", "a:1"), ("10.0.0.3:1", "10.0.0.3:1")]
        {
            log.add(refusal(address, name));
        }
        assert!(log.obstacles("")[0].ends_with("add --allow a:1 --allow 10.0.0.3:1"), "{:?}", log.obstacles(""));
    }

    #[test]
    fn a_refusal_is_withdrawn_when_its_address_turns_out_to_be_mongodbs() {
        let mut log = Log::default();
        log.add(refusal("10.0.0.1:1", "10.0.0.1:1"));
        log.withdraw("10.0.0.1:1".parse().unwrap());
        assert_eq!((log.obstacles(""), log.last_obstacle()), (Vec::new(), None));
    }
}
