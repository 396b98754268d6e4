//! Decides where a connection goes. docs/connections.md has the same rules as a table.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::first_message::FirstMessage;
use crate::processes::connection_string::{ConnectionString, Server};

const MONGODB_PORTS: RangeInclusive<u16> = 27_000..=27_099;
const NAME_LOOKUPS: u16 = 53;
const SILENCE: Duration = Duration::from_millis(200);
/// A driver on a busy machine may take long over its first message, and MongoDB never speaks first.
const A_DRIVERS_SILENCE: Duration = Duration::from_secs(10);

/// What is known of the TCP address that a process asks for, if that is not one of `lab`'s.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    pub port: u16,
    pub owner: Owner,
    pub is_allowed: bool,
    /// The port is 27017 or that of a known connection string, or a driver has asked for this address before.
    pub has_mongodb_port: bool,
    /// It is another machine, and a known connection string names it.
    pub is_mongodb_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// A process that `lab` has started for the user listens there.
    TheRun,
    /// Something else on this machine does.
    AnotherProcess,
    /// It is on this machine, and nothing listens there.
    Nobody,
    AnotherMachine,
    /// `lab` has not looked.
    Unknown,
}

/// What happens when a process calls `connect`.
#[derive(Debug, PartialEq)]
pub enum AtConnect {
    /// It fails, as it does without `lab`.
    Closed,
    /// `lab` takes the connection, and waits this long for a first message.
    Listen(Duration),
    /// `lab` takes it, and also connects to the server, which may speak first. No byte is sent yet.
    ListenToBoth,
}

/// Where a connection goes that `lab` has taken.
#[derive(Debug, PartialEq)]
pub enum Route {
    Cluster,
    /// To the server that it asked for.
    Server,
    Refused,
    /// It is taken for MongoDB, in a form that `lab` cannot answer.
    RefusedAsMongoDb,
}

impl Destination {
    fn may_be_contacted(&self) -> bool {
        self.is_allowed || self.owner == Owner::TheRun || self.port == NAME_LOOKUPS
    }

    fn is_likely_mongodb(&self) -> bool {
        self.has_mongodb_port || MONGODB_PORTS.contains(&self.port)
    }

    pub fn at_connect(&self) -> AtConnect {
        if self.has_mongodb_port {
            AtConnect::Listen(A_DRIVERS_SILENCE)
        } else if self.may_be_contacted() {
            AtConnect::ListenToBoth
        } else if self.owner == Owner::Nobody {
            AtConnect::Closed
        } else if self.is_likely_mongodb() {
            AtConnect::Listen(A_DRIVERS_SILENCE)
        } else {
            AtConnect::Listen(SILENCE)
        }
    }

    pub fn route(&self, message: &FirstMessage) -> Route {
        match message {
            FirstMessage::MongoDb => Route::Cluster,
            FirstMessage::Tls(_) if self.is_likely_mongodb() || self.is_mongodb_host => Route::RefusedAsMongoDb,
            // A script that waits for MongoDB's port to open needs nothing more, and `lab`'s cluster is open.
            FirstMessage::Silence if self.has_mongodb_port => Route::Cluster,
            _ if self.may_be_contacted() => Route::Server,
            _ => Route::Refused,
        }
    }
}

/// Whether a Unix socket with this file name is MongoDB's. Any other passes.
pub fn is_mongodb_socket(name: &str, known: &[ConnectionString]) -> bool {
    let mut servers = known.iter().flat_map(|string| &string.servers);
    name.starts_with("mongodb-") && name.ends_with(".sock")
        || servers.any(|server| matches!(server, Server::Socket(known) if known == name))
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    const OWNERS: [Owner; 4] = [Owner::TheRun, Owner::AnotherProcess, Owner::Nobody, Owner::AnotherMachine];
    const TLS: FirstMessage = FirstMessage::Tls(None);

    fn at(owner: Owner, port: u16) -> Destination {
        Destination { port, owner, is_allowed: false, has_mongodb_port: port == 27017, is_mongodb_host: false }
    }

    fn allowed(owner: Owner, port: u16) -> Destination {
        Destination { is_allowed: true, ..at(owner, port) }
    }

    #[test]
    fn mongodb_goes_to_the_cluster_wherever_it_was_meant_to_go() {
        for (owner, port) in iproduct!(OWNERS, [53, 443, 27017, 27018]) {
            assert_eq!(at(owner, port).route(&FirstMessage::MongoDb), Route::Cluster);
            assert_eq!(allowed(owner, port).route(&FirstMessage::MongoDb), Route::Cluster);
        }
    }

    #[test]
    fn tls_where_mongodb_is_likely_is_refused_even_if_it_is_allowed() {
        let elsewhere = allowed(Owner::AnotherMachine, 443);
        for destination in [
            allowed(Owner::AnotherProcess, 27000),
            allowed(Owner::AnotherMachine, 27099),
            Destination { has_mongodb_port: true, ..elsewhere },
            Destination { is_mongodb_host: true, ..elsewhere },
        ] {
            assert_eq!(destination.route(&TLS), Route::RefusedAsMongoDb);
        }
        assert_eq!(elsewhere.route(&TLS), Route::Server);
        assert_eq!(allowed(Owner::AnotherMachine, 27100).route(&TLS), Route::Server);
    }

    #[test]
    fn the_runs_own_ports_name_lookups_and_what_is_allowed_pass() {
        for destination in [at(Owner::TheRun, 8000), at(Owner::AnotherMachine, 53), allowed(Owner::AnotherMachine, 25)]
        {
            assert_eq!(destination.at_connect(), AtConnect::ListenToBoth);
            assert_eq!(destination.route(&FirstMessage::Other), Route::Server);
        }
    }

    #[test]
    fn anything_else_is_never_contacted() {
        let messages = [FirstMessage::Other, FirstMessage::Silence, FirstMessage::Proxied(String::new()), TLS];
        for (owner, message) in iproduct!([Owner::AnotherProcess, Owner::AnotherMachine], messages) {
            assert_eq!(at(owner, 6379).at_connect(), AtConnect::Listen(SILENCE));
            assert_eq!(at(owner, 6379).route(&message), Route::Refused);
        }
    }

    #[test]
    fn a_closed_port_stays_closed_unless_it_is_mongodbs() {
        assert_eq!(at(Owner::Nobody, 6379).at_connect(), AtConnect::Closed);
        assert_eq!(at(Owner::Nobody, 27018).at_connect(), AtConnect::Closed);
        for destination in [at(Owner::Nobody, 27017), allowed(Owner::AnotherProcess, 27017)] {
            assert_eq!(destination.at_connect(), AtConnect::Listen(A_DRIVERS_SILENCE));
            assert_eq!(destination.route(&FirstMessage::Silence), Route::Cluster);
        }
    }

    #[test]
    fn a_socket_is_mongodbs_by_its_name_or_by_a_connection_string() {
        let known: Vec<_> = ConnectionString::all_in("mongodb://%2Frun%2Fdb.sock").collect();
        let names = ["mongodb-27017.sock", "db.sock", "redis.sock"];
        assert_eq!(names.map(|name| is_mongodb_socket(name, &known)), [true, true, false]);
    }
}
