//! What `lab` and a worker say to each other: a line with the version, and then MessagePack.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::load::meter::Meter;
use crate::load::shared::Phase;
use crate::load::stream::Batch;
use crate::load::thread::Share;
use crate::mongo::Reach;
use crate::problem::Result;

pub const GREETING: &str = concat!("lab ", env!("CARGO_PKG_VERSION"), "\n");
/// Each side says something this often, so that silence means that it is gone.
pub const BEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Task<R> {
    pub uri: String,
    pub shares: Vec<Share<R>>,
}

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    Beat,
    /// A worker's own clock starts with the first of these.
    Order(Phase),
    Admitted(usize, Result<()>),
}

/// A thread's reports, as plain data.
#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Beat,
    Ready(Vec<(u32, Vec<u8>)>),
    Batch(usize, Batch),
    Admit(usize, Reach),
    Ended(Result<()>),
    Stopped(Box<Meter>),
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let bytes = rmp_serde::to_vec_named(message).map_err(io::Error::other)?;
    to.write_all(&[&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat()).await?;
    to.flush().await
}

pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin), limit: Duration) -> io::Result<T> {
    let read = async {
        let mut bytes = vec![0; from.read_u32().await? as usize];
        from.read_exact(&mut bytes).await.map(|_| bytes)
    };
    rmp_serde::from_slice(&tokio::time::timeout(limit, read).await??).map_err(io::Error::other)
}
