//! A trial over time: what the clients saw and what the server counted, with the faults shaded.

use std::collections::{BTreeMap, HashMap};

use super::Block;
use super::chart::{Bar, Plot, Scale, Series, Tone};
use super::looks::{Look, Looks};
use crate::compare::Group;
use crate::mongo::status;
use crate::problem::Result;
use crate::results::{AttemptRow, Figure, Outcome, Sample, SavedRun, Step, Summary};

/// For the whole page.
const MOST_TRIALS: usize = 16;
const MOST_POINTS: usize = 240;
const MOST_SHADES: usize = 50;
/// Those of a narrower bucket would be mostly chance.
const LEAST_ATTEMPTS_IN_A_BUCKET: f64 = 20.0;

struct Trace {
    name: String,
    look: Look,
    seconds: f64,
    /// Commits and errors in equal stretches of time.
    buckets: Vec<[u32; 2]>,
    /// By counter and node, as seconds and value.
    samples: HashMap<String, BTreeMap<String, Vec<(f64, f64)>>>,
}

/// The first repeat of each variant. `runs` share the page.
pub fn blocks(run: &SavedRun, trials: &[Summary], looks: &Looks, runs: usize) -> Result<Vec<Block>> {
    let mut traces: BTreeMap<u32, Trace> = BTreeMap::new();
    for group in Group::all(trials).into_iter().take((MOST_TRIALS / runs).max(1)) {
        let trial = group.trials[0];
        let Some((seconds, attempts)) =
            trial[Figure::Seconds].filter(|seconds| *seconds > 0.0).zip(trial[Figure::Attempts])
        else {
            continue;
        };
        let count = (attempts / LEAST_ATTEMPTS_IN_A_BUCKET).min(seconds * 5.0).clamp(2.0, MOST_POINTS as f64) as usize;
        let name = format!("{}, trial {}", group.name, trial.trial);
        traces.insert(
            trial.trial,
            Trace {
                name,
                look: looks.of(&trial.variant.strategy, 0),
                seconds,
                buckets: vec![[0; 2]; count],
                samples: HashMap::new(),
            },
        );
    }
    run.each(|attempt: AttemptRow| {
        let Some(trace) = traces.get_mut(&attempt.trial).filter(|_| attempt.outcome != Outcome::Rejected) else {
            return;
        };
        let share = (attempt.start_ms + attempt.duration_ms) / 1000.0 / trace.seconds;
        let bucket = ((share * trace.buckets.len() as f64) as usize).min(trace.buckets.len() - 1);
        trace.buckets[bucket][usize::from(attempt.outcome != Outcome::Committed)] += 1;
    })?;
    run.each(|sample: Sample| {
        if let Some(trace) = traces.get_mut(&sample.trial) {
            // The last sample waits for the faults to be undone, and stands for the trial's end.
            let point = ((sample.time_ms / 1000.0).min(trace.seconds), sample.value as f64);
            trace.samples.entry(sample.counter).or_default().entry(sample.node).or_default().push(point);
        }
    })?;
    let steps = run.steps()?;
    let faults = |trial| {
        steps.iter().filter(move |step| step.trial == trial && step.is_fault()).take(MOST_SHADES).collect::<Vec<_>>()
    };
    let (rates, lags): (Vec<_>, Vec<_>) = traces.into_iter().map(|(trial, trace)| trace.plots(&faults(trial))).unzip();
    let lags = lags.into_iter().flatten().collect();
    Ok(vec![Plot::side_by_side("Commits and errors over time", rates), Plot::side_by_side("Replication lag", lags)])
}

impl Trace {
    /// The rates, and under a fault the members' lag.
    fn plots(&self, faults: &[&Step]) -> (Plot, Option<Plot>) {
        let plot = |unit, series: Vec<Series>| {
            let shade = |(index, fault): (usize, &&Step)| {
                let label = if index == 0 { crate::text::shortened(&fault.step, 16) } else { String::new() };
                Bar {
                    from: fault.start_ms / 1000.0,
                    to: fault.end_ms() / 1000.0,
                    tone: Tone::Fault,
                    label,
                    tip: fault.step.clone(),
                }
            };
            let x = ("time (s)", Scale::Linear(self.seconds));
            let y = (unit, Scale::Linear(1.0));
            Plot { shades: faults.iter().enumerate().map(shade).collect(), ..Plot::new(&self.name, x, y, series) }
        };
        let width = self.seconds / self.buckets.len() as f64;
        let client = |which: usize| {
            self.buckets
                .iter()
                .zip(0..)
                .map(|(it, at)| ((f64::from(at) + 0.5) * width, f64::from(it[which]) / width))
                .collect()
        };
        let mut rates = vec![
            Series::line("server: commits", Look::neutral(2), self.rate(status::COMMITTED)),
            Series::line("server: write conflicts", Look::neutral(0), self.rate(status::WRITE_CONFLICTS)),
            Series::line("errors", Look::ERRORS, client(1)),
            Series::line("commits", self.look, client(0)),
        ];
        rates.retain(|series| series.points.iter().any(|point| point.1 > 0.0));
        let lag = |((node, points), index): ((&String, &Vec<_>), _)| {
            Series::line(node, Look::neutral(index), thinned(points))
        };
        let lags = self.samples.get(status::LAG).filter(|_| !faults.is_empty());
        (plot("per second", rates), lags.map(|lags| plot("lag (ms)", lags.iter().zip(0..).map(lag).collect())))
    }

    /// How fast a counter rose between samples, over all members.
    fn rate(&self, counter: &str) -> Vec<(f64, f64)> {
        let nodes = || self.samples.get(counter).into_iter().flat_map(BTreeMap::values);
        let mut times: Vec<f64> = nodes().flatten().map(|(time, _)| *time).collect();
        times.sort_by(f64::total_cmp);
        // An extra sample just after a regular one would make a spike of a handful of events.
        times.dedup_by(|later, earlier| {
            *later - *earlier < (self.seconds / MOST_POINTS as f64).max(0.25_f64.min(self.seconds / 2.0))
        });
        let rise = |from: f64, to: f64| {
            let pairs =
                nodes().flat_map(|samples| samples.windows(2)).filter(|pair| pair[1].0 > from && pair[1].0 <= to);
            // A restart sets a counter back to zero.
            pairs.map(|pair| if pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }).sum::<f64>()
        };
        times.windows(2).map(|pair| (pair[0].midpoint(pair[1]), rise(pair[0], pair[1]) / (pair[1] - pair[0]))).collect()
    }
}

/// Keeps the peaks.
fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    points
        .chunks(points.len() / MOST_POINTS + 1)
        .filter_map(|chunk| chunk.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)))
        .collect()
}
