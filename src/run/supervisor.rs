//! What goes on beside a trial's work: samples, saving, progress, and watching for trouble.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::cluster::Sampler;
use crate::load::Clients;
use crate::problem::{Problem, Result};

use crate::script::TrialContext;

const SAMPLE: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(200);

/// Ends only with a reason to stop the trial.
pub async fn supervise(
    context: &TrialContext,
    sampler: &Sampler,
    clients: Option<&Clients>,
    title: &str,
    glance: impl Fn(&Clients),
) -> Problem {
    let sampling = every(SAMPLE, async || {
        context.deployment.check_members_alive().await?;
        sampler.sample().await;
        Ok(())
    });
    let saving = every(SAMPLE, async || {
        if let Some(clients) = clients {
            clients.save_latencies(context.log.began().elapsed());
        }
        context.log.writer.flush()
    });
    let glancing = every(GLANCE, async || {
        if let Some(clients) = clients {
            context.user.notices.progress(title, clients.progress());
            glance(clients);
        }
        Ok(())
    });
    let Err(problem) = context.user.unless_interrupted(async { tokio::try_join!(sampling, saving, glancing) }).await;
    problem
}

async fn every(period: Duration, mut work: impl AsyncFnMut() -> Result<()>) -> Result<Infallible> {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        work().await?;
    }
}
