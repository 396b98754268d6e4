//! Recorded requests, sent again.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;

use super::logins::{Login, Logins};
use super::plan::Scene;
use super::recorder::LINGER;
use crate::data::{Mark, Moment};
use crate::engine::{Actors, Renewal, Start, Trial};
use crate::explore::Call;
use crate::problem::Result;
use crate::processes::{Heard, Host, Reader};
use crate::proxy::http::{Message, Response, send};
use crate::trace::{Checks, End, Observed, Trace};

/// A login may need a credential of its own, such as a refresh token, and so may the one that gave that.
const DEEPEST_RENEWAL: usize = 3;

pub struct Replay<'a> {
    pub host: Host<'a>,
    scenes: &'a [Scene],
    logins: &'a Logins,
    current: usize,
    /// By scene and actor, a request with credentials that its copy of the service has given.
    renewed: HashMap<(usize, usize), Rc<Message>>,
    /// By scene, its data with the sessions of those.
    with_sessions: HashMap<usize, Moment>,
}

impl<'a> Replay<'a> {
    pub fn new(host: Host<'a>, scenes: &'a [Scene], logins: &'a Logins) -> Self {
        Self { host, scenes, logins, current: 0, renewed: HashMap::new(), with_sessions: HashMap::new() }
    }

    fn data_of(&self, scene: usize) -> Moment {
        self.with_sessions.get(&scene).unwrap_or(&self.scenes[scene].0[0].sample.before).clone()
    }

    /// The request with new credentials, if any of the logins that gave its own has worked again.
    async fn with_new_credentials(
        &mut self,
        request: &Message,
        route: &str,
        at: Renewing,
        depth: usize,
    ) -> Result<Option<Message>> {
        let mut new = HashMap::new();
        for login in self.logins.of(request, route) {
            let mut answer = self.log_in(&login, &login.request, at).await?;
            if answer.is_none()
                && depth < DEEPEST_RENEWAL
                && let Some(request) =
                    Box::pin(self.with_new_credentials(&login.request, &login.route, at, depth + 1)).await?
            {
                answer = self.log_in(&login, &request, at).await?;
            }
            new.extend(answer.iter().flat_map(|answer| login.replacements(answer)));
        }
        Ok((!new.is_empty()).then(|| self.logins.renewed(request, route, &new)))
    }

    /// Gives the answer, if it is a success.
    async fn log_in(&mut self, login: &Login, request: &Message, at: Renewing) -> Result<Option<Response>> {
        let keeps_its_writes = at.renewal == Renewal::OnTheScenesData;
        let data = if keeps_its_writes { self.data_of(at.scene) } else { login.before.clone() };
        self.host.travel(&data, Start::AsLeft, at.actor + 1).await?;
        let answer = self.host.ask(at.actor, request).await.and_then(|exchange| exchange.response);
        let answer = answer.filter(|answer| answer.status.as_u16() < 400);
        if keeps_its_writes && answer.is_some() {
            let (data, _) = self.host.mark().move_on().await?;
            self.with_sessions.insert(at.scene, data);
        }
        Ok(answer)
    }
}

/// Who gets new credentials, and how.
#[derive(Clone, Copy)]
struct Renewing {
    scene: usize,
    actor: usize,
    renewal: Renewal,
}

impl Actors for Replay<'_> {
    async fn reset(&mut self, trial: &Trial<'_>, start: Start) -> Result<()> {
        self.current = trial.scene;
        let copies = trial.plan.order.seats(self.host.seats.len());
        for served in self.host.seats.iter().take(copies).flat_map(|seat| &seat.served) {
            served.output.note(trial.name);
        }
        self.host.travel(&self.data_of(trial.scene), start, copies).await
    }

    fn mark(&mut self) -> &mut Mark {
        self.host.mark()
    }

    fn call(&mut self, actor: usize) -> Result<Call> {
        let call = &self.scenes[self.current].0[actor];
        let request = self.renewed.get(&(self.current, actor)).unwrap_or(&call.request).clone();
        let options = self.host.site.options;
        let reader = Reader::new(options.answer_scope(), &options.ignored_answers);
        let reader = reader.expecting(&request, call.sample.status, &call.sample.signs);
        // Its `Host` is still that of the recording.
        let ports = [self.host.seats[actor].ports()[0], self.host.seats[0].ports()[1]];
        let wire = self.host.stage.wire.clone();
        let call = async move {
            let exchanges = &[send(ports[0], &request).await];
            Ok(reader.read(Heard { exit: None, printed: None, exchanges, steps: &wire.steps(), ports }))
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

    fn control(&self, scene: usize, actor: usize) -> Option<usize> {
        Some(self.scenes[scene].0[actor].control)
    }

    async fn renew(&mut self, scene: usize, actor: usize, renewal: Renewal) -> Result<bool> {
        let call = &self.scenes[scene].0[actor];
        let at = Renewing { scene, actor, renewal };
        let Some(request) = self.with_new_credentials(&call.request, &call.sample.route, at, 1).await? else {
            return Ok(false);
        };
        self.renewed.insert((scene, actor), request.into());
        Ok(true)
    }

    fn linger(&self, scene: usize) -> Duration {
        if self.scenes[scene].0[0].sample.works_late { LINGER } else { Duration::ZERO }
    }
}
