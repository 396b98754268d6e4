//! Plans and judges the trials of `lab app`.

mod judge;
mod output;
mod points;
mod program;
mod rig;
mod spy;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use self::judge::{First, Judgement};
use self::points::{Sites, Target};
use self::rig::Rig;
use crate::cluster::Deployment;
use crate::mongo::oplog::Effects;
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::results::{AppOutcome, AppTrial, RunKind, Variant};
use crate::run::{Ended, Recording};
use crate::text::{counted, redacted, span};
use crate::trial::TrialLog;

pub struct AppOptions {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub setup: Option<String>,
    pub variable: String,
    pub ignored: Vec<String>,
    pub timeout: Duration,
    pub only_trial: Option<u32>,
    pub label: Option<String>,
    pub results: PathBuf,
    /// The command line that repeats this run, up to the program.
    pub flags: Vec<String>,
}

pub async fn examine(options: &AppOptions, deployment: &Deployment, user: &User) -> Result<Ended> {
    let mut recording = Recording::start(&options.results, "app", RunKind::App, deployment, &[], |meta| {
        let hidden = |words: &[String]| words.iter().map(|word| redacted(word)).collect::<Vec<_>>();
        meta.about = redacted(&shell_words::join(&options.command));
        meta.label = options.label.clone();
        meta.settings.insert("command".into(), json!(hidden(&options.command)));
        meta.settings.insert("flags".into(), json!(hidden(&options.flags)));
        meta.settings.insert("timeout".into(), json!(span(options.timeout)));
    })?;
    let stopped = user.unless_interrupted(trials(options, deployment, &mut recording, user)).await;
    user.notices.progress_ended();
    Ok(recording.finish(deployment.check_members_alive().await.and(stopped)))
}

async fn trials(options: &AppOptions, deployment: &Deployment, recording: &mut Recording, user: &User) -> Result<()> {
    let rig = Rig::new(options, deployment, recording.writer.clone()).await?;
    user.say("running the program twice with no fault");
    let (clean, sites) = clean_runs(&rig, recording).await?;
    let (targets, possible) = points::plan(&sites);
    if targets.len() < possible {
        let tried = counted(targets.len() as u64, "fault");
        recording.warn(format!("{tried} of {possible} possible are tried: {}", points::SAMPLING));
    }
    if let Some(trial) = options.only_trial.filter(|trial| !(1..=targets.len()).contains(&(*trial as usize))) {
        return Err(Problem::mistake(format!("there is no trial {trial}: this program has {}", targets.len())));
    }
    for (target, trial) in
        targets.iter().zip(1..).filter(|(_, trial)| options.only_trial.is_none_or(|only| only == *trial))
    {
        user.say(format!("trial {trial} of {}: {} at {target}", targets.len(), target.fault));
        user.notices.progress("lab app", f64::from(trial - 1) / targets.len() as f64);
        let (log, mut summary) = recording.begin_trial(trial, 1, Variant::default());
        let (exit_code, Judgement { outcome, detail }) = attempt(&rig, target, &clean, &log).await?;
        log.writer.add(&AppTrial {
            trial,
            fault: target.fault,
            target: target.to_string(),
            exit_code,
            outcome,
            detail,
        });
        summary.verdict = outcome.verdict();
        recording.end_trial(&log, summary, Ok(()))?;
    }
    Ok(())
}

/// What the program does when nothing goes wrong, which must be the same twice.
async fn clean_runs(rig: &Rig<'_>, recording: &Recording) -> Result<(Effects, Sites)> {
    let mut runs = Vec::new();
    for name in ["clean-1", "clean-2"] {
        let mut bench = rig.reset(name).await?;
        let log = runs.is_empty().then(|| recording.begin_trial(0, 1, Variant::default()).0);
        let run = bench.execute(None, log.as_ref()).await?;
        if run.exit != Some(0) {
            let how = run.exit.map_or("ran past --timeout".to_owned(), |code| format!("exited with {code}"));
            return Err(Problem::inconclusive(format!("with no fault, the program {how}")).help(bench.output.hint()));
        }
        if run.effects.is_empty() || run.sites.is_empty() {
            let what = if run.effects.is_empty() {
                "wrote nothing to MongoDB"
            } else {
                "made no write that lab can put a fault on"
            };
            let help = format!(
                "it must take its connection string from {}, which --env changes; {}",
                rig.options.variable,
                bench.output.hint()
            );
            return Err(Problem::inconclusive(format!("with no fault, the program {what}")).help(help));
        }
        runs.push(run);
    }
    let (second, first) = (runs.remove(1), runs.remove(0));
    let differ = |how: String| {
        Problem::inconclusive(format!("two runs with no fault differ: {how}"))
            .help("the program must do the same each time; --ignore leaves a collection's effects out")
    };
    if first.effects != second.effects {
        return Err(differ(judge::differences(&first.effects, &second.effects)));
    }
    let sites = points::common(first.sites, &second.sites).map_err(differ)?;
    let log = recording.begin_trial(0, 1, Variant::default()).0;
    log.observe("with no fault", judge::describe(&first.effects), None)?;
    log.close();
    Ok((first.effects, sites))
}

async fn attempt(
    rig: &Rig<'_>,
    target: &Target,
    clean: &Effects,
    log: &std::rc::Rc<TrialLog>,
) -> Result<(Option<i32>, Judgement)> {
    let mut bench = rig.reset(&format!("trial-{}", log.trial)).await?;
    let run = bench.execute(Some(target.clone()), Some(log)).await?;
    let judgement = match judge::first(clean, run.exit, &run.effects) {
        // A fault that did not fire explains nothing, but a hang is a hang.
        _ if !run.has_fired && run.exit.is_some() => {
            Judgement::new(AppOutcome::NotFired, "the program never reached this point")
        }
        First::Decided(judgement) => judgement,
        First::RunAgain => {
            let again = bench.execute(None, None).await?;
            judge::second(clean, &run.effects, again.exit, &again.effects)
        }
    };
    Ok((run.exit, judgement))
}
