//! What goes on beside a trial's work: samples, saving, progress, and watching for trouble.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::cluster::Sampler;
use crate::load::Crowd;
use crate::problem::{Problem, Result};
use crate::scenario::{Stage, Worker};

const SAMPLE: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(200);

/// Ends only with a reason to stop the trial.
pub async fn supervise(stage: &Stage, sampler: &Sampler, crowd: Option<&Crowd<Worker>>, title: &str) -> Problem {
    let sampling = every(SAMPLE, async || {
        stage.deployment.casualty().await?;
        sampler.sample().await;
        Ok(())
    });
    let saving = every(SAMPLE, async || {
        crowd.inspect(|crowd| crowd.save_latencies(stage.log.began().elapsed()));
        stage.log.writer.flush()
    });
    let glancing = every(GLANCE, async || {
        crowd.inspect(|crowd| stage.user.notices.progress(title, crowd.progress()));
        crowd.map_or(Ok(()), Crowd::check_waits)
    });
    let Err(problem) = stage.user.unless_interrupted(async { tokio::try_join!(sampling, saving, glancing) }).await;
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
