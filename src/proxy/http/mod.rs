//! Stands between a caller and a service, and sees each HTTP request with its answer. Other protocols pass untouched.

mod body;
mod message;
mod operation;
mod route;

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HeaderMap, TRANSFER_ENCODING, UPGRADE};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use regex::bytes::Regex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use self::body::{Copied, Passing};
pub use self::message::{Content, Exchange, LARGEST_BODY, Message, Response, multipart_fields};
pub use self::operation::Operation;
pub use self::route::{ID, KNOWN_ID, path_of, path_template, route};
use crate::problem::{Context, Result};

/// A caller that has sent nothing for this long may be waiting for a greeting.
const SILENCE: Duration = Duration::from_millis(200);

/// Gets the exchange when it is over, however it ends.
pub type Done = Box<dyn FnOnce(Exchange)>;

#[async_trait(?Send)]
pub trait HttpTap {
    /// The request waits for this. It has no body yet.
    async fn admit(self: Rc<Self>, request: &Message) -> Done;

    /// Whether the service may speak a protocol in which it greets its caller first.
    fn may_be_greeted(&self) -> bool {
        true
    }
}

/// Dropping it closes its port and its connections.
pub struct HttpProxy {
    pub port: u16,
    pub link: Rc<Link>,
    _listeners: JoinSet<()>,
}

pub struct Link {
    /// The service's own, which changes when it is started again.
    pub service_port: Cell<u16>,
    pub saw_other_protocol: Cell<bool>,
    pub tap: RefCell<Rc<dyn HttpTap>>,
}

impl HttpProxy {
    pub async fn start(tap: Rc<dyn HttpTap>) -> Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.or_trouble("cannot start the HTTP proxy")?;
        let port = socket.local_addr().or_trouble("cannot start the HTTP proxy")?.port();
        let link = Rc::new(Link { service_port: 0.into(), saw_other_protocol: false.into(), tap: tap.into() });
        let mut listeners = JoinSet::new();
        // `localhost` may mean either.
        for socket in [socket].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await) {
            let link = link.clone();
            listeners.spawn_local(super::listen(socket, move |caller| serve(caller, link.clone())));
        }
        Ok(Self { port, link, _listeners: listeners })
    }
}

pub async fn connect(port: u16) -> io::Result<TcpStream> {
    let stream =
        TcpStream::connect(&[(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()][..]).await?;
    stream.set_nodelay(true).map(|()| stream)
}

/// The service gets a connection only with a request. One that waited there could block a service with one thread, or
/// be closed just as its request is let through.
async fn serve(mut caller: TcpStream, link: Rc<Link>) -> io::Result<()> {
    static REQUEST_LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)^[A-Z-]+ (/\S*$|\S+ HTTP/1\.[01]\r?\n)").expect("a valid pattern"));
    caller.set_nodelay(true)?;
    let may_be_greeted = link.tap.borrow().may_be_greeted();
    let mut start = [0; 4096];
    let mut service = tokio::select! {
        length = caller.peek(&mut start) => match &start[..length?] {
            [] => return Ok(()),
            start if REQUEST_LINE.is_match(start) => None,
            _ => Some(connect(link.service_port.get()).await?),
        },
        service = greeting(link.service_port.get()), if may_be_greeted => Some(service?),
    };
    if let Some(service) = &mut service {
        link.saw_other_protocol.set(true);
        return tokio::io::copy_bidirectional(&mut caller, service).await.map(drop);
    }
    let upstream = Rc::<Upstream>::default();
    let forward = hyper::service::service_fn(|request| forward(request, link.clone(), upstream.clone()));
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false).half_close(true);
    server.serve_connection(TokioIo::new(caller), forward).with_upgrades().await.map_err(io::Error::other)
}

/// For a caller that is silent: a connection on which the service has spoken first.
async fn greeting(port: u16) -> io::Result<TcpStream> {
    tokio::time::sleep(SILENCE).await;
    let service = connect(port).await?;
    if service.peek(&mut [0]).await? == 0 {
        // It has only tired of waiting, and the caller may still send a request.
        std::future::pending::<()>().await;
    }
    Ok(service)
}

/// The service's side of one caller's connection, from its last request.
type Upstream = Cell<Option<SendRequest<Copied>>>;

/// The one that was kept, unless the service has closed it meanwhile.
async fn open_sender(kept: Option<SendRequest<Copied>>, port: u16) -> io::Result<SendRequest<Copied>> {
    if let Some(mut sender) = kept
        && sender.ready().await.is_ok()
    {
        return Ok(sender);
    }
    let handshake = client::Builder::new().preserve_header_case(true).handshake(TokioIo::new(connect(port).await?));
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    // It ends when either side has hung up.
    tokio::task::spawn_local(connection.with_upgrades());
    Ok(sender)
}

/// All that follows a switch to HTTP/2 would pass unseen.
fn remove_offer_of_h2c(headers: &mut HeaderMap) {
    if headers.get(UPGRADE).is_some_and(|offer| offer.as_bytes().eq_ignore_ascii_case(b"h2c")) {
        headers.remove(UPGRADE);
        headers.remove(CONNECTION);
        headers.remove("http2-settings");
    }
}

async fn forward(
    mut request: Request<Incoming>,
    link: Rc<Link>,
    upstream: Rc<Upstream>,
) -> io::Result<hyper::Response<Copied>> {
    remove_offer_of_h2c(request.headers_mut());
    let tap = link.tap.borrow().clone();
    let method = request.method().clone();
    let target = request.uri().to_string();
    let headers = request.headers().clone();
    let message = Message { method, target, headers, body: Content::default() };
    let done = Some(tap.admit(&message).await);
    let now = Instant::now();
    let passing = Rc::new(RefCell::new(Passing {
        exchange: Exchange { request: message, response: None, time: now..now },
        done,
    }));
    let upgrade = hyper::upgrade::on(&mut request);
    let may_go_on = Arc::new(Notify::new());
    let go_ahead = request.headers().contains_key(EXPECT).then(|| {
        let told = may_go_on.clone();
        hyper::ext::on_informational(&mut request, move |_| told.notify_one());
        // Callers do not wait longer for it either.
        tokio::time::timeout(Duration::from_secs(1), may_go_on.notified_owned()).map(drop).boxed_local()
    });
    let weak = Rc::downgrade(&passing);
    let keep = Box::new(move |bytes: &[u8], _| {
        if let Some(passing) = weak.upgrade() {
            passing.borrow_mut().exchange.request.body.add(bytes);
        }
    });
    let mut sender = open_sender(upstream.take(), link.service_port.get()).await?;
    let request = request.map(|body| Copied { body, keep, go_ahead });
    let mut response = sender.send_request(request).await.map_err(io::Error::other)?;
    upstream.set(Some(sender));
    let status = response.status();
    let headers = response.headers().clone();
    let is_whole = response.body().is_end_stream();
    passing.borrow_mut().exchange.response = Some(Response { status, headers, body: Content::default(), is_whole });
    if status == StatusCode::SWITCHING_PROTOCOLS {
        let upgraded = futures_util::future::try_join(upgrade, hyper::upgrade::on(&mut response));
        tokio::task::spawn_local(async move {
            let (caller, service) = upgraded.await.ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(service)).await.ok()
        });
    }
    Ok(response.map(|body| Copied::of_response(body, passing)))
}

/// Sends a request that was kept whole, on a connection of its own.
pub async fn send(port: u16, message: &Message) -> Exchange {
    let began = Instant::now();
    let sent = async {
        let (answer, _connection) = begin_to_send(port, message).await.ok()?;
        let (head, mut rest) = answer.into_parts();
        let mut body = Content::default();
        while let Some(frame) = rest.frame().await {
            if let Some(bytes) = frame.ok()?.data_ref() {
                body.add(bytes);
            }
        }
        Some(Response { status: head.status, headers: head.headers, body, is_whole: true })
    };
    Exchange { response: sent.await, request: message.clone(), time: began..Instant::now() }
}

/// The same for an answer that is needed whole, up to the size `largest`.
pub async fn fetch(port: u16, message: &Message, largest: ByteSize) -> io::Result<(StatusCode, Bytes)> {
    let (answer, _connection) = begin_to_send(port, message).await?;
    let status = answer.status();
    let body = Limited::new(answer.into_body(), largest.0 as usize).collect().await.map_err(io::Error::other)?;
    Ok((status, body.to_bytes()))
}

/// Dropping the handle closes the connection.
async fn begin_to_send(
    port: u16,
    message: &Message,
) -> io::Result<(hyper::Response<Incoming>, AbortOnDropHandle<hyper::Result<()>>)> {
    let body = message.body.bytes().ok_or(io::ErrorKind::FileTooLarge)?;
    let mut request = Request::new(Full::new(Bytes::copy_from_slice(body)));
    *request.method_mut() = message.method.clone();
    *request.uri_mut() = message.target.parse().map_err(io::Error::other)?;
    *request.headers_mut() = message.headers.clone();
    // The body goes at once, and with its length as it is now.
    request.headers_mut().remove(EXPECT);
    request.headers_mut().remove(TRANSFER_ENCODING);
    if !body.is_empty() {
        request.headers_mut().remove(CONTENT_LENGTH);
    }
    let handshake = client::Builder::new().title_case_headers(true).handshake(TokioIo::new(connect(port).await?));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let connection = AbortOnDropHandle::new(tokio::task::spawn_local(connection));
    Ok((sender.send_request(request).await.map_err(io::Error::other)?, connection))
}
