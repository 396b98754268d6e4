//! Takes `lab api` from its recording, through faults and races, to its saved run.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::json;

use super::pairs::{self, inconclusive_as_reason};
use super::replay::Replay;
use super::routes::{Routes, Sample};
use super::tally::Tally;
use super::work::{self, Meeting, Work};
use super::{ApiOptions, record};
use crate::cluster::{Deployment, Distance};
use crate::engine::{
    Attempt, Batch, Clean, Event, Policy, Progress, Subject, TrialEngine, World, left_out_of_faults, save_fault,
};
use crate::notice::User;
use crate::oracle::Standard;
use crate::problem::{Problem, Result};
use crate::processes::{Host, Network};
use crate::results::{AppFault, Figure, NOISE, RunKind, Variant, short_name};
use crate::saving::{Ended, RunLog};
use crate::text::{counted, listed};
use crate::trace::faults::{self, Offer};

/// Their first serial runs come together, so that a second has passed before each is repeated.
const PAIRS_AT_ONCE: usize = 8;
const AFTER_A_REFUSAL: &str = "after lab had refused a connection or a login";
const OUT_OF_TIME: &str = "what --budget had no time for";

struct Examination<'a> {
    options: &'a ApiOptions,
    engine: TrialEngine<'a, Replay<'a>>,
    recorded: Routes,
    work: Option<Work>,
    tally: Tally<'a>,
    batch: Batch,
    /// Of each of the batch's clean runs.
    samples: Vec<Rc<Sample>>,
    /// By a sample's position: its case in the batch, if it repeats its recorded result.
    cases: HashMap<usize, Option<usize>>,
    /// The faults and meetings of each route that are still to come.
    to_do: HashMap<String, usize>,
    has_cut_a_search: bool,
}

pub async fn examine(
    options: &ApiOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    user: &User,
) -> Result<Ended> {
    let program = &options.program;
    let mut meta = deployment.describe("api", RunKind::Api);
    program.describe(&options.command, &mut meta);
    meta.settings.insert("faults".into(), json!(options.faults));
    meta.settings.extend(options.part.map(|part| ("part".into(), json!(format!("{}/{}", part.number, part.count)))));
    let mut recording = RunLog::start(&program.results, meta, &[])?;
    let stopped = run(options, deployment, network, &mut recording, user).await;
    let stopped = network.explain(stopped, &mut recording);
    Ok(recording.finish(deployment.check_members_alive().await.and(stopped)))
}

async fn run(
    options: &ApiOptions,
    deployment: &Deployment,
    network: &Rc<Network>,
    recording: &mut RunLog,
    user: &User,
) -> Result<()> {
    let program = &options.program;
    let began = Instant::now();
    let actors = (Subject::Api, vec!["request 1".to_owned(), "request 2".to_owned()]);
    let host =
        user.unless_interrupted(Host::new(program, deployment, network, recording.writer.clone(), actors)).await?;
    let stage = host.stage.clone();
    let _distance = Distance::start(program.round_trips, deployment, None);
    let engine = TrialEngine::new(Replay::new(host), stage, user);
    let tally = Tally::new(Policy { joins_rollbacks: true, ..program.policy.clone() }, user);
    let mut examination = Examination {
        options,
        engine,
        recorded: Default::default(),
        work: Default::default(),
        tally,
        batch: Default::default(),
        samples: Default::default(),
        cases: Default::default(),
        to_do: Default::default(),
        has_cut_a_search: Default::default(),
    };
    let left = options.budget.map_or(Duration::MAX, |budget| budget.saturating_sub(began.elapsed()));
    let stopped = user
        .unless_interrupted(async { tokio::time::timeout(left, examination.run(recording)).await.ok().transpose() })
        .await;
    user.notices.progress_ended();
    let saved = examination.save(recording, matches!(stopped, Ok(None)));
    stopped.and(saved)
}

impl Examination<'_> {
    async fn run(&mut self, recording: &mut RunLog) -> Result<()> {
        let options = self.options;
        let user = self.engine.user;
        let (recorded, warning) = record::record(&mut self.engine.world.host, &options.command, user).await?;
        self.recorded = recorded;
        if let Some(warning) = warning {
            recording.warn(warning);
        }
        // What it remembers of the suite would make it answer otherwise than on the data alone.
        self.engine.world.host.stop_services().await?;
        let writing = self.recorded.all.values().filter(|route| route.writes).count() as u64;
        recording.set("writing-routes", writing);
        let work = work::plan(&self.recorded, options, &self.engine.world.mark().plain_collections().collect())?;
        recording.set("work", work.digest.clone());
        let samples = work.routes.iter().flat_map(|route| self.recorded.all[route].samples()).cloned().collect_vec();
        let meetings = work.meetings.clone();
        self.to_do = samples
            .iter()
            .map(|it| &it.route)
            .chain(meetings.iter().flat_map(|it| [&it.first.route, &it.second.route]))
            .cloned()
            .counts();
        self.work = Some(work);
        let counts = [
            counted(self.recorded.requests as u64, "request"),
            counted(writing, "route"),
            counted(meetings.len() as u64, "pair"),
        ];
        let verb = if writing == 1 { "writes" } else { "write" };
        user.say(format!("{} on {} that {verb}; {} to race", counts[0], counts[1], counts[2]));

        // With a budget, each route's first request comes first, and meets itself.
        let firsts: BTreeSet<usize> =
            self.recorded.all.values().filter_map(|route| route.samples().next()).map(|it| it.position).collect();
        let is_early = |sample: &Sample| options.budget.is_none() || firsts.contains(&sample.position);
        let samples: (Vec<_>, Vec<_>) = samples.into_iter().partition(|sample| is_early(sample));
        let meetings: (Vec<_>, Vec<_>) =
            meetings.into_iter().partition(|it| options.budget.is_none() || it.is_with_itself() && is_early(&it.first));
        for (samples, meetings) in [(samples.0, meetings.0), (samples.1, meetings.1)] {
            self.learn(samples.iter().chain(meetings.iter().flat_map(|it| [&it.first, &it.second])).cloned().collect())
                .await?;
            self.try_faults(&samples).await?;
            self.save_faults(recording)?;
            self.race(&meetings, recording).await?;
        }
        Ok(())
    }

    /// Sends each request again, twice, with no fault.
    async fn learn(&mut self, mut samples: Vec<Rc<Sample>>) -> Result<()> {
        samples = samples
            .into_iter()
            .filter(|it| !self.cases.contains_key(&it.position))
            .unique_by(|it| it.position)
            .sorted_by_key(|it| it.position)
            .collect();
        let mut progress = Progress::new(self.engine.user, "replay", 2 * samples.len());
        let mut begun = Vec::new();
        for sample in &samples {
            let scene = self.engine.world.add_scene(sample, None);
            let standard = self.standard(sample);
            begun.push(inconclusive_as_reason(Clean::begin(&mut self.engine, scene, standard).await)?);
            progress.advance(&sample.route);
        }
        for (sample, clean) in samples.into_iter().zip(begun) {
            let clean = match clean.and_then(|clean| repeats_the_recording(clean, &sample)) {
                Ok(mut clean) => inconclusive_as_reason(clean.repeat(&mut self.engine).await)?.map(|()| clean),
                refused => refused,
            };
            self.cases.insert(sample.position, clean.is_ok().then_some(self.samples.len()));
            progress.advance(&sample.route);
            match clean {
                Ok(clean) => {
                    self.batch.cleans.push(clean);
                    self.samples.push(sample);
                }
                Err(why) => self.tally.leave_out(&sample.route, &does_not_repeat(&why)),
            }
        }
        match self
            .batch
            .cleans
            .iter()
            .zip(&self.samples)
            .find_map(|(clean, sample)| Some((clean.failed_verify.as_ref()?, sample)))
        {
            Some((line, sample)) => {
                Err(Problem::inconclusive(format!("--verify fails with no fault, after {}: {line}", sample.route)))
            }
            None => Ok(()),
        }
    }

    fn standard(&self, sample: &Sample) -> Standard {
        if self.options.program.verify_only {
            Standard::Verify
        } else if self.may_be_sent_again(sample) {
            Standard::RepeatedCall
        } else {
            Standard::SingleCall
        }
    }

    fn may_be_sent_again(&self, sample: &Sample) -> bool {
        let has_key = sample.request.headers.keys().any(|name| name.as_str().ends_with("idempotency-key"));
        has_key || self.options.idempotent.iter().any(|pattern| pattern.matches(&sample.route))
    }

    async fn try_faults(&mut self, samples: &[Rc<Sample>]) -> Result<()> {
        let mut attempts = Vec::new();
        let is_only_rollback = self.work.as_ref().is_some_and(|work| work.is_only_rollback);
        for (sample, case) in samples.iter().filter_map(|sample| Some((sample, self.cases[&sample.position]?))) {
            let is_wanted = |fault| match faults::row(fault).offer {
                _ if is_only_rollback => fault == AppFault::Rollback,
                Offer::KeyedCalls => self.may_be_sent_again(sample) && self.options.faults.contains(&fault),
                _ => self.options.faults.contains(&fault),
            };
            let targets = self.batch.cleans[case]
                .targets(&self.engine)
                .into_iter()
                .filter(|it| it.is_sampled && is_wanted(it.strike.fault));
            for (rank, target) in targets.collect_vec().into_iter().enumerate() {
                attempts.push((rank, Attempt { case, number: self.tally.next_number(), targets: vec![target] }));
            }
        }
        attempts.sort_by_key(|(rank, _)| self.options.budget.map(|_| *rank));
        let tally = &mut self.tally;
        let routes = &self.samples;
        let mut progress = Progress::new(self.engine.user, "fault", attempts.len());
        let tell = |event: Event| {
            let Event::Ended(tried) = event else { return };
            let route = &routes[tried.attempt.case].route;
            let fault = Some(tried.attempt.fault());
            let id = tally.findings.policy.id(route, fault, &tried.judgement);
            tally.announce(
                id.filter(|_| tally.findings.policy.wants(route, fault, &tried.judgement)),
                route,
                &tried.judgement,
            );
            progress.advance(route);
        };
        self.batch.run(&mut self.engine, attempts.into_iter().map(|(_, attempt)| attempt).collect(), tell).await?;
        for sample in samples.iter() {
            self.is_done(&sample.route);
        }
        Ok(())
    }

    fn is_done(&mut self, route: &str) {
        if let Some(left) = self.to_do.get_mut(route) {
            *left -= 1;
        }
    }

    fn save_faults(&mut self, recording: &mut RunLog) -> Result<()> {
        if !self.batch.tried.is_empty() {
            self.tally.not_tried.extend(left_out_of_faults(&self.batch, &self.engine, &self.options.faults, 1));
        }
        for (clean, sample) in self.batch.cleans.iter().zip(&self.samples) {
            if let Some(why) = &clean.lapsed {
                self.tally.leave_out(&sample.route, &does_not_repeat(why));
            }
        }
        for (number, tried) in std::mem::take(&mut self.batch.tried) {
            let route = &self.samples[tried.attempt.case].route;
            let fault = Some(tried.attempt.fault());
            let policy = &self.tally.findings.policy;
            if !policy.wants(route, fault, &tried.judgement) {
                continue;
            }
            let id = policy.id(route, fault, &tried.judgement);
            let (log, mut summary) = recording.begin_trial(number, 1, Variant::default());
            summary.verdict = save_fault(&tried, route, &mut self.tally.findings, &recording.writer);
            summary[Figure::Seconds] = Some((tried.time.end - tried.time.start).as_secs_f64());
            self.tally.count(route, |tried| {
                tried.faults += 1;
                tried.findings.extend(id.clone());
            });
            self.tally.announce(id, route, &tried.judgement);
            if let Some(warning) = tried.judgement.warning {
                log.warn("spent", warning);
            }
            recording.end_trial(&log, summary, Ok(()))?;
        }
        Ok(())
    }

    async fn race(&mut self, meetings: &[Meeting], recording: &mut RunLog) -> Result<()> {
        let mut progress = Progress::new(self.engine.user, "pair", meetings.len());
        for meetings in meetings.chunks(PAIRS_AT_ONCE) {
            let mut aimed = Vec::new();
            for meeting in meetings {
                let cleans = [&meeting.first, &meeting.second]
                    .map(|it| self.cases[&it.position].map(|case| &self.batch.cleans[case]));
                let linger = |clean: &Clean| self.engine.lingers.get(&clean.scene).copied().unwrap_or_default();
                aimed.push(match cleans {
                    [Some(first), Some(second)] => {
                        let linger = linger(first).max(linger(second));
                        pairs::aim(&mut self.engine, meeting, &self.recorded.history, linger, &mut self.tally).await?
                    }
                    _ => Vec::new(),
                });
            }
            for (meeting, pairs) in meetings.iter().zip(aimed) {
                for pair in pairs {
                    self.has_cut_a_search |=
                        !pairs::race(&mut self.engine, pair, &self.options.search, recording, &mut self.tally).await?;
                }
                for route in [&meeting.first.route, &meeting.second.route] {
                    self.is_done(route);
                }
                progress.advance(&meeting.routes());
            }
        }
        Ok(())
    }

    fn save(&mut self, recording: &mut RunLog, is_out_of_time: bool) -> Result<()> {
        self.save_faults(recording)?;
        let options = self.options;
        let log = recording.begin_trial(0, 1, Variant::default()).0;
        let is_filtered = options.program.policy.only.is_some();
        let unfinished = self.to_do.iter().filter(|(_, left)| **left > 0).map(|(route, _)| route.clone()).collect_vec();
        for route in &unfinished {
            self.tally.leave_out(route, if is_out_of_time { OUT_OF_TIME } else { "what was left when the run ended" });
        }
        for (route, _) in
            self.recorded.all.iter().filter(|(name, route)| route.writes && !work::is_chosen(name, options))
        {
            self.tally.leave_out(route, "skipped (--route, --skip-route)");
        }
        let has_no_trial = |route: &&String| {
            self.tally.routes.get(*route).is_none_or(|it| it.faults + it.schedules == 0) && !unfinished.contains(route)
        };
        let untried =
            self.work.iter().flat_map(|work| &work.routes).filter(has_no_trial).filter(|_| !is_filtered).collect_vec();
        let hindered =
            self.recorded.all.iter().filter(|(name, route)| route.is_hindered && work::is_chosen(name, options));
        let hindered = hindered.map(|(name, _)| name).collect_vec();
        for route in &hindered {
            self.tally.leave_out(route, &format!("it did not get through {AFTER_A_REFUSAL}"));
        }
        let doubts = [
            self.recorded.is_suite_hindered.then(|| format!("the suite failed {AFTER_A_REFUSAL}")),
            (!hindered.is_empty()).then(|| {
                format!("{} did not get through {AFTER_A_REFUSAL} (--skip-route leaves a route out)", listed(&hindered))
            }),
            is_out_of_time.then(|| "--budget ran out before all was tried".to_owned()),
            (!untried.is_empty()).then(|| {
                format!(
                    "no trial for a route that writes: {}; Not tried says why, and --skip-route leaves it out",
                    listed(&untried)
                )
            }),
            self.has_cut_a_search.then(|| "the search of a pair did not finish; Not tried says why".to_owned()),
        ];
        let is_whole = self.work.is_some() && unfinished.is_empty() && doubts.iter().all(Option::is_none);
        for doubt in doubts.into_iter().flatten() {
            log.doubt(doubt);
        }
        let off = faults::left_off(faults::OF_ONE_CALL, &options.faults);
        recording.set(
            "is-whole",
            is_whole
                && !is_filtered
                && off.is_empty()
                && options.routes.is_empty()
                && options.skipped.is_empty()
                && options.search.switches.is_none(),
        );
        recording.set("accepted", options.program.policy.accepted_of(RunKind::Api, ""));
        let has_unkeyed = self.samples.iter().any(|sample| !self.may_be_sent_again(sample));
        let passed_over: u64 = self.recorded.all.values().map(|route| route.passed_over).sum();
        let own = [
            (passed_over > 0).then(|| {
                format!(
                    "{} like two earlier ones of the same route, except in a race at a limit",
                    counted(passed_over, "request")
                )
            }),
            options.program.policy.left_out(),
            (!off.is_empty()).then(|| format!("{} (leave out --faults)", listed(&off))),
            has_unkeyed.then(|| "crash and resend, on requests without an Idempotency-Key (--idempotent)".to_owned()),
            Some("a request that only reads, beside one that writes; and three at once (lab race)".to_owned()),
        ];
        self.tally
            .not_tried
            .extend(own.into_iter().flatten().chain(self.engine.world.host.left_out()).filter(|_| self.work.is_some()));
        self.tally.noise(&self.recorded).map_or(Ok(()), |advice| log.observe(NOISE, advice, None))?;
        self.tally.save(&self.recorded, &recording.writer);
        // A pair that was cut off has no row of its own.
        recording.raise(self.tally.findings.verdict());
        recording.end_preparation(&log);
        Ok(())
    }
}

fn repeats_the_recording(clean: Clean, sample: &Sample) -> Result<Clean, String> {
    let first = &clean.reference.first;
    let names = |names: &BTreeSet<String>| listed(&names.iter().map(|it| short_name(it)).collect_vec());
    let status = first.first_end().last_request().and_then(|request| request.status).unwrap_or_default();
    match sample.written.difference(&first.written().collect()).cloned().collect::<BTreeSet<_>>() {
        _ if status / 100 != sample.status / 100 => Err(format!("it got {status}, and not {}", sample.status)),
        lacking if !lacking.is_empty() => Err(format!("it did not write {}", names(&lacking))),
        _ => Ok(clean),
    }
}

fn does_not_repeat(why: &str) -> String {
    let why = why.replace("with no fault, the program ", "it ");
    let cause = if ["got 401", "got 403"].iter().any(|it| why.contains(it)) {
        ", as with a token that has run out, or that the service keeps in its memory"
    } else {
        ""
    };
    format!("sent again, it does not repeat its recorded result: {}{cause}", crate::text::shortened(&why, 200))
}
