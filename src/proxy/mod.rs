//! Proxies on loopback: one for the wire protocol, with a port for each member, and one for HTTP.

mod background;
mod command;
mod connection;
mod disguise;
mod earlier;
mod frame;
mod heartbeats;
pub mod http;
mod lane;
mod loss;
mod members;
mod reading;
mod replies;
mod shape;
mod strikes;
mod tracker;
mod wire;
mod wording;

use std::cell::Cell;
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bson::RawDocument;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub use command::Command;
use connection::abort;
pub use disguise::Disguise;
pub use frame::{ACTOR_MARKS, begins_with_a_request};
use heartbeats::Heartbeats;
pub use lane::{Lane, Mode};
pub use members::MembersWatch;
pub use tracker::ClusterFacts;
pub use wire::Wire;

use crate::link::{Callers, Relay};
use crate::problem::{Context, Result};

/// What the proxy does with a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRequest {
    Send,
    /// The connection closes after so long, and the server never sees the command.
    Lose {
        after: Duration,
    },
    /// The command's transaction is aborted on the server, and then the command is sent.
    AbortFirst,
    /// The command is answered as of this time.
    ReadAt(bson::Timestamp),
}

/// What it does with the server's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnReply {
    Pass,
    /// The connection closes in its place, after so long.
    Lose {
        after: Duration,
    },
    /// The command's transaction is aborted on the server, and the client gets a write conflict.
    Conflict,
    /// The client is told that its write concern timed out.
    TimeOut,
}

impl OnRequest {
    pub const LOSE: Self = Self::Lose { after: Duration::ZERO };
}

impl OnReply {
    pub const LOSE: Self = Self::Lose { after: Duration::ZERO };
}

/// Sees every command but `hello` and those of a login. The connection waits for it.
#[async_trait(?Send)]
pub trait Tap {
    async fn request(&self, _command: &Command) -> OnRequest {
        OnRequest::Send
    }

    /// For each command that was sent. There is no reply if none was asked for, or if either side hung up.
    async fn reply(&self, command: &Command, reply: Option<&RawDocument>) -> OnReply;
}

/// For a client whose commands are nobody's steps.
pub struct Unwatched;

#[async_trait(?Send)]
impl Tap for Unwatched {
    async fn reply(&self, _: &Command, _: Option<&RawDocument>) -> OnReply {
        OnReply::Pass
    }
}

/// Dropping it closes its ports and its connections.
pub struct Proxy {
    /// In the order of the members.
    pub addresses: Vec<String>,
    has_had_a_client: Rc<Cell<bool>>,
    _listeners: JoinSet<()>,
    _relay: Option<Relay>,
}

struct Route {
    member: String,
    /// From each member's own address to the proxy's address for it.
    aliases: Rc<HashMap<String, String>>,
    tap: Rc<dyn Tap>,
    disguise: Disguise,
    on_failed_login: Rc<dyn Fn()>,
    has_had_a_client: Rc<Cell<bool>>,
    heartbeats: Heartbeats,
}

impl Proxy {
    /// With a `round_trip`, a relay in front of it adds that.
    pub async fn start(members: &[String], tap: Rc<dyn Tap>, round_trip: Option<Duration>) -> Result<Self> {
        Self::start_disguised(members, tap, round_trip, Disguise::default(), Rc::new(|| ())).await
    }

    pub async fn start_disguised(
        members: &[String],
        tap: Rc<dyn Tap>,
        round_trip: Option<Duration>,
        disguise: Disguise,
        on_failed_login: Rc<dyn Fn()>,
    ) -> Result<Self> {
        let mut sockets = Vec::new();
        let mut addresses = Vec::new();
        for _ in members {
            let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.or_trouble("cannot start the proxy")?;
            addresses.push(socket.local_addr().or_trouble("cannot start the proxy")?.to_string());
            sockets.push(socket);
        }
        let mut relay = None;
        if let Some(time) = round_trip {
            let relay = relay.insert(Relay::start(addresses.into_iter().map(|it| (0, it)), Callers::Clients)?);
            relay.set_round_trip(time);
            addresses = relay.addresses.clone();
        }
        let aliases = Rc::new(members.iter().cloned().zip(addresses.iter().cloned()).collect());
        let mut listeners = JoinSet::new();
        let has_had_a_client = Rc::<Cell<bool>>::default();
        for (socket, member) in sockets.into_iter().zip(members) {
            let route = Route {
                member: member.clone(),
                aliases: Rc::clone(&aliases),
                tap: tap.clone(),
                disguise: disguise.clone(),
                on_failed_login: on_failed_login.clone(),
                has_had_a_client: has_had_a_client.clone(),
                heartbeats: Heartbeats::default(),
            };
            let route = Rc::new(route);
            listeners.spawn_local(listen(socket, move |client| connection::serve(client, route.clone())));
        }
        Ok(Self { addresses, has_had_a_client, _listeners: listeners, _relay: relay })
    }

    pub fn has_had_a_client(&self) -> bool {
        self.has_had_a_client.get()
    }
}

async fn listen<F: Future<Output = std::io::Result<()>> + 'static>(
    socket: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) {
    let mut connections = JoinSet::new();
    loop {
        match socket.accept().await {
            // However a connection ends, it concerns nobody else.
            Ok((client, _)) => drop(connections.spawn_local(serve(client))),
            // Out of descriptors, most likely; some will come back.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}
