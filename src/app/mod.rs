//! Plans and judges the trials of `lab app`.

pub mod cause;
mod clean;
mod commands;
mod faults;
mod judge;
mod points;
mod race;
mod subject;
mod tap;
mod trial;

use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use self::clean::Clean;
pub use self::faults::FAULTS;
pub use self::race::{RacingOptions, race};
use self::subject::Subject;
use self::trial::Trials;
use crate::cluster::Deployment;
use crate::cluster::Distance;
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::results::{APP_DATABASE, AppFault, CLEAN_WRITES, RunKind, VARYING_FIELDS, Variant};
use crate::run::{Ended, Recording};
use crate::text::{counted, redacted};
use crate::trial::TrialLog;
use crate::world::{ProgramOptions, Site};

/// Between two looks at a service whose work is late.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

pub struct AppOptions {
    pub program: ProgramOptions,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub faults: Vec<AppFault>,
    pub only_trial: Option<u32>,
    pub is_test_suite: bool,
}

impl AppOptions {
    fn compares_data(&self) -> bool {
        !self.is_test_suite && !self.program.verify_only
    }

    /// This run's command line, with more flags.
    fn again(&self, more: &[&str]) -> String {
        let flags = self.program.flags.iter().map(String::as_str).chain(more.iter().copied());
        redacted(&shell_words::join(
            ["lab", "app"].into_iter().chain(flags).chain(["--"]).chain(self.command.iter().map(String::as_str)),
        ))
    }
}

pub async fn examine(options: &AppOptions, deployment: &Deployment, user: &User) -> Result<Ended> {
    let program = &options.program;
    let mut recording = Recording::start(&program.results, "app", RunKind::App, deployment, &[], |meta| {
        program.describe(&options.command, meta);
        meta.settings.insert("faults".into(), json!(options.faults));
        meta.settings.extend(options.only_trial.map(|trial| ("trial".into(), json!(trial))));
    })?;
    let log = recording.begin_trial(0, 1, Variant::default()).0;
    let stopped = user.unless_interrupted(trials(options, deployment, &mut recording, &log, user)).await;
    user.notices.progress_ended();
    recording.end_preparation(&log);
    Ok(recording.finish(deployment.check_members_alive().await.and(stopped)))
}

/// `log` is for what the clean runs show.
async fn trials(
    options: &AppOptions,
    deployment: &Deployment,
    recording: &mut Recording,
    log: &Rc<TrialLog>,
    user: &User,
) -> Result<()> {
    let site = Site::new(&options.program, deployment, recording.writer.clone()).await?;
    let mut subject = Subject::new(options, site).await?;
    user.say("running the program twice with no fault");
    let entry = subject.proxy.addresses[0].clone();
    let distance = Distance::start(options.program.round_trips, deployment, None);
    let Some(clean) = Clean::learn(&mut subject, log).await? else { return Ok(()) };
    drop(distance);
    note_clean_runs(options, &clean, log)?;
    let targets = points::plan(&clean.sites, &subject.tap.shapes.borrow());
    clean.warnings(&subject, &targets).into_iter().for_each(|warning| recording.warn(warning));

    let numbered = targets.iter().zip(1..).filter(|(target, _)| !options.is_test_suite || target.row.is_default);
    let chosen = match options.only_trial {
        Some(only) => numbered.filter(|(_, trial)| *trial == only).collect_vec(),
        None => numbered.filter(|(target, _)| options.faults.contains(&target.row.fault)).collect_vec(),
    };
    let rows = FAULTS.iter().filter(|row| options.faults.contains(&row.fault));
    let possible: usize = rows.map(|row| points::possible(&clean.sites, row)).sum();
    match options.only_trial {
        Some(trial) if chosen.is_empty() => {
            return Err(Problem::mistake(format!("there is no trial {trial}: this program has {}", targets.len())));
        }
        None if chosen.is_empty() => {
            return Err(Problem::inconclusive("the program has no point for any fault of --faults"));
        }
        None if chosen.len() < possible => {
            let tried = counted(chosen.len() as u64, "fault");
            recording.warn(format!("{tried} of {possible} possible are tried: {}", points::SAMPLING));
        }
        _ => {}
    }
    let mut trials = Trials::new(subject, clean, log.clone());
    for (index, (target, trial)) in chosen.iter().enumerate() {
        user.say(format!("trial {trial} ({} of {}): {} at {}", index + 1, chosen.len(), target.row.fault, target.name));
        user.notices.progress("lab app", index as f64 / chosen.len() as f64);
        let (log, mut summary) = recording.begin_trial(*trial, 1, options.program.round_trips.variant());
        let distance = Distance::start(options.program.round_trips, deployment, Some(&entry));
        let began = std::time::Instant::now();
        let Some(outcome) = trials.run(target, &log).await? else { break };
        summary.verdict = outcome.verdict();
        summary[crate::results::Figure::Seconds] = Some(began.elapsed().as_secs_f64());
        distance.finish(&mut summary, &log).await;
        recording.end_trial(&log, summary, Ok(()))?;
    }
    note_clean_runs(options, &trials.clean, log)
}

fn note_clean_runs(options: &AppOptions, clean: &Clean, log: &TrialLog) -> Result<()> {
    if !options.is_test_suite {
        log.observe(CLEAN_WRITES, judge::describe(&clean.baseline.counts[0]), None)?;
    }
    let varying = crate::data::describe_varying(clean.baseline.expected.varying_fields(), APP_DATABASE);
    varying.map_or(Ok(()), |names| log.observe(VARYING_FIELDS, names, None))
}
