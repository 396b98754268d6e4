//! Recorded requests, sent again, as a world.

use std::rc::Rc;

use futures_util::FutureExt;

use super::routes::Sample;
use crate::data::{Mark, Moment};
use crate::engine::{Start, World};
use crate::explore::Call;
use crate::problem::Result;
use crate::processes::{Heard, Host, Reader};
use crate::proxy::http::{Message, send};
use crate::trace::{Checks, End, Observed, Trace};

pub struct Replay<'a> {
    pub host: Host<'a>,
    scenes: Vec<Scene>,
    current: usize,
}

/// The data to start from, and a request for each actor.
struct Scene {
    before: Moment,
    requests: Vec<Rc<(Message, Reader)>>,
}

impl<'a> Replay<'a> {
    pub fn new(host: Host<'a>) -> Self {
        Self { host, scenes: Vec::new(), current: 0 }
    }

    /// `first` on its own starting data, and perhaps a second request that was made from a sample. Gives its number.
    pub fn add_scene(&mut self, first: &Sample, second: Option<(&Sample, &Message)>) -> usize {
        let options = self.host.site.options;
        let request = |(sample, request): (&Sample, &Message)| {
            Rc::new((
                request.clone(),
                Reader::new(options.answer_scope(), &options.ignored_answers).expecting(request, sample.status),
            ))
        };
        let requests = [(first, &first.request)].into_iter().chain(second).map(request).collect();
        self.scenes.push(Scene { before: first.before.clone(), requests });
        self.scenes.len() - 1
    }
}

impl World for Replay<'_> {
    async fn reset(&mut self, scene: usize, name: &str, start: Start) -> Result<()> {
        let Scene { before, requests } = &self.scenes[scene];
        self.current = scene;
        for served in self.host.seats.iter().take(requests.len()).flat_map(|seat| &seat.served) {
            served.output.note(name);
        }
        self.host.travel(before, start, requests.len()).await
    }

    fn mark(&mut self) -> &mut Mark {
        self.host.mark()
    }

    fn call(&mut self, actor: usize) -> Result<Call> {
        let request = self.scenes[self.current].requests[actor].clone();
        // Its `Host` is still that of the recording.
        let ports = [self.host.seats[actor].ports()[0], self.host.seats[0].ports()[1]];
        let call = async move {
            let exchanges = &[send(ports[0], &request.0).await];
            Ok(request.1.read(Heard { exit: None, printed: None, exchanges, ports }))
        };
        Ok(call.boxed_local())
    }

    async fn recover(&mut self, actor: usize, end: &End) -> Result<bool> {
        let has_died = self.host.seats[actor].recover(&self.host.site, end).await?;
        if end.answer().is_none() {
            self.host.site.end_transactions().await?;
        }
        Ok(has_died)
    }

    async fn observe(&mut self) -> Result<Observed> {
        self.host.observe().await
    }

    async fn verify(&mut self, trace: &Trace) -> Result<Checks> {
        if trace.has_hung() { Ok(Checks::default()) } else { self.host.verify().await }
    }

    fn hint(&self, _: usize) -> String {
        self.host.service_hint()
    }
}
