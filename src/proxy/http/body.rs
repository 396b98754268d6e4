//! Passes a body on as it comes, and keeps a copy.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::{Done, Exchange};

/// An exchange that is under way. Dropping it hands the exchange over.
pub struct Passing {
    pub exchange: Exchange,
    pub done: Option<Done>,
}

impl Drop for Passing {
    fn drop(&mut self) {
        self.exchange.time.end = std::time::Instant::now();
        if let Some(done) = self.done.take() {
            done(self.exchange.clone());
        }
    }
}

/// Gets each piece, and whether it is the last.
type Keep = Box<dyn Fn(&[u8], bool)>;

pub struct Copied {
    pub body: Incoming,
    pub keep: Keep,
    /// Nothing is read before this. The first read tells a caller who has asked that it may go on.
    pub go_ahead: Option<LocalBoxFuture<'static, ()>>,
}

impl Copied {
    pub fn of_response(body: Incoming, passing: Rc<RefCell<Passing>>) -> Self {
        let keep = move |bytes: &[u8], is_last| {
            if let Some(response) = &mut passing.borrow_mut().exchange.response {
                response.body.add(bytes);
                response.is_whole |= is_last;
            }
        };
        Self { body, keep: Box::new(keep), go_ahead: None }
    }
}

impl Body for Copied {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let Some(go_ahead) = &mut self.go_ahead {
            ready!(go_ahead.poll_unpin(context));
            self.go_ahead = None;
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => {
                let bytes = frame.data_ref().map_or(&[][..], |bytes| bytes);
                (self.keep)(bytes, frame.is_trailers() || self.body.is_end_stream());
            }
            Some(Err(_)) => {}
            None => (self.keep)(&[], true),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
