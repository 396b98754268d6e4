//! What a load's measurements say: its figures, and the reasons to doubt them.

use std::time::Duration;

use super::figures::Figures;
use super::limit::{BUSY, Strain};
use super::load_judge::{self, Circumstances};
use crate::cluster::QUICK;
use crate::load::{self, Measured, Plan, Tally};
use crate::mongo;
use crate::mongo::oplog::Oplog;
use crate::problem::{Kind, Problem, Result};
use crate::results::{Figure, Histogram, Outcome, REJECT_OPERATION, Series, Summary, millis, percentile_ms};
use crate::saving::TrialLog;
use crate::script::TrialContext;
use crate::text::{counted, listed};

const PERCENTILES: [Figure; 4] = [Figure::P50, Figure::P95, Figure::P99, Figure::Max];

pub fn save(measured: &mut Measured, plan: &Plan, Figures { summary, types, .. }: &mut Figures, log: &TrialLog) {
    let Measured { meter, streamed, .. } = measured;
    let seconds = summary[Figure::Seconds].unwrap_or_default();
    let latencies = |series| streamed.latencies.of(series);
    fill(summary, &meter.total(), latencies(Series::Committed), plan, seconds);
    for (index, (each, tally)) in plan.mix.iter().zip(&meter.tallies).enumerate() {
        let mut row = summary.for_type(&each.name);
        fill(&mut row, tally, latencies(Series::OfType(index)), plan, seconds);
        types.push(row);
    }
    summary[Figure::Duration] = plan.duration.map(|duration| duration.as_secs_f64());
    summary[Figure::Calls] = Some(meter.calls as f64);
    for (figure, percent) in [(Figure::RejectedP50, 50.0), (Figure::RejectedP99, 99.0)] {
        summary[figure] = latencies(Series::Rejected).and_then(|rejected| percentile_ms(rejected, percent));
    }
    summary[Figure::LongestGap] = Some(millis(streamed.longest_gap(Duration::from_secs_f64(seconds))));
    for row in meter.errors.rows(log.trial).iter() {
        log.writer.add(row);
    }
    for row in meter.conflicts.rows(log.trial).iter() {
        log.writer.add(row);
    }
}

fn fill(row: &mut Summary, tally: &Tally, latencies: Option<&Histogram>, plan: &Plan, seconds: f64) {
    for (figure, count) in [
        (Figure::Requests, tally.requests()),
        (Figure::Committed, tally.count(Outcome::Committed)),
        (Figure::Rejected, tally.count(Outcome::Rejected)),
        (Figure::Failed, tally.count(Outcome::Failed)),
        (Figure::Unknown, tally.count(Outcome::Unknown)),
        (Figure::Attempts, tally.attempts),
        (Figure::Samples, latencies.map_or(0, Histogram::len)),
    ] {
        row[figure] = Some(count as f64);
    }
    row[Figure::Seconds] = Some(seconds);
    row[Figure::CommitRetries] = plan.strategy.uses_transactions().then_some(tally.commit_retries as f64);
    let warm_seconds = Some(seconds - plan.warmup.as_secs_f64()).filter(|it| *it > 0.0);
    row[Figure::CommitsPerS] = warm_seconds.map(|seconds| tally.warm_commits as f64 / seconds);
    for figure in PERCENTILES {
        row[figure] = latencies.zip(figure.percentile()).and_then(|(all, (percent, _))| percentile_ms(all, percent));
    }
}

pub async fn judge(
    measured: &Measured,
    plan: &Plan,
    around: &Circumstances,
    figures: &mut Figures,
    context: &TrialContext,
) -> Result<()> {
    if let Some(reason) = emptiness(measured, context).await {
        context.log.doubt(reason);
    }
    let meter = &measured.meter;
    let summary = &figures.summary;
    let strain = figures.strain.insert(strain(measured, plan, summary));
    warn_of_strain(strain, plan, summary, &context.log);
    warn_of_few_samples(plan, std::iter::once(summary).chain(&figures.types), &context.log);
    if let short @ 1.. = meter.conflicts.shortfall {
        let text = format!(
            "too many documents had conflicts to count them all: a count in conflicts.csv may be up to {short} short"
        );
        context.log.warn("conflicts", text);
    }
    let Some(on_server) = summary[Figure::ServerStarted] else { return Ok(()) };
    let attempts = if plan.strategy.uses_transactions() { meter.total().attempts } else { 0 };
    context.log.add_findings(load_judge::count(attempts, on_server as u64, meter.transactions, around))
}

/// Why the load showed nothing, if it did not.
async fn emptiness(Measured { meter, .. }: &Measured, context: &TrialContext) -> Option<String> {
    let committed = meter.total().count(Outcome::Committed);
    if committed > 0 && meter.calls == 0 {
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

fn strain(Measured { meter, .. }: &Measured, plan: &Plan, summary: &Summary) -> Strain {
    let total = meter.total();
    let seconds = summary[Figure::Seconds].unwrap_or_default();
    // Against the arrivals that were drawn, since a short Poisson stream strays from its rate by itself.
    let offered =
        meter.last_due.max(plan.duration.filter(|_| plan.requests.is_none()).unwrap_or_default()).as_secs_f64();
    let served = (total.requests() - meter.never_started) as f64;
    let is_behind = served / (seconds - 0.1).max(offered) < 0.9 * total.requests() as f64 / offered;
    // A trial also runs over by the time of its last request, without anybody having waited.
    let mean_wait = (meter.times.in_line + meter.times.in_queues).as_secs_f64() / total.requests().max(1) as f64;
    let is_behind = is_behind && (meter.never_started > 0 || mean_wait > offered / 50.0);
    let in_server = summary[Figure::ServerWriteConflicts].filter(|_| !plan.strategy.uses_transactions());
    Strain {
        requests: total.requests(),
        attempts: total.attempts,
        conflicts: meter.errors.with_code(mongo::WRITE_CONFLICT).max(in_server.unwrap_or_default() as u64),
        busy: meter.busy,
        in_line: meter.times.in_line,
        in_queues: meter.times.in_queues,
        in_attempts: meter.times.in_attempts,
        is_rate_reached: plan.rate.is_none() || !is_behind,
    }
}

fn warn_of_strain(strain: &Strain, plan: &Plan, summary: &Summary, log: &TrialLog) {
    if strain.busy > BUSY {
        let busy = format!("a thread of clients was {:.0}% busy", strain.busy.min(1.0) * 100.0);
        let remedy = "Raise --threads if there are cores to spare, or use a lighter load and a release build";
        log.warn("bottleneck", format!("lab itself was the bottleneck: {busy}. {remedy}"));
    }
    if let Some(rate) = plan.rate.filter(|_| !strain.is_rate_reached) {
        let seconds = crate::text::rounded(summary[Figure::Seconds].unwrap_or_default());
        let took =
            format!("{} took {seconds} s, so latency is mostly waiting in line", counted(strain.requests, "request"));
        log.warn("rate", format!("the rate of {rate} a second was not reached: {took}; {}", strain.explain(None)));
    }
}

fn warn_of_few_samples<'a>(plan: &Plan, mut rows: impl Iterator<Item = &'a Summary>, log: &TrialLog) {
    let Some(row) = rows.find(|row| row.is_thin(Figure::P99) && row[Figure::Committed] > Some(0.0)) else { return };
    let thin = PERCENTILES.into_iter().filter(|figure| row.is_thin(*figure));
    let names: Vec<_> = thin.map(|figure| figure.name().trim_end_matches("_ms")).collect();
    let of_type =
        Some(&row.variant.request_type).filter(|it| !it.is_empty()).map(|it| format!(" of {it}")).unwrap_or_default();
    let samples = row.cell(Figure::Samples);
    let (_, needed) = Figure::P99.percentile().unwrap_or_default();
    let remedy = if plan.warmup.is_zero() { "" } else { ", or shorten --warmup" };
    let text = format!("too few samples for {}{of_type}: {samples}, where {needed} are needed", listed(&names));
    log.warn("samples", format!("{text}. Raise --requests or --duration{remedy}"));
}

pub async fn audit(
    measured: &mut Measured,
    around: &Circumstances,
    oplog: Result<Oplog, String>,
    summary: &mut Summary,
    log: &TrialLog,
) -> Result<()> {
    let unknown = measured.meter.total().count(Outcome::Unknown);
    let audited = async {
        load::audit(&oplog.map_err(Problem::inconclusive)?, &measured.sessions, &mut measured.streamed.ledger).await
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
