//! `--find-rate`: the highest rate at which a variant meets every requirement.

use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::Runner;
use super::figures::Figures;
use super::limit::Strain;
use super::plan::Trial;
use super::rate_search::{RateSearch, Try};
use crate::load::{Plan, Rate, Streamed};
use crate::problem::Result;
use crate::results::Requirement;
use crate::results::{RATE_LIMIT, RateRow, SOME_RATE, Series};
use crate::saving::RunLog;
use crate::seed::Seed;
use crate::text::listed;

pub const FIRST_RATE: f64 = 50.0;
pub const DURATION: Duration = Duration::from_secs(5);
const ALLOWED_FAILURES: f64 = 1.0;
const FEWEST_REQUESTS: f64 = 20.0;
/// A confirmation is made up to this many times as long, to get the samples that its percentiles need.
const LONGEST_STRETCH: f64 = 12.0;

/// Failed requests are never a way to pass, in any type of a mix.
fn with_failures(given: &[Requirement], plan: &Plan) -> Vec<Requirement> {
    let types = plan.mix.iter().map(|each| Some(each.name.as_str())).chain(plan.mix.is_empty().then_some(None));
    let allowed = |name: Option<&str>| {
        given.iter().filter(|it| it.of_type.as_deref() == name).find_map(Requirement::allowed_failures)
    };
    let uncovered = types.filter(|name| allowed(*name).is_none());
    let implied = uncovered.map(|name| Requirement::few_failures(name, allowed(None).unwrap_or(ALLOWED_FAILURES)));
    given.iter().cloned().chain(implied).collect()
}

/// Whether the rest of a trial could no longer make it pass.
pub fn is_hopeless(requirements: &[Requirement], plan: &Plan, so_far: &Streamed) -> bool {
    let (Some(Rate::Steady(rate)), Some(duration)) = (plan.rate, plan.duration) else { return false };
    let has_too_many_slow = |requirement: &Requirement| {
        let kind = plan.mix.iter().position(|each| Some(&each.name) == requirement.of_type.as_ref());
        let latencies = so_far.latencies.of(kind.map_or(Series::Committed, Series::OfType))?;
        let expected = rate * duration.as_secs_f64() * plan.share_of(requirement.of_type.as_deref());
        let slow = latencies.count_between(latencies.next_non_equivalent((requirement.bound * 1e6) as u64), u64::MAX);
        Some(slow as f64 > 1.5 * expected * (1.0 - requirement.percentile()?.0 / 100.0) + 3.0)
    };
    so_far.longest_in_line > duration / 2 || requirements.iter().any(|it| has_too_many_slow(it) == Some(true))
}

fn long_enough(requirements: &[Requirement], plan: &Plan, rate: f64) -> Duration {
    let duration = plan.duration.unwrap_or(DURATION);
    let needed =
        |it: &Requirement| Some(1.25 * it.percentile()?.1 as f64 / (rate * plan.share_of(it.of_type.as_deref())));
    let seconds = requirements.iter().filter_map(needed).fold(0.0, f64::max) + plan.warmup.as_secs_f64();
    Duration::from_secs_f64(seconds.min(LONGEST_STRETCH * duration.as_secs_f64()).ceil()).max(duration)
}

/// What a trial missed: "pay.p99_ms was 81.3". It is empty if the trial passed.
fn misses(requirements: &[Requirement], figures: &Figures) -> Vec<String> {
    let rows = figures.rows();
    let miss = |it: &Requirement| match it.judge(&rows) {
        Some((true, _)) => None,
        _ if it.has_no_requests(&rows) => None,
        // The requests that were cut off did not fail by themselves.
        _ if figures.was_cut_short && it.is_on_failures() => None,
        Some((false, value)) => {
            Some(format!("{} was {}", it.subject(), value.parse().map_or(value, crate::text::rounded)))
        }
        None => Some(format!("{} was not measured", it.subject())),
    };
    let misses = requirements.iter().filter_map(miss).collect_vec();
    let has_kept_up = !figures.was_cut_short && figures.strain.is_some_and(|strain| strain.is_rate_reached);
    if misses.is_empty() && !has_kept_up { vec!["the clients fell behind".to_owned()] } else { misses }
}

impl Runner<'_> {
    /// `trials` counts those of the whole run.
    pub(super) async fn find_rate(&self, variant: &Trial, run_log: &mut RunLog, trials: &mut u32) -> Result<()> {
        let Some(plan) = &variant.load else { return Ok(()) };
        let requirements: Rc<[Requirement]> = with_failures(&self.options.requirements, plan).into();
        let first = if let Some(Rate::Steady(rate)) = plan.rate { rate } else { FIRST_RATE };
        let lowest = FEWEST_REQUESTS / plan.duration.unwrap_or(DURATION).as_secs_f64();
        let mut search = RateSearch::new(first, lowest, self.options.repeat);
        let mut strains = Vec::<(f64, Strain)>::new();
        let mut failure = None::<(Vec<String>, Strain)>;
        while let Some(next @ Try { rate, repeat }) = search.next() {
            *trials += 1;
            let duration = if repeat == 1 { plan.duration } else { Some(long_enough(&requirements, plan, rate)) };
            let load =
                Plan { rate: Some(Rate::Steady(rate)), seed: Seed(plan.seed.0, repeat), duration, ..plan.clone() };
            let mut trial = Trial {
                number: *trials,
                repeat,
                load: Some(load),
                must_meet: Some(requirements.clone()),
                ..variant.clone()
            };
            trial.variant.rate = Some(rate);
            let (log, figures, mut stopped) = self.trial(&trial, run_log).await;
            // A trial that broke an invariant, or showed nothing, says nothing about the rate.
            let Some(strain) = figures.strain.filter(|_| stopped.is_ok() && log.has_held_so_far()) else {
                search = RateSearch::new(first, lowest, 0);
                figures.save(run_log, &log, stopped)?;
                break;
            };
            let misses = misses(&requirements, &figures);
            search.record(next, misses.is_empty());
            strains.push((rate, strain));
            failure = if misses.is_empty() { failure } else { Some((misses, strain)) };
            if search.next().is_some() {
                log.forget_warnings();
            } else {
                let at_ease = strains.iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, strain)| strain);
                let why = failure.as_ref().zip(search.failed).map_or(
                    "no rate failed".to_owned(),
                    |((misses, strain), rate)| {
                        format!("at {rate} a second {}; {}", listed(misses), strain.explain(at_ease))
                    },
                );
                let found = match search.confirmed() {
                    Some(_) => {
                        let rows = figures.rows();
                        let mut judged =
                            requirements.iter().filter(|it| !(it.is_on_failures() && it.has_no_requests(&rows)));
                        judged.try_for_each(|it| log.require(it, &rows))
                    }
                    None => log.check(SOME_RATE, false, "one".into(), format!("none: {why}"), None),
                };
                stopped = found.and(log.observe(RATE_LIMIT, why, None));
            }
            figures.save(run_log, &log, stopped)?;
        }
        let name = variant.variant.name(&self.plan.varying);
        run_log.writer.add(&RateRow { variant: name, passed_rate: search.confirmed(), failed_rate: search.failed });
        Ok(())
    }
}
