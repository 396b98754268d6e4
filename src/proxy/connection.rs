//! Carries one client's connection to its member, a command at a time.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bson::{Document, RawDocumentBuf};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::disguise::{Login, is_login};
use super::frame::Frame;
use super::{Command, OnReply, OnRequest, Route, earlier, replies};
use crate::mongo::value::raw_integer;

type Stream = BufReader<TcpStream>;

fn closed() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

fn stream(socket: TcpStream) -> io::Result<Stream> {
    socket.set_nodelay(true).map(|()| BufReader::new(socket))
}

fn document(frame: &Frame) -> io::Result<Document> {
    frame.body().try_into().map_err(io::Error::other)
}

fn raw(document: &Document) -> io::Result<RawDocumentBuf> {
    document.try_into().map_err(io::Error::other)
}

async fn lose(route: &Route, after: Duration) -> io::Error {
    if !after.is_zero() {
        tokio::time::sleep(after).await;
    }
    route.heartbeats.note_a_loss();
    closed()
}

pub async fn serve(client: TcpStream, route: Rc<Route>) -> io::Result<()> {
    let mut client = stream(client)?;
    let mut server = stream(TcpStream::connect(&route.member).await?)?;
    let mut login = Login::new(&route.disguise);
    // If the member is a secondary whose lag is hidden, the way for all but `hello` and a login.
    let mut primary: Option<Stream> = None;
    let mut is_from_go = false;
    loop {
        let mut request = tokio::select! {
            biased;
            request = Frame::read(&mut client) => request?,
            // Between commands, a server only ever hangs up.
            _ = server.fill_buf() => return Err(closed()),
        };
        let actor = request.take_mark();
        let mut command = Command::of(&request, &route.member).ok_or_else(closed)?;
        command.actor = actor;
        is_from_go |= command.driver().is_some_and(|name| name.starts_with("mongo-go-driver"));
        command.is_from_go = is_from_go;
        let mut exchange = Exchange { client: &mut client, server: &mut server, request: &request };
        // `lab`'s own probe of the round trip says hello as a member does.
        route.has_had_a_client.update(|has| has || command.body.get_str("hostInfo").is_err());
        let rewritten;
        if command.is_hello() || is_login(command.name) {
            rewritten = request.with_body(&raw(&login.redirect(document(&request)?))?);
            exchange.request = &rewritten;
            if !command.is_hello() {
                exchange.log_in(&route).await?;
            } else if route.disguise.is_steady && request.allows_a_stream() && !usual_pause(&request).is_zero() {
                return exchange.send_heartbeats(&route).await;
            } else if let Some(address) = exchange.hello(&route).await?
                && route.disguise.is_steady
                && primary.is_none()
            {
                primary = Some(stream(TcpStream::connect(address).await?)?);
            }
            continue;
        }
        if let Some(primary) = primary.as_mut().filter(|_| !command.is_write()) {
            exchange.server = primary;
        }
        let treatment = route.tap.request(&command).await;
        match treatment {
            OnRequest::Send => {}
            OnRequest::Lose { after } => return Err(lose(&route, after).await),
            // If that fails, so does the command, and the tap hears of it.
            OnRequest::AbortFirst => drop(exchange.abort().await),
            OnRequest::ReadAt(time) => {
                rewritten = request.with_body(&raw(&earlier::request(document(&request)?, time))?);
                exchange.request = &rewritten;
            }
        }
        let mut reply = exchange.first_reply(command.expects_reply).await;
        if let (OnRequest::ReadAt(_), Ok(Some(frame))) = (treatment, &mut reply) {
            *frame = frame.with_body(&raw(&earlier::reply(command.name, document(frame)?))?);
        }
        let handling = route.tap.reply(&command, reply.as_ref().ok().and_then(Option::as_ref).map(Frame::body)).await;
        let Some(reply) = reply? else { continue };
        let reply = match handling {
            OnReply::Pass => reply,
            OnReply::Lose { after } => return Err(lose(&route, after).await),
            OnReply::TimeOut => reply.with_body(&raw(&replies::timed_out(document(&reply)?))?),
            OnReply::Conflict => {
                exchange.abort().await?;
                reply.with_body(&raw(&replies::conflict(&document(&reply)?))?)
            }
        };
        exchange.relay(reply, Ok).await?;
    }
}

/// Aborts the transaction of `command`, over a connection of its own. That does nothing to one that has ended.
pub fn abort(command: &Command) -> impl Future<Output = io::Result<()>> + use<> {
    let member = command.member.to_owned();
    let statement = Document::try_from(command.body);
    async move {
        let mut server = TcpStream::connect(member).await?;
        server.write_all(abort_frame(&statement.map_err(io::Error::other)?)?.bytes()).await?;
        Frame::read(&mut server).await.map(drop)
    }
}

fn abort_frame(statement: &Document) -> io::Result<Frame> {
    Ok(Frame::command(&raw(&replies::abort(statement))?))
}

/// Between the heartbeats that a `hello` asks for.
fn usual_pause(hello: &Frame) -> Duration {
    Duration::from_millis(raw_integer(hello.body(), "maxAwaitTimeMS"))
}

fn disguised_hello(reply: &Frame, route: &Route) -> io::Result<Frame> {
    let hello = replies::hello(document(reply)?, &route.aliases, route.disguise.set_name.as_deref());
    Ok(reply.with_body(&raw(&hello)?))
}

struct Exchange<'a> {
    client: &'a mut Stream,
    server: &'a mut Stream,
    request: &'a Frame,
}

impl Exchange<'_> {
    /// Gives the address of the primary, if the member is a secondary.
    async fn hello(&mut self, route: &Route) -> io::Result<Option<String>> {
        let Some(reply) = self.first_reply(!self.request.more_to_come()).await? else { return Ok(None) };
        let is_secondary = reply.body().get_bool("secondary").is_ok_and(|is| is);
        let primary = reply.body().get_str("primary").ok().filter(|_| is_secondary).map(String::from);
        self.relay(reply, |reply| disguised_hello(&reply, route)).await?;
        Ok(primary)
    }

    /// Streams `hello` in the server's place, until either side hangs up.
    async fn send_heartbeats(&mut self, route: &Route) -> io::Result<()> {
        let mut hello = document(self.request)?;
        hello.remove("maxAwaitTimeMS");
        hello.remove("topologyVersion");
        let hello = Frame::command(&raw(&hello)?);
        let mut previous = self.request.number();
        loop {
            tokio::select! {
                () = route.heartbeats.next(usual_pause(self.request)) => {}
                _ = self.client.fill_buf() => return Err(closed()),
                _ = self.server.fill_buf() => return Err(closed()),
            }
            self.server.write_all(hello.bytes()).await?;
            let reply = disguised_hello(&self.next_reply().await?, route)?.in_a_stream(previous);
            previous = reply.number();
            self.client.write_all(reply.bytes()).await?;
        }
    }

    async fn log_in(&mut self, route: &Route) -> io::Result<()> {
        let Some(reply) = self.first_reply(!self.request.more_to_come()).await? else { return Ok(()) };
        if crate::mongo::Failure::in_raw_reply(reply.body()).is_some() {
            (route.on_failed_login)();
        }
        self.relay(reply, Ok).await
    }

    async fn first_reply(&mut self, expects_reply: bool) -> io::Result<Option<Frame>> {
        self.server.write_all(self.request.bytes()).await?;
        if expects_reply { self.next_reply().await.map(Some) } else { Ok(None) }
    }

    async fn abort(&mut self) -> io::Result<()> {
        self.server.write_all(abort_frame(&document(self.request)?)?.bytes()).await?;
        self.next_reply().await.map(drop)
    }

    /// Gives up if the client hangs up, as the server would.
    async fn next_reply(&mut self) -> io::Result<Frame> {
        let hang_up = async {
            if !self.client.fill_buf().await?.is_empty() {
                std::future::pending::<()>().await;
            }
            Err(closed())
        };
        tokio::select! {
            biased;
            reply = Frame::read(self.server) => reply,
            closed = hang_up => closed,
        }
    }

    /// Passes on a reply and those that follow it unasked: a streamed `hello`, or an exhaust cursor.
    async fn relay(&mut self, mut reply: Frame, edit: impl Fn(Frame) -> io::Result<Frame>) -> io::Result<()> {
        loop {
            let is_last = !reply.more_to_come();
            self.client.write_all(edit(reply)?.bytes()).await?;
            if is_last {
                return Ok(());
            }
            reply = self.next_reply().await?;
        }
    }
}
