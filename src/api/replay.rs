//! Recorded requests, sent again.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;

use super::logins::{Login, Logins};
use super::plan::Scene;
use super::recorder::LINGER;
use super::recording::Recording;
use super::values::collection_of;
use crate::data::{Mark, Moment};
use crate::engine::{Actors, Renewal, Start, Trial};
use crate::explore::Call;
use crate::problem::{Problem, Result};
use crate::processes::{Heard, Host, Reader, Signs};
use crate::proxy::http::{Message, Response, send};
use crate::trace::{Checks, End, Observed, Trace};

/// A login may need a credential of its own, such as a refresh token, and so may the one that gave that.
const DEEPEST_RENEWAL: usize = 3;

const NEEDS_MEMBERS: &str =
    "it sent a command that needs several members, which no request did in the tests (--members 3)";

/// The two copies of the service that requests are sent to.
pub trait Copies {
    /// Puts the data as it was at `data`, with the first `count` copies ready.
    async fn prepare(&mut self, host: &mut Host<'_>, data: &Moment, start: Start, count: usize) -> Result<()>;
    /// Adds the name of a trial to the output of the first `count`.
    fn note(&self, host: &Host, trial: &str, count: usize);
    /// The one that an actor's request goes to, and the one in its `Host`.
    fn ports(&self, host: &Host, actor: usize) -> [u16; 2];
    /// Clears up after a call. True if its copy had died.
    async fn recover(&mut self, host: &Host<'_>, actor: usize, end: &End) -> Result<bool>;
    fn can_start_anew(&self) -> bool;
    /// See [`Actors::is_at_rest`].
    async fn is_at_rest(&self) -> bool {
        false
    }
    /// Where its output is.
    fn hint(&self, host: &Host) -> String;
}

pub struct Replay<'a, 'h, C> {
    host: &'a mut Host<'h>,
    copies: C,
    scenes: &'a [Scene],
    logins: &'a Logins,
    /// The suite's first run.
    recording: &'a Recording,
    current: usize,
    /// By scene and actor, a request with credentials that its copy of the service has given.
    renewed: HashMap<(usize, usize), Rc<Message>>,
    /// By scene, its data where that is not its sample's: with the sessions of those, or with what earlier sendings left.
    starts: HashMap<usize, Moment>,
}

impl<'a, 'h, C: Copies> Replay<'a, 'h, C> {
    pub fn new(
        host: &'a mut Host<'h>,
        copies: C,
        scenes: &'a [Scene],
        logins: &'a Logins,
        recording: &'a Recording,
    ) -> Self {
        Self { host, copies, scenes, logins, recording, current: 0, renewed: HashMap::new(), starts: HashMap::new() }
    }

    fn data_of(&self, scene: usize) -> Moment {
        self.starts.get(&scene).unwrap_or(&self.scenes[scene].0[0].sample.before).clone()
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
        // The user of a later test has not logged in yet in this run of the suite.
        let is_to_come = at.renewal == Renewal::OnTheScenesData && self.logins.of(request, route).is_empty();
        let known = if is_to_come { &self.recording.logins } else { self.logins };
        for login in known.of(request, route) {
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
        Ok((!new.is_empty()).then(|| known.renewed(request, route, &new)))
    }

    /// Gives the answer, if it is a success.
    async fn log_in(&mut self, login: &Login, request: &Message, at: Renewing) -> Result<Option<Response>> {
        let keeps_its_writes = at.renewal == Renewal::OnTheScenesData;
        let data = if keeps_its_writes { self.data_of(at.scene) } else { login.before.clone() };
        self.copies.prepare(self.host, &data, Start::AsLeft, at.actor + 1).await?;
        let [port, _] = self.copies.ports(self.host, at.actor);
        let answer = self.host.ask(at.actor, port, request).await.and_then(|exchange| exchange.response);
        let answer = answer.filter(|answer| answer.status.as_u16() < 400);
        if keeps_its_writes && answer.is_some() {
            self.go_on_in(at.scene).await?;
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

impl<C: Copies> Actors for Replay<'_, '_, C> {
    async fn reset(&mut self, trial: &Trial<'_>, start: Start) -> Result<()> {
        self.current = trial.scene;
        let count = trial.plan.order.seats(self.host.seats.len());
        // The poller of another copy could take the work that a fault is meant for.
        if !trial.plan.strikes.is_empty() && self.host.stage.wire.has_background() {
            for seat in &self.host.seats[count..] {
                seat.stop_service();
                seat.lane.abort_transactions().await;
            }
        }
        self.copies.note(self.host, trial.name, count);
        self.copies.prepare(self.host, &self.data_of(trial.scene), start, count).await
    }

    fn mark(&mut self) -> &mut Mark {
        self.host.mark()
    }

    fn call(&mut self, actor: usize) -> Result<Call> {
        let call = &self.scenes[self.current].0[actor];
        let request = self.renewed.get(&(self.current, actor)).unwrap_or(&call.made.request).clone();
        let options = self.host.site.options;
        let reader = Reader::new(options.answer_scope(), &options.ignored_answers);
        let reader = reader.expecting(&request, call.sample.status, &call.sample.signs);
        let ports = self.copies.ports(self.host, actor);
        let wire = self.host.stage.wire.clone();
        let test = call.sample.test.as_ref().map(ToString::to_string).unwrap_or_default();
        let made = call.made.making.in_words();
        let successes = self.recording.routes[&call.sample.route].successes().filter(|_| call.sample.is_a_refusal());
        let successes: Vec<_> = successes.map(|sample| sample.signs.clone()).collect();
        let call = async move {
            let exchanges = &[send(ports[0], &request).await];
            let mut answer = reader.read(Heard { exit: None, printed: None, exchanges, steps: &wire.steps(), ports });
            answer.requests[0].test = test;
            answer.requests[0].made = made;
            if let Some(response) = exchanges[0].response.as_ref().filter(|_| !successes.is_empty()) {
                let signs = Signs::of(response, &wire.steps());
                answer.requests[0].complains |= successes.iter().all(|success| signs.show_failure(success));
            }
            Ok(answer)
        };
        Ok(call.boxed_local())
    }

    async fn recover(&mut self, actor: usize, end: &End) -> Result<bool> {
        let has_died = self.copies.recover(self.host, actor, end).await?;
        if end.answer().is_none() {
            self.host.site.end_transactions().await?;
        }
        if self.host.site.job.is_some_and(|job| job.is_smaller) && self.host.site.needs_several_members().take() {
            return Err(Problem::inconclusive(NEEDS_MEMBERS));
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
        self.copies.hint(self.host)
    }

    fn control(&self, scene: usize, actor: usize) -> Option<usize> {
        Some(self.scenes[scene].0[actor].control)
    }

    async fn renew(&mut self, scene: usize, actor: usize, renewal: Renewal) -> Result<bool> {
        let call = &self.scenes[scene].0[actor];
        let at = Renewing { scene, actor, renewal };
        let Some(request) = self.with_new_credentials(&call.made.request, &call.sample.route, at, 1).await? else {
            return Ok(false);
        };
        self.renewed.insert((scene, actor), request.into());
        Ok(true)
    }

    async fn go_on_in(&mut self, scene: usize) -> Result<()> {
        let data = self.host.mark().branch_off().await?;
        self.starts.insert(scene, data);
        Ok(())
    }

    async fn may_have_twins(&mut self, namespace: &str, fields: &BTreeSet<String>) -> bool {
        let earlier = self.recording.changes.versions(|name| collection_of(name) == collection_of(namespace));
        self.host.mark().may_have_had_twins(namespace, fields, (&self.recording.end, &earlier)).await
    }

    async fn is_at_rest(&self) -> bool {
        self.copies.is_at_rest().await
    }

    fn can_start_anew(&self) -> bool {
        self.copies.can_start_anew()
    }

    fn linger(&self, scene: usize) -> Duration {
        if self.scenes[scene].0.iter().any(|call| call.sample.works_late) { LINGER } else { Duration::ZERO }
    }
}
