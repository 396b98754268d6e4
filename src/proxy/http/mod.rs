//! Stands between a caller and a service, and sees each HTTP request with its answer. Other protocols pass untouched.

mod body;
mod message;
mod route;

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use regex::bytes::Regex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;

use self::body::{Copied, Passing};
pub use self::message::{Content, Exchange, LARGEST_BODY, Message, Response};
pub use self::route::route;
use crate::problem::{Context, Result};

/// Gets the exchange when it is over, however it ends.
pub type Done = Box<dyn FnOnce(Exchange)>;

#[async_trait(?Send)]
pub trait HttpTap {
    /// The request waits for this. It has no body yet.
    async fn admit(self: Rc<Self>, request: &Message) -> Done;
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

async fn serve(mut caller: TcpStream, link: Rc<Link>) -> io::Result<()> {
    static REQUEST_LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)^[A-Z-]+ (/\S*$|\S+ HTTP/1\.[01]\r?\n)").expect("a valid pattern"));
    let mut service = connect(link.service_port.get()).await?;
    let mut start = [0; 4096];
    let mut first = [0];
    caller.set_nodelay(true)?;
    // In some protocols the server speaks first.
    let length = tokio::select! {
        length = caller.peek(&mut start) => length?,
        length = service.peek(&mut first) => length.map(|_| 0)?,
    };
    if !REQUEST_LINE.is_match(&start[..length]) {
        link.saw_other_protocol.update(|saw| saw || length > 0 || first != [0]);
        return tokio::io::copy_bidirectional(&mut caller, &mut service).await.map(drop);
    }
    let handshake = client::Builder::new().preserve_header_case(true).handshake(TokioIo::new(service));
    let (sender, upstream) = handshake.await.map_err(io::Error::other)?;
    let sender = Rc::new(Mutex::new(sender));
    let forward = hyper::service::service_fn(|request| forward(request, link.tap.borrow().clone(), sender.clone()));
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false).half_close(true);
    let mut downstream = std::pin::pin!(server.serve_connection(TokioIo::new(caller), forward).with_upgrades());
    tokio::select! {
        served = &mut downstream => return served.map_err(io::Error::other),
        _ = upstream.with_upgrades() => downstream.as_mut().graceful_shutdown(),
    }
    downstream.await.map_err(io::Error::other)
}

async fn forward(
    mut request: Request<Incoming>,
    tap: Rc<dyn HttpTap>,
    sender: Rc<Mutex<SendRequest<Copied>>>,
) -> hyper::Result<hyper::Response<Copied>> {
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
    let keep = Box::new(move |bytes: &[u8]| {
        weak.upgrade().iter().for_each(|it| it.borrow_mut().exchange.request.body.add(bytes))
    });
    let mut sender = sender.lock().await;
    sender.ready().await?;
    let mut response = sender.send_request(request.map(|body| Copied { body, keep, go_ahead })).await?;
    let status = response.status();
    let headers = response.headers().clone();
    passing.borrow_mut().exchange.response = Some(Response { status, headers, body: Content::default() });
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
        let mut request = Request::new(Full::new(bytes::Bytes::copy_from_slice(message.body.bytes()?)));
        *request.method_mut() = message.method.clone();
        *request.uri_mut() = message.target.parse().ok()?;
        *request.headers_mut() = message.headers.clone();
        // The body goes at once, and with its length as it is now.
        for name in
            [EXPECT, TRANSFER_ENCODING].into_iter().chain((!message.body.bytes()?.is_empty()).then_some(CONTENT_LENGTH))
        {
            request.headers_mut().remove(name);
        }
        let stream = TokioIo::new(connect(port).await.ok()?);
        let (mut sender, connection) = client::Builder::new().title_case_headers(true).handshake(stream).await.ok()?;
        let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::task::spawn_local(connection));
        let (head, mut rest) = sender.send_request(request).await.ok()?.into_parts();
        let mut body = Content::default();
        while let Some(frame) = rest.frame().await {
            if let Some(bytes) = frame.ok()?.data_ref() {
                body.add(bytes);
            }
        }
        Some(Response { status: head.status, headers: head.headers, body })
    };
    Exchange { response: sent.await, request: message.clone(), time: began..Instant::now() }
}
