//! What `lab` and a hook say to each other: a line of JSON each in turn, over one connection for each request.
//!
//! ```text
//! hook: request
//!                  lab: serve         hook: serving       (a pause, which may begin again)
//!                  lab: check         hook: checked, or moved-on
//!                  lab: end-calls     hook: calls-ended
//! lab:  go
//! hook: answer
//! lab:  go
//! ```

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::proxy::http::{Content, Message, Response};

/// As its runner names it. Either part may be empty, as for a request that is sent while a file loads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Test {
    pub file: String,
    pub name: String,
}

impl std::fmt::Display for Test {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.name.is_empty() { &self.file } else { &self.name })
    }
}

/// The process that a request comes from.
#[derive(Clone, Deserialize)]
pub struct Sender {
    pub process: u32,
    /// Those that its hook has, with the one first that is most like a real server.
    pub servings: Vec<Serving>,
    /// Its driver lets the hook tell the commands of two requests apart.
    pub ties_commands: bool,
}

/// A way of serving trials.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Serving {
    /// Each request has a process of its own.
    FromForks,
    /// The same, inside the context that the test has pushed. That may hold a login, but also what earlier requests read.
    FromForksInContext,
    /// The requests share the test's process.
    InPlace,
}

impl Serving {
    pub fn has_forks(self) -> bool {
        self != Self::InPlace
    }
}

/// The first thing that a hook says on a connection.
pub enum Opening {
    Request {
        test: Test,
        sender: Sender,
        request: Message,
    },
    /// The tests have started a MongoDB of their own.
    OwnMongod {
        is_replica_set: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub(super) enum Report {
    Request {
        test: Test,
        sender: Sender,
        request: SentRequest,
    },
    OwnMongod {
        is_replica_set: bool,
    },
    /// The ports are those of the two actors.
    Serving {
        ports: [u16; 2],
    },
    Checked {
        has_died: bool,
    },
    /// Whether nothing is running in the test's process, or below it, that could send a command.
    Looked {
        is_at_rest: bool,
    },
    /// In place of `Checked`: the runner has gone on to another test.
    MovedOn,
    CallsEnded,
    /// There is none if the caller hung up first.
    Answer {
        response: Option<SentResponse>,
    },
}

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub(super) enum Order {
    Go,
    Serve {
        serving: Serving,
    },
    /// Asks whether an actor's app has died since this was last asked.
    Check {
        actor: usize,
    },
    /// Only for forks.
    Look,
    EndCalls,
}

/// A header has a character for each byte. A body is in Base64, and is absent if it is too large.
#[derive(Deserialize)]
pub(super) struct SentRequest {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct SentResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: Option<String>,
    is_whole: bool,
}

pub struct Channel(Mutex<BufReader<UnixStream>>);

pub(super) fn out_of_turn() -> io::Error {
    io::Error::other("the hook spoke out of turn")
}

impl Channel {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream).into())
    }

    async fn read(&self) -> io::Result<Report> {
        let mut line = Vec::new();
        self.0.lock().await.read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }

    async fn write(&self, order: Order) -> io::Result<()> {
        self.0.lock().await.write_all(&[serde_json::to_vec(&order)?, b"\n".to_vec()].concat()).await
    }

    pub(super) async fn ask(&self, order: Order) -> io::Result<Report> {
        self.write(order).await?;
        self.read().await
    }

    pub async fn opening(&self) -> io::Result<Opening> {
        match self.read().await? {
            Report::Request { test, sender, request: SentRequest { method, target, headers, body } } => {
                let method = method.parse().map_err(io::Error::other)?;
                let request = Message { method, target, headers: header_map(headers), body: content(body)? };
                Ok(Opening::Request { test, sender, request })
            }
            Report::OwnMongod { is_replica_set } => Ok(Opening::OwnMongod { is_replica_set }),
            _ => Err(out_of_turn()),
        }
    }

    /// Lets the test's own request through, and gives its answer. The test's own writes then wait for [`Self::go_on`].
    pub async fn let_through(&self) -> io::Result<Option<Response>> {
        let Report::Answer { response } = self.ask(Order::Go).await? else { return Err(out_of_turn()) };
        let Some(SentResponse { status, headers, body, is_whole }) = response else { return Ok(None) };
        let status = status.try_into().map_err(io::Error::other)?;
        Ok(Some(Response { status, headers: header_map(headers), body: content(body)?, is_whole }))
    }

    pub async fn go_on(&self) -> io::Result<()> {
        self.write(Order::Go).await
    }
}

/// A test client takes headers that HTTP cannot carry. Those are left out.
fn header_map(headers: Vec<(String, String)>) -> HeaderMap {
    let header = |(name, value): (String, String)| {
        let bytes: Vec<u8> = value.chars().map(|each| u8::try_from(each).ok()).collect::<Option<_>>()?;
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(bytes).ok()?))
    };
    headers.into_iter().filter_map(header).collect()
}

fn content(body: Option<String>) -> io::Result<Content> {
    let Some(body) = body else { return Ok(Content::Hashed(Box::default())) };
    STANDARD.decode(body).map(Content::Whole).map_err(io::Error::other)
}
