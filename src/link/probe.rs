//! Measures the round trip that a link really adds: the same `hello` is sent through it and around it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

/// Stands for a member's port in the probe's `hello`.
pub const PORT: u16 = 0;
const LEAST_ROUNDS: u32 = 9;
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// A member that takes this much longer is paused or gone.
const SILENCE: Duration = Duration::from_secs(1);

pub struct Probe {
    stop: mpsc::Sender<()>,
    median: oneshot::Receiver<Option<Duration>>,
}

impl Probe {
    pub fn start(through: String, around: String, expected: Duration) -> Self {
        let (stop, stopped) = mpsc::channel();
        let (report, median) = oneshot::channel();
        std::thread::spawn(move || {
            let began = Instant::now();
            let mut added = Vec::new();
            let mut sockets = [None, None];
            for round in 1.. {
                let mut time = |at: usize, address| exchange(&mut sockets[at], address, expected + SILENCE).ok();
                let pair = time(0, &around).and_then(|direct| Some(time(1, &through)?.saturating_sub(direct)));
                added.extend(pair);
                // The pauses grow, so that a long trial keeps few samples.
                let has_ended =
                    stopped.recv_timeout(LEAST_PAUSE.max(began.elapsed() / 500)) != Err(RecvTimeoutError::Timeout);
                if has_ended && (round >= LEAST_ROUNDS || pair.is_none()) {
                    break;
                }
            }
            added.sort();
            let _ = report.send(added.get(added.len() / 2).copied());
        });
        Self { stop, median }
    }

    /// The median since the start. There is none if the member never answered.
    pub async fn finish(self) -> Option<Duration> {
        drop(self.stop);
        self.median.await.ok().flatten()
    }
}

fn exchange(kept: &mut Option<TcpStream>, address: &str, limit: Duration) -> io::Result<Duration> {
    const OP_MSG: u32 = 2013;
    let body = bson::rawdoc! { "hello": 1, "hostInfo": format!("probe:{PORT}"), "$db": "admin" };
    let header = [21 + body.as_bytes().len() as u32, 0, 0, OP_MSG, 0].map(u32::to_le_bytes);
    let message = [header.as_flattened(), &[0], body.as_bytes()].concat();
    let mut socket = kept.take().map_or_else(|| TcpStream::connect(address), Ok)?;
    socket.set_nodelay(true).and(socket.set_read_timeout(Some(limit)))?;
    let sent = Instant::now();
    let mut length = [0; 4];
    socket.write_all(&message).and_then(|()| socket.read_exact(&mut length))?;
    let took = sent.elapsed();
    io::copy(&mut (&socket).take(u64::from(u32::from_le_bytes(length)).saturating_sub(4)), &mut io::sink())?;
    *kept = Some(socket);
    Ok(took)
}
