//! The app of a paused test, in the place of a service.

use std::rc::Rc;
use std::time::Duration;

use crate::api::recorder::{LINGER, linger, watch};
use crate::api::recording::{Recorded, Recording};
use crate::api::replay::Copies;
use crate::api::sample::Sample;
use crate::data::Moment;
use crate::engine::Start;
use crate::hook::{Pause, Switch};
use crate::problem::{Problem, Result};
use crate::processes::{Host, Output, learn_secrets, time_to_die};
use crate::proxy::Mode;
use crate::proxy::http::{Message, send};
use crate::trace::End;

const UNTIED: &str = "a command came that lab cannot tie to either request, as from a worker that both share (--serve)";

pub struct TestsApp<'a> {
    pub pause: Pause<'a>,
    pub switch: Rc<Switch>,
    pub output: &'a Output,
    /// An earlier pause has listened for a worker beside the tests, which no hook knows of.
    pub has_listened: bool,
}

impl TestsApp<'_> {
    /// Sends the request once, and records it.
    pub async fn probe(
        &mut self,
        host: &mut Host<'_>,
        request: &Message,
        first: &Sample,
        before: &Moment,
    ) -> Result<Recording> {
        let lane = host.stage.lanes[0].clone();
        // A fork that needs one of the test's threads waits for ever.
        let in_a_fork = self.pause.serving.has_forks();
        let limit = if in_a_fork { lane.wire.longest_loss + 3 * first.duration } else { host.stage.waits.timeout };
        self.output.note(&format!("paused before {}", request.line()));
        host.put_back(before).await?;
        watch(host);
        let exchange = tokio::time::timeout(limit, send(self.pause.ports[0], request)).await;
        lane.is_called.set(false);
        linger(&lane, if first.works_late { LINGER } else { Duration::ZERO }).await;
        lane.mode.set(Mode::Idle);
        self.pause.end_calls().await?;
        lane.abort_transactions().await;
        self.pause.take_death(0).await?;

        let mut probe = Recording { ignored: host.site.options.ignored.clone(), ..Recording::default() };
        if let Ok(exchange) = exchange {
            learn_secrets(&exchange);
            host.mark().poll().await?;
            probe.add(Recorded {
                exchange,
                test: first.test.clone(),
                place: first.place.clone(),
                before: before.clone(),
                steps: lane.wire.steps().clone(),
                counts: host.mark().counts().clone(),
                refusal: None,
                works_late: first.works_late,
            });
        }
        Ok(probe)
    }
}

impl Copies for TestsApp<'_> {
    async fn prepare(&mut self, host: &mut Host<'_>, data: &Moment, start: Start, _: usize) -> Result<()> {
        if start != Start::AsLeft {
            self.pause.end_calls().await?;
            host.site.end_transactions().await?;
        }
        host.put_back(data).await
    }

    fn note(&self, _: &Host, trial: &str, _: usize) {
        self.output.note(trial);
    }

    fn ports(&self, _: &Host, actor: usize) -> [u16; 2] {
        [self.pause.ports[actor]; 2]
    }

    async fn recover(&mut self, host: &Host<'_>, actor: usize, end: &End) -> Result<bool> {
        let death = async || self.pause.take_death(actor).await.map(|has_died| has_died.then_some(())).transpose();
        let has_died = crate::wait::briskly(time_to_die(end), death).await.transpose()?.is_some();
        if end.answer().is_none() {
            self.pause.end_calls().await?;
        }
        if has_died {
            host.stage.lanes[actor].abort_transactions().await;
        }
        if self.switch.take_untied_command() { Err(Problem::inconclusive(UNTIED)) } else { Ok(has_died) }
    }

    fn can_start_anew(&self) -> bool {
        self.pause.serving.has_forks()
    }

    async fn is_at_rest(&self) -> bool {
        self.has_listened && self.pause.is_at_rest().await
    }

    fn hint(&self, _: &Host) -> String {
        self.output.hint_of("the suite's")
    }
}
