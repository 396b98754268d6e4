//! Finds out who listens at an address.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;
use nix::unistd::Pid;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};

use super::allowed::canonical;
use super::decision::Owner;
use crate::processes::keeper::processes_by_parent;

#[derive(Default)]
pub struct Owners {
    /// The sockets that have been found in a process of the run, by their inodes.
    of_the_run: RefCell<HashSet<u64>>,
}

impl Owners {
    pub fn of(&self, address: SocketAddr) -> Owner {
        let ip = address.ip().to_canonical();
        if !is_of_this_machine(ip) {
            return Owner::AnotherMachine;
        }
        let sockets = listening_at(ip, address.port());
        if sockets.is_empty() {
            return Owner::Nobody;
        }
        let mut of_the_run = self.of_the_run.borrow_mut();
        if !of_the_run.is_superset(&sockets) {
            of_the_run.extend(sockets_of_the_run().filter(|socket| sockets.contains(socket)));
        }
        if of_the_run.is_superset(&sockets) { Owner::TheRun } else { Owner::AnotherProcess }
    }
}

fn is_of_this_machine(ip: IpAddr) -> bool {
    let is_its_address = |interface: nix::ifaddrs::InterfaceAddress| {
        interface.address.is_some_and(|own| {
            own.as_sockaddr_in().is_some_and(|own| ip == own.ip())
                || own.as_sockaddr_in6().is_some_and(|own| ip == own.ip())
        })
    };
    canonical(ip).is_loopback() || nix::ifaddrs::getifaddrs().into_iter().flatten().any(is_its_address)
}

/// The sockets that may get a connection to this address. One on `::` may take IPv4 too, and one on `0.0.0.0` takes no IPv6.
fn listening_at(ip: IpAddr, port: u16) -> HashSet<u64> {
    let takes = |own: IpAddr| {
        let is_the_same = canonical(own) == canonical(ip) && own.to_canonical().is_ipv4() == ip.is_ipv4();
        is_the_same || own.is_unspecified() && (own.is_ipv6() || ip.is_ipv4())
    };
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    sockets
        .filter(|it| it.state == TcpState::Listen && it.local_address.port() == port && takes(it.local_address.ip()))
        .map(|socket| socket.inode)
        .collect()
}

/// Those of `lab` and of all below it. A keeper adopts orphans, so no process of the user's leaves that tree.
fn sockets_of_the_run() -> impl Iterator<Item = u64> {
    let mut children = processes_by_parent().into_group_map();
    let mut unvisited = vec![Pid::this()];
    let tree = std::iter::from_fn(move || {
        let process = unvisited.pop()?;
        unvisited.extend(children.remove(&process).unwrap_or_default());
        Some(process)
    });
    let descriptors = tree.flat_map(|process| Process::new(process.as_raw())?.fd()).flatten().flatten();
    descriptors.filter_map(|it| if let FDTarget::Socket(inode) = it.target { Some(inode) } else { None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_the_runs_while_it_listens_there_and_only_at_that_address() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = socket.local_addr().unwrap().port();
        let owner = |ip: &str| Owners::default().of(SocketAddr::new(ip.parse().unwrap(), port));
        assert_eq!(["127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0"].map(owner), [Owner::TheRun; 3]);
        assert_eq!(
            ["127.0.0.2", "::1", "203.0.113.1"].map(owner),
            [Owner::Nobody, Owner::Nobody, Owner::AnotherMachine]
        );
    }
}
