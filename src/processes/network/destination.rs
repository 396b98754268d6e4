//! Gathers what the decision needs to know about an address, and what the user knows it by.

use std::net::{Ipv4Addr, SocketAddr};

use super::allowed::{Allowed, Host, canonical};
use super::decision::{Destination, Owner};
use super::first_message::FirstMessage;
use super::{Network, names};
use crate::processes::connection_string::{DEFAULT_PORT, Server};

/// The one spelling of an address with its port.
pub fn key(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(canonical(address.ip()), address.port())
}

impl Network {
    pub(super) fn is_labs(&self, address: SocketAddr) -> bool {
        canonical(address.ip()) == Ipv4Addr::LOCALHOST && self.lab_ports.borrow().contains(&address.port())
    }

    /// Finding out who listens takes long, and tests open many connections to MongoDB. So where a driver has been before,
    /// it is put off until a first message shows that this is no driver. One that is closed at once may hang up unheard.
    pub(super) async fn destination_at_first(&self, address: SocketAddr) -> Destination {
        if !self.mongodb_addresses.borrow().contains(&key(address)) {
            return self.destination(address).await;
        }
        let owner = Owner::Unknown;
        Destination { port: address.port(), owner, is_allowed: false, has_mongodb_port: true, is_mongodb_host: false }
    }

    async fn destination(&self, address: SocketAddr) -> Destination {
        let port = address.port();
        let owner = self.owners.of(address);
        let is_allowed_as_such = self.hosts_allowed_at(port).any(|host| match host {
            Host::ThisMachine => owner != Owner::AnotherMachine,
            Host::Address(allowed) => canonical(*allowed) == canonical(address.ip()),
            Host::Name(_) => false,
        });
        let is_allowed = is_allowed_as_such
            || owner != Owner::TheRun
                && self.names.first_for(address.ip(), self.names_allowed_at(port)).await.is_some();
        let has_mongodb_port = port == DEFAULT_PORT
            || self.inherited.connection_strings.iter().any(|string| string.has_port(port))
            || self.mongodb_addresses.borrow().contains(&key(address));
        Destination { port, owner, is_allowed, has_mongodb_port, is_mongodb_host: false }
    }

    /// With what its first message shows. TLS checks the name that it asks for, so that counts at any address: a large
    /// site gives `lab` other addresses than it gives the program.
    pub(super) async fn with_message(
        &self,
        mut known: Destination,
        address: SocketAddr,
        message: &FirstMessage,
    ) -> Destination {
        if known.owner == Owner::Unknown && !matches!(message, FirstMessage::MongoDb | FirstMessage::Silence) {
            known = self.destination(address).await;
        }
        let FirstMessage::Tls(name) = message else { return known };
        if known.owner != Owner::AnotherMachine {
            return known;
        }
        let name = name.as_deref().unwrap_or_default();
        let servers = || self.inherited.connection_strings.iter().flat_map(|string| &string.servers);
        let hosts =
            || servers().filter_map(|it| if let Server::At { host, .. } = it { Some(host.as_str()) } else { None });
        let is_allowed = known.is_allowed || self.names_allowed_at(known.port).any(|allowed| allowed == name);
        let is_mongodb_host = hosts().any(|host| host == name)
            || servers().any(|server| matches!(server, Server::InDomain(domain) if name.ends_with(domain)))
            || self.names.first_for(address.ip(), hosts()).await.is_some();
        Destination { is_allowed, is_mongodb_host, ..known }
    }

    /// "pay.example.com:443", by the name that was asked for where that can be told. `--allow` takes it.
    pub(super) async fn name_of(&self, address: SocketAddr, owner: Owner, message: &FirstMessage) -> String {
        let port = address.port();
        if let FirstMessage::Tls(Some(name)) = message
            && owner == Owner::AnotherMachine
        {
            return format!("{name}:{port}");
        }
        let in_settings = self.inherited.settings.iter().filter_map(|setting| names::in_setting(setting, port));
        let candidates: Vec<&str> = match message.server_name() {
            Some(name) => vec![name],
            // No lookup needs to leave this machine for an address on it.
            None if owner != Owner::AnotherMachine => in_settings.filter(|name| *name == "localhost").collect(),
            None => self.names_allowed_at(port).chain(in_settings).collect(),
        };
        match self.names.first_for(address.ip(), candidates.into_iter()).await {
            Some(name) => format!("{name}:{port}"),
            None => key(address).to_string(),
        }
    }

    fn hosts_allowed_at(&self, port: u16) -> impl Iterator<Item = &Host> {
        self.allowed.iter().filter_map(move |allowed| match allowed {
            Allowed::Server(host, own) if own.is_none_or(|own| own == port) => Some(host),
            _ => None,
        })
    }

    fn names_allowed_at(&self, port: u16) -> impl Iterator<Item = &str> {
        self.hosts_allowed_at(port)
            .filter_map(|host| if let Host::Name(name) = host { Some(name.as_str()) } else { None })
    }
}
