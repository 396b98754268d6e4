//! What a load's measurements say: its figures, and the reasons to doubt them.

use super::load_judge::{self, Circumstances};
use crate::cluster::QUICK;
use crate::load::{self, Measured, Plan};
use crate::mongo;
use crate::mongo::oplog::Oplog;
use crate::problem::{Kind, Problem, Result};
use crate::results::{Figure, Outcome, REJECT_OPERATION, Summary, percentile_ms};
use crate::script::TrialContext;
use crate::text::{counted, listed};
use crate::trial::TrialLog;

/// Above this share of its one thread, `lab` holds its own clients up.
const BUSY: f64 = 0.85;
/// With fewer samples than these, no sample bounds the percentile from above with 95% confidence.
const PERCENTILES: [(Figure, f64, u64); 4] =
    [(Figure::P50, 50.0, 5), (Figure::P95, 95.0, 59), (Figure::P99, 99.0, 299), (Figure::Max, 100.0, 0)];

pub fn save(measured: &Measured, plan: &Plan, summary: &mut Summary, log: &TrialLog) {
    let Measured { meter, counts, .. } = measured;
    for (figure, count) in [
        (Figure::Requests, meter.requests()),
        (Figure::Committed, meter.count(Outcome::Committed)),
        (Figure::Rejected, meter.count(Outcome::Rejected)),
        (Figure::Failed, meter.count(Outcome::Failed)),
        (Figure::Unknown, meter.count(Outcome::Unknown)),
        (Figure::Attempts, meter.attempts),
    ] {
        summary[figure] = Some(count as f64);
    }
    summary[Figure::CommitRetries] = plan.strategy.uses_transactions().then_some(counts.commit_retries as f64);
    let warm_seconds =
        summary[Figure::Seconds].map(|seconds| seconds - plan.warmup.as_secs_f64()).filter(|it| *it > 0.0);
    summary[Figure::CommitsPerS] = warm_seconds.map(|seconds| meter.warm_commits as f64 / seconds);
    for (figure, percent, _) in PERCENTILES {
        summary[figure] = percentile_ms(meter.latencies.committed(), percent);
    }
    meter.errors.rows(log.trial).iter().for_each(|row| log.writer.add(row));
    meter.conflicts.rows(log.trial).iter().for_each(|row| log.writer.add(row));
}

pub async fn judge(
    measured: &Measured,
    plan: &Plan,
    around: &Circumstances,
    summary: &Summary,
    context: &TrialContext,
) -> Result<()> {
    if let Some(reason) = emptiness(measured, context).await {
        context.log.doubt(reason);
    }
    warn(measured, plan, around.busy, summary, &context.log);
    let Some(on_server) = summary[Figure::ServerStarted] else { return Ok(()) };
    let attempts = if plan.strategy.uses_transactions() { measured.meter.attempts } else { 0 };
    context.log.add_findings(load_judge::count(attempts, on_server as u64, measured.counts, around))
}

/// Why the load showed nothing, if it did not.
async fn emptiness(Measured { meter, .. }: &Measured, context: &TrialContext) -> Option<String> {
    let committed = meter.count(Outcome::Committed);
    if committed > 0 && !meter.made_a_call {
        return Some("`transaction` made no database call, so there was nothing to commit".to_owned());
    }
    if committed > 0 && (meter.hit_something || !meter.tried_to_write) {
        return None;
    }
    let database = context.deployment.client.database(&context.database);
    let existing =
        mongo::answered(QUICK, async move { database.list_collection_names().await }).await.unwrap_or_default();
    let missing = meter.collections.iter().find(|name| !existing.contains(name)).map(|name| {
        let existing: Vec<&str> = existing.iter().map(String::as_str).collect();
        format!(
            "; the collection `{name}` does not exist: {}",
            crate::text::suggest(name, &existing, "The collections")
        )
    });
    if committed > 0 {
        return Some(format!(
            "the load committed no change: no write matched a document{}",
            missing.unwrap_or_default()
        ));
    }
    let cause = meter.errors.rows(0).first().map_or("no request was due in time".to_owned(), |error| {
        let at = Some(&error.location).filter(|at| !at.is_empty()).map(|at| format!(" at {at}")).unwrap_or_default();
        let what = match error.code {
            _ if error.operation == REJECT_OPERATION => format!("reject(\"{}\")", error.message),
            Some(_) => format!("{}: {}", error.cause(), crate::text::shortened(&error.message, 200)),
            None => error.cause(),
        };
        format!("{}{at} by {what}", counted(error.count, "attempt") + " ended")
    });
    Some(format!("the load committed nothing: {cause}{}", missing.unwrap_or_default()))
}

fn warn(Measured { meter, .. }: &Measured, plan: &Plan, busy: f64, summary: &Summary, log: &TrialLog) {
    let seconds = summary[Figure::Seconds].unwrap_or_default();
    if busy > BUSY {
        log.warn(
            "bottleneck",
            format!(
                "lab itself was the bottleneck: its clients share one thread, which was {:.0}% busy. \
             Use fewer clients, a lower --rate or a lighter scenario, and a release build",
                busy.min(1.0) * 100.0
            ),
        );
    }
    if let Some(rate) = plan.rate {
        // Against the arrivals that were drawn, since a short Poisson stream strays from its rate by itself.
        let offered =
            meter.last_due.max(plan.duration.filter(|_| plan.requests.is_none()).unwrap_or_default()).as_secs_f64();
        let served = (meter.requests() - meter.never_started) as f64;
        if served / (seconds - 0.1).max(offered) < 0.9 * meter.requests() as f64 / offered {
            log.warn("rate", format!(
                "the rate of {rate} a second was not reached: the clients served {:.0}, so latency is mostly waiting in line. \
                 Add --clients, or lower --rate", served / seconds
            ));
        }
    }
    let samples = meter.latencies.committed().len();
    let thin: Vec<_> = PERCENTILES.iter().filter(|(.., needed)| samples < *needed).collect();
    if let Some((.., needed)) = thin.last().filter(|_| meter.count(Outcome::Committed) > 0) {
        let names: Vec<_> = thin.iter().map(|(figure, ..)| figure.name().trim_end_matches("_ms")).collect();
        let remedy = if plan.warmup.is_zero() { "" } else { ", or shorten --warmup" };
        log.warn(
            "samples",
            format!(
                "too few samples for {}: {samples}, where {needed} are needed. Raise --requests or --duration{remedy}",
                listed(&names)
            ),
        );
    }
    if meter.conflicts.shortfall > 0 {
        let short = meter.conflicts.shortfall;
        log.warn("conflicts", format!("too many documents had conflicts to count them all: a count in conflicts.csv may be up to {short} short"));
    }
}

pub async fn audit(
    measured: &mut Measured,
    around: &Circumstances,
    oplog: Result<Oplog, String>,
    summary: &mut Summary,
    log: &TrialLog,
) -> Result<()> {
    let unknown = measured.meter.count(Outcome::Unknown);
    let audited = async {
        load::audit(&oplog.map_err(Problem::inconclusive)?, &measured.sessions, &mut measured.meter.ledger).await
    };
    let audit = match audited.await {
        Err(problem) if problem.kind == Kind::Inconclusive => Err(problem.to_string()),
        audit => Ok(audit?),
    };
    if let Ok(audit) = &audit {
        summary[Figure::Duplicated] = Some(audit.duplicated as f64);
        summary[Figure::Lost] = Some(audit.lost as f64).filter(|lost| *lost > 0.0 || audit.unproven == 0);
    }
    log.add_findings(load_judge::exactly_once(audit.as_ref().map_err(String::clone), unknown, around))
}
