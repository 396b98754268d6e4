//! Takes one `connect` to where it has been decided to go.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, MaybeDone, maybe_done};
use nix::errno::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Network;
use super::call::{Call, Target, errno};
use super::decision::{AtConnect, Destination, Owner, Route, is_mongodb_socket};
use super::destination::key;
use super::first_message::FirstMessage;
use super::log::{Obstacle, Refusal};
use crate::processes::Entrance;

/// The caller waits this long for a server that it may reach, so that it gets that server's own refusal.
const QUICK_REFUSAL: Duration = Duration::from_millis(200);
/// For the rest of a first message that has begun.
const REST: Duration = Duration::from_millis(200);
/// Enough for the headers of a request.
const FIRST_READ: usize = 8 << 10;
const CONTAINER_ENGINES: [&str; 3] = ["docker.sock", "podman.sock", "containerd.sock"];

/// Parts of the paths of Unix sockets that keep none of a service's data: `lab`'s own, and those for names and logs.
const NO_STORES: [&str; 5] = ["/lab-hook-", "/nscd/", "/systemd/", "/sss/", "/dev/log"];

/// A connection to the server that the caller asked for. Nothing happens until it is polled.
type Contact = MaybeDone<LocalBoxFuture<'static, io::Result<TcpStream>>>;

pub async fn decide(call: Call, entrance: Rc<Entrance>) {
    let network = &entrance.cluster.network;
    if call.is_a_bind {
        note_a_fixed_port(&call, network);
        return call.let_pass();
    }
    let decided = match call.target() {
        Ok(Target::Internet(address)) if !network.is_labs(address) => to_internet(&call, address, &entrance).await,
        Ok(Target::Unix(path)) => to_unix_socket(&call, &path, network).map(|()| call.let_pass()),
        other => other.map(|_| call.let_pass()),
    };
    if let Err(error) = decided {
        if error.kind() == io::ErrorKind::PermissionDenied {
            network.log.borrow_mut().add(Obstacle::Hidden(call.program()));
        }
        call.fail(errno(&error));
    }
}

fn note_a_fixed_port(bind: &Call, network: &Network) {
    if let Ok(Target::Internet(address)) = bind.target()
        && address.port() != 0
        && !network.lab_ports.borrow().contains(&address.port())
        && !bind.is_connectionless().unwrap_or(false)
    {
        network.log.borrow_mut().shared.get_or_insert(format!("port {}", address.port()));
    }
}

fn to_unix_socket(call: &Call, path: &Path, network: &Network) -> io::Result<()> {
    let resolved = call.resolve(path).ok().filter(|_| !path.as_os_str().is_empty()).unwrap_or_default();
    for name in [path, &resolved].into_iter().filter_map(Path::file_name).map(|name| name.to_string_lossy()) {
        if is_mongodb_socket(&name, &network.inherited.connection_strings) {
            network.log.borrow_mut().add(Obstacle::Unanswerable(format!("{}, a Unix socket", path.display())));
            return Err(Errno::ECONNREFUSED.into());
        }
        if CONTAINER_ENGINES.contains(&&*name) && resolved.exists() {
            network.note_containers();
        }
    }
    if resolved.exists() && !NO_STORES.iter().any(|part| resolved.to_string_lossy().contains(part)) {
        network.log.borrow_mut().shared.get_or_insert(format!("the server at {}", path.display()));
    }
    Ok(())
}

/// An error is what the caller gets.
async fn to_internet(call: &Call, address: SocketAddr, entrance: &Entrance) -> io::Result<()> {
    let network = &entrance.cluster.network;
    if call.is_connectionless()? {
        call.let_pass();
        return Ok(());
    }
    // Some clients connect again, to ask how the first time went.
    if network.carried.borrow().contains(&call.socket_id()?) {
        return Err(Errno::EISCONN.into());
    }
    let destination = network.destination_at_first(address).await;
    let mut contact = maybe_done(TcpStream::connect(address).boxed_local());
    let patience = match destination.at_connect() {
        AtConnect::Closed => return Err(Errno::ECONNREFUSED.into()),
        AtConnect::Listen(patience) => Some(patience),
        AtConnect::ListenToBoth => {
            let _ = timeout(QUICK_REFUSAL, &mut contact).await;
            if let MaybeDone::Done(Err(error)) = &contact {
                call.fail(errno(error));
                return Ok(());
            }
            None
        }
    };
    let (door, socket) = call.take(address).await?;
    // Before anything else is awaited, since the caller is on its way and may connect again at once.
    network.carried.borrow_mut().insert(socket);
    if let Ok(client) = door.arrival().await {
        let first_bytes = Vec::with_capacity(FIRST_READ);
        let mut connection = Connection { client, address, destination, contact, first_bytes, entrance };
        if connection.carry(patience).await.is_err() {
            // It is reset, so that no client takes the end for an empty answer.
            let _ = connection.client.set_zero_linger();
        }
    }
    network.carried.borrow_mut().remove(&socket);
    Ok(())
}

/// One that `lab` has taken.
struct Connection<'a> {
    client: TcpStream,
    address: SocketAddr,
    destination: Destination,
    contact: Contact,
    first_bytes: Vec<u8>,
    entrance: &'a Entrance,
}

impl Connection<'_> {
    /// With no `patience`, it waits until the client or the server speaks.
    async fn carry(&mut self, patience: Option<Duration>) -> io::Result<()> {
        let network = &self.entrance.cluster.network;
        let message = self.first_message(patience).await;
        let destination = network.with_message(self.destination, self.address, &message).await;
        let name = async || network.name_of(self.address, destination.owner, &message).await;
        let mut server = match destination.route(&message) {
            Route::Cluster => {
                self.contact = MaybeDone::Gone;
                network.log.borrow_mut().withdraw(key(self.address));
                if network.mongodb_addresses.borrow_mut().insert(key(self.address)) {
                    network.user.say(format!("lab's own cluster answers in place of MongoDB at {}", name().await));
                }
                let own = self.entrance.address_in_place_of(destination.port).await;
                TcpStream::connect(own.map_err(|problem| io::Error::other(problem.message))?).await?
            }
            Route::Server => {
                if destination.is_allowed && destination.owner != Owner::TheRun {
                    let name = name().await;
                    network.log.borrow_mut().reached.insert(name);
                }
                (&mut self.contact).await;
                std::pin::Pin::new(&mut self.contact).take_output().ok_or(io::ErrorKind::NotConnected)??
            }
            Route::Refused => {
                let behind = if let FirstMessage::Proxied(server) = &message { Some(server.clone()) } else { None };
                let is_tls = matches!(message, FirstMessage::Tls(_));
                let refusal = Refusal { address: key(self.address), name: name().await, behind, is_tls };
                network.log.borrow_mut().add(Obstacle::Refused(refusal));
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            Route::RefusedAsMongoDb => {
                let place = format!("{}, behind TLS", name().await);
                network.log.borrow_mut().add(Obstacle::Unanswerable(place));
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
        };
        self.client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        server.write_all(&self.first_bytes).await?;
        tokio::io::copy_bidirectional(&mut self.client, &mut server).await.map(drop)
    }

    async fn first_message(&mut self, patience: Option<Duration>) -> FirstMessage {
        let contact = &mut self.contact;
        let end_of_the_wait = async {
            let Some(patience) = patience else { return greeting(contact).await };
            tokio::time::sleep(patience).await;
        };
        let mut has_more = tokio::select! {
            biased;
            read = self.client.read_buf(&mut self.first_bytes) => read.is_ok_and(|length| length > 0),
            () = end_of_the_wait => false,
        };
        while has_more {
            if let Some(message) = FirstMessage::read(&self.first_bytes) {
                return message;
            }
            has_more = matches!(timeout(REST, self.client.read_buf(&mut self.first_bytes)).await, Ok(Ok(1..)));
        }
        FirstMessage::of_incomplete(&self.first_bytes)
    }
}

/// Returns when the server has spoken or hung up, or cannot be reached.
async fn greeting(contact: &mut Contact) {
    (&mut *contact).await;
    if let MaybeDone::Done(Ok(server)) = contact {
        let _ = server.peek(&mut [0]).await;
    }
}
