//! A wire-protocol proxy on loopback, with one port for each member.

mod command;
mod connection;
mod frame;
mod replies;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bson::RawDocument;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use command::Command;

use crate::problem::{Context, Result};

/// What the proxy does with one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Pass,
    /// The connection closes, and the server never sees the command.
    LoseRequest,
    /// The server runs the command, and the connection closes in place of its reply.
    LoseReply,
    /// The command's transaction is aborted on the server, and the client gets a write conflict.
    Conflict,
    /// The server runs the command, and the client is told that its write concern timed out.
    TimeOut,
}

/// Sees every command but `hello`.
pub trait Tap {
    fn handling(&self, command: &Command) -> Handling;
    /// `reply` is what the client got, or would have got had it not been lost.
    fn handled(&self, command: &Command, handling: Handling, sent: Instant, reply: Option<&RawDocument>);
}

/// Dropping it closes its ports and its connections.
pub struct Proxy {
    /// In the order of the members.
    pub addresses: Vec<String>,
    _listeners: JoinSet<()>,
}

struct Route {
    member: String,
    /// From each member's own address to the proxy's address for it.
    aliases: Rc<HashMap<String, String>>,
    tap: Rc<dyn Tap>,
}

impl Proxy {
    pub async fn start(members: &[String], tap: Rc<dyn Tap>) -> Result<Self> {
        let (mut sockets, mut addresses) = (Vec::new(), Vec::new());
        for _ in members {
            let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.or_trouble("cannot start the proxy")?;
            addresses.push(socket.local_addr().or_trouble("cannot start the proxy")?.to_string());
            sockets.push(socket);
        }
        let aliases = Rc::new(members.iter().cloned().zip(addresses.iter().cloned()).collect());
        let mut listeners = JoinSet::new();
        for (socket, member) in sockets.into_iter().zip(members) {
            let route = Route { member: member.clone(), aliases: Rc::clone(&aliases), tap: tap.clone() };
            listeners.spawn_local(listen(socket, Rc::new(route)));
        }
        Ok(Self { addresses, _listeners: listeners })
    }
}

async fn listen(socket: TcpListener, route: Rc<Route>) {
    let mut connections = JoinSet::new();
    loop {
        match socket.accept().await {
            // However a connection ends, it concerns nobody else.
            Ok((client, _)) => drop(connections.spawn_local(connection::serve(client, route.clone()))),
            // Out of descriptors, most likely; some will come back.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}
