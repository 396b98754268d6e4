//! A call that was sent and not waited for.

use std::cell::Cell;
use std::rc::Rc;

use bson::Document;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};

use super::DEFAULT_WAIT;
use super::session::Reply;
use crate::cluster::Deployment;
use crate::problem::{Place, Problem, Result};

pub struct Background {
    pub name: String,
    pub place: Option<Place>,
    pub is_joined: Cell<bool>,
    session_id: Document,
    pub reply: Shared<LocalBoxFuture<'static, Rc<Reply>>>,
}

impl Background {
    pub fn new(
        name: String,
        place: Option<Place>,
        session_id: Document,
        reply: impl Future<Output = Reply> + 'static,
    ) -> Self {
        Self { name, place, is_joined: Cell::new(false), session_id, reply: reply.map(Rc::new).boxed_local().shared() }
    }

    pub fn reply_now(&self) -> Option<Rc<Reply>> {
        tokio::task::unconstrained(self.reply.clone()).now_or_never()
    }

    /// Asks the server, and does not guess from a sleep.
    pub async fn is_blocked(&self, deployment: &Deployment) -> Result<bool> {
        let mut sightings = 0;
        let answer = crate::wait::until(DEFAULT_WAIT, async || {
            let is_held_up = match deployment.waiting(self.session_id.get("id")?).await {
                Ok(waiting) => waiting.is_some(),
                Err(problem) => return Some(Err(problem)),
            };
            // Twice in a row, since any operation may wait for a lock for a moment.
            sightings = if is_held_up { sightings + 1 } else { 0 };
            if self.reply_now().is_some() { Some(Ok(false)) } else { (sightings == 2).then_some(Ok(true)) }
        });
        answer.await.unwrap_or_else(|| {
            let waited = crate::text::span(DEFAULT_WAIT);
            Err(Problem::inconclusive(format!(
                "`{}` neither ended nor was held up by a lock or a conflict within {waited}",
                self.name
            )))
        })
    }
}
