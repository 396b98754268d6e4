//! A relay of bytes on a thread of its own, so that busy clients do not lengthen its delays.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use regex::bytes::Regex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use super::conditions::{Change, Conditions, Ends, Rule};
use super::{probe, punctual};
use crate::problem::{Context, Result};

const CHUNK: usize = 64 << 10;
/// Chunks under way in one direction. Far more than a server can send during a delay, and still a bound.
const IN_FLIGHT: usize = 1024;

/// Who connects to a relay.
#[derive(Clone)]
pub enum Callers {
    Clients,
    /// Clients, and the members that have these ports.
    Members(HashMap<u16, usize>),
}

/// Dropping it closes its ports and its connections.
pub struct Relay {
    /// In the order of the targets.
    pub addresses: Vec<String>,
    conditions: watch::Sender<Conditions>,
}

#[derive(Clone)]
struct Route {
    member: usize,
    target: String,
    callers: Arc<Callers>,
    conditions: watch::Receiver<Conditions>,
}

impl Relay {
    /// Listens on a port of loopback for each target. With port 0, the system chooses.
    pub fn start(targets: impl IntoIterator<Item = (u16, String)>, callers: Callers) -> Result<Self> {
        Self::try_start(targets, Arc::new(callers)).or_trouble("cannot start a relay")
    }

    fn try_start(targets: impl IntoIterator<Item = (u16, String)>, callers: Arc<Callers>) -> io::Result<Self> {
        let (conditions, mut watched) = watch::channel(Conditions::default());
        let mut addresses = Vec::new();
        let mut routes = Vec::new();
        for (member, (port, target)) in targets.into_iter().enumerate() {
            let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            socket.set_nonblocking(true)?;
            addresses.push(socket.local_addr()?.to_string());
            routes.push((socket, Route { member, target, callers: callers.clone(), conditions: watched.clone() }));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (socket, route) in routes {
            runtime.spawn(listen(socket, route));
        }
        let until_dropped = async move { while watched.changed().await.is_ok() {} };
        std::thread::Builder::new().name("relay".into()).spawn(move || runtime.block_on(until_dropped))?;
        Ok(Self { addresses, conditions })
    }

    pub fn set_round_trip(&self, time: Duration) {
        self.conditions.send_modify(|conditions| conditions.round_trip = time);
    }

    pub fn add(&self, rule: &Arc<Rule>) {
        self.conditions.send_modify(|conditions| conditions.rules.push(rule.clone()));
    }

    pub fn remove(&self, rule: &Arc<Rule>) {
        self.conditions.send_modify(|conditions| conditions.rules.retain(|each| !Arc::ptr_eq(each, rule)));
    }

    /// Whether some members cannot reach each other.
    pub fn is_cut(&self) -> bool {
        self.conditions.borrow().rules.iter().any(|rule| !matches!(rule.change, Change::Delay(_)))
    }
}

async fn listen(socket: std::net::TcpListener, route: Route) -> io::Result<()> {
    let socket = TcpListener::from_std(socket)?;
    loop {
        match socket.accept().await {
            Ok((caller, _)) => drop(tokio::spawn(carry(caller, route.clone()))),
            // Out of descriptors, most likely; some will come back.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn carry(mut caller: TcpStream, route: Route) -> io::Result<()> {
    let (ends, hello) = match &*route.callers {
        Callers::Clients => (Ends::Distant, Vec::new()),
        Callers::Members(ports) => {
            let length = caller.read_u32_le().await?;
            let mut hello = length.to_le_bytes().to_vec();
            (&mut caller).take(u64::from(length).min(CHUNK as u64).saturating_sub(4)).read_to_end(&mut hello).await?;
            (ends_of(&hello, ports, route.member), hello)
        }
    };
    let mut target = TcpStream::connect(&route.target).await?;
    caller.set_nodelay(true).and(target.set_nodelay(true))?;
    let (from_caller, to_caller) = caller.split();
    let (from_target, to_target) = target.split();
    let there = pass(hello, from_caller, to_target, ends, route.conditions.clone());
    let back = pass(Vec::new(), from_target, to_caller, ends, route.conditions.clone());
    let mut conditions = route.conditions.clone();
    let is_closed = async { conditions.wait_for(|it| it.has(ends, Change::Close)).await.map(drop) };
    tokio::select! {
        biased;
        _ = is_closed => Ok(()),
        passed = async { tokio::try_join!(there, back) } => passed.map(drop),
    }
}

/// With test commands on, a member's first `hello` has `hostInfo`, which ends in its port.
fn ends_of(hello: &[u8], ports: &HashMap<u16, usize>, to: usize) -> Ends {
    static HOST_INFO: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s-u)\x02hostInfo\x00.{4}[^\x00]*:(\d+)\x00").expect("a valid pattern"));
    match HOST_INFO.captures(hello).and_then(|found| String::from_utf8_lossy(&found[1]).parse().ok()) {
        Some(probe::PORT) => Ends::Distant,
        Some(port) if let Some(&from) = ports.get(&port).filter(|from| **from != to) => Ends::Members(from, to),
        _ => Ends::Near,
    }
}

/// It reads on while earlier bytes wait for their time, so a delay does not limit throughput.
async fn pass(
    first: Vec<u8>,
    from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    ends: Ends,
    mut conditions: watch::Receiver<Conditions>,
) -> io::Result<()> {
    let (sender, mut under_way) = mpsc::channel(IN_FLIGHT);
    let at_departure = conditions.clone();
    let read = async move {
        let mut first = Some(first).filter(|bytes| !bytes.is_empty());
        loop {
            let bytes =
                if let Some(first) = first.take() { first } else { next_chunk(&from).await.unwrap_or_default() };
            let due = Instant::now() + at_departure.borrow().delay(ends);
            let is_end = bytes.is_empty();
            if sender.send((due, bytes)).await.is_err() || is_end {
                return Ok(());
            }
        }
    };
    let write = async {
        while let Some((due, bytes)) = under_way.recv().await {
            punctual::until(due).await;
            conditions.wait_for(|it| !it.has(ends, Change::Silence)).await.map(drop).map_err(io::Error::other)?;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

/// Empty at the end. An idle connection holds no buffer.
async fn next_chunk(from: &ReadHalf<'_>) -> io::Result<Vec<u8>> {
    loop {
        from.readable().await?;
        let mut bytes = Vec::with_capacity(CHUNK);
        match from.try_read_buf(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => return read.map(|_| bytes.into_boxed_slice().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn bytes_arrive_whole_and_in_order_and_no_sooner_than_the_delay() {
        let target = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay::start([(0, target.local_addr().unwrap().to_string())], Callers::Clients).unwrap();
        relay.set_round_trip(Duration::from_millis(100));
        let sent: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
        let began = Instant::now();
        // Nobody reads yet, so this ends only because the relay takes bytes in while others wait.
        std::net::TcpStream::connect(&relay.addresses[0]).unwrap().write_all(&sent).unwrap();
        let mut socket = target.accept().unwrap().0;
        let mut received = Vec::new();
        socket.read_to_end(&mut received).unwrap();
        assert!(received == sent && began.elapsed() >= Duration::from_millis(50));
    }
}
