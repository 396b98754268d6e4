//! Saves each member's counters during a trial, and adds up their changes.

use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::sync::Mutex;

use super::{Deployment, Node, Part, QUICK};
use crate::mongo::status::{self, Status};
use crate::results::{Figure, Sample};
use crate::saving::TrialLog;

const TOTALS: [(&str, Figure); 5] = [
    (status::STARTED, Figure::ServerStarted),
    (status::COMMITTED, Figure::ServerCommitted),
    (status::ABORTED, Figure::ServerAborted),
    (status::WRITE_CONFLICTS, Figure::ServerWriteConflicts),
    (status::TWO_PHASE, Figure::ServerTwoPhase),
];

pub struct Sampler {
    deployment: Rc<Deployment>,
    log: Rc<TrialLog>,
    /// Locked for the length of a round, so that samples are added in the order in which they were taken.
    tracks: Mutex<Vec<Track>>,
}

#[derive(Default)]
struct Track {
    last: Option<Status>,
    changes: [i64; TOTALS.len()],
    was_primary: bool,
    /// Its next sample counts from zero.
    is_killed: bool,
    restarted: bool,
    /// The first or the last sample is missing, so its changes do not span the trial.
    has_gap: bool,
    is_forbidden: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Before,
    During,
    After,
}

pub struct Totals {
    pub figures: Vec<(Figure, i64)>,
    /// A primary restarted, and took with it what it had counted since its last sample.
    pub restarted: bool,
}

impl Sampler {
    /// Takes the first sample.
    pub async fn start(deployment: Rc<Deployment>, log: Rc<TrialLog>) -> Self {
        let tracks = Mutex::new(deployment.nodes.iter().map(|_| Track::default()).collect());
        let sampler = Self { deployment, log, tracks };
        sampler.round(Moment::Before).await;
        sampler
    }

    pub async fn sample(&self) {
        self.round(Moment::During).await;
    }

    pub async fn killed(&self, member: usize) {
        self.tracks.lock().await[member].is_killed = true;
    }

    /// Takes the last sample.
    pub async fn finish(&self) -> Totals {
        self.round(Moment::After).await;
        let tracks = self.tracks.lock().await;
        if tracks.iter().any(|track| track.is_forbidden) {
            let text =
                "this user may not run serverStatus, so the server's counters are empty; clusterMonitor allows it";
            self.log.warn("counters", text);
        }
        let total = |index: usize, counter| {
            // A transaction counts on every shard that it touches, and once on its router.
            let servers = if counter == status::WRITE_CONFLICTS {
                self.deployment.data_members()
            } else {
                self.deployment.entries()
            };
            let primaries: Vec<&Track> =
                servers.into_iter().map(|at| &tracks[at]).filter(|it| it.was_primary).collect();
            let change = |track: &&Track| {
                track.last.as_ref()?.get(counter).and((!track.has_gap).then_some(track.changes[index]))
            };
            primaries.iter().map(change).sum::<Option<i64>>().filter(|_| !primaries.is_empty())
        };
        let figures =
            TOTALS.iter().enumerate().filter_map(|(index, &(counter, figure))| Some((figure, total(index, counter)?)));
        let restarted = self.deployment.entries().into_iter().any(|at| tracks[at].was_primary && tracks[at].restarted);
        Totals { figures: figures.collect(), restarted }
    }

    async fn round(&self, moment: Moment) {
        let mut tracks = self.tracks.lock().await;
        let time_ms = if moment == Moment::Before { 0.0 } else { self.log.time_ms(Instant::now()) };
        let save = |node: &str, counter: &str, value| {
            self.log.writer.add(&Sample {
                trial: self.log.trial,
                time_ms,
                node: node.into(),
                counter: counter.into(),
                value,
            });
        };
        let sample = async |node: &Node, track: &mut Track| {
            let Some(status) = track.ask(node, moment).await else {
                track.has_gap |= moment != Moment::During;
                return;
            };
            let is_behind_router = self.deployment.is_sharded && node.part != Part::Router;
            for &(counter, value) in &status.counters {
                let prefix = if is_behind_router && counter.starts_with("transactions") { "shard_" } else { "" };
                save(&node.advertised, &format!("{prefix}{counter}"), value);
            }
            save(&node.advertised, status::PRIMARY, status.is_primary.into());
            if status.is_primary && node.part != Part::Router {
                let lags = status::lags(&node.client, QUICK).await.unwrap_or_default();
                for (member, lag) in lags.iter() {
                    save(member, status::LAG, *lag);
                }
            }
            track.add(status);
        };
        let sampled = self.deployment.nodes.iter().zip(tracks.iter_mut()).filter(|(node, _)| node.part != Part::Config);
        join_all(sampled.map(|(node, track)| sample(node, track))).await;
    }
}

impl Track {
    async fn ask(&mut self, node: &Node, moment: Moment) -> Option<Status> {
        // A pooled connection may be from before a restart, and the two ends of a trial must not be missed.
        for _ in 0..if moment == Moment::During { 1 } else { 2 } {
            if self.is_forbidden || node.down.get().is_some() {
                break;
            }
            match Status::ask(&node.client, QUICK).await {
                Ok(status) => return Some(status),
                Err(failure) => self.is_forbidden = failure.is_unauthorized(),
            }
        }
        None
    }

    fn add(&mut self, status: Status) {
        if let Some(last) = &self.last {
            let restarted = std::mem::take(&mut self.is_killed) || status.uptime_ms < last.uptime_ms;
            self.restarted |= restarted;
            for (change, (counter, _)) in self.changes.iter_mut().zip(TOTALS) {
                let before = if restarted { Some(0) } else { last.get(counter) };
                *change += status.get(counter).zip(before).map_or(0, |(now, before)| now - before);
            }
        }
        // Only a primary starts transactions, so this also finds one that led between two samples.
        self.was_primary |= status.is_primary || self.changes[0] > 0;
        self.last = Some(status);
    }
}
