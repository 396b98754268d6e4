//! The user's programs, or services and their callers, as the subject of a race.

use std::io::{Read, Seek};
use std::rc::Rc;

use bson::doc;
use itertools::Itertools;

use super::clean::FIRST_WAIT;
use crate::cluster::Deployment;
use crate::cluster::Distance;
use crate::data::{Mark, Snapshot};
use crate::notice::User;
use crate::problem::{Context, Kind, Problem, Result};
use crate::proxy::Proxy;
use crate::race::{
    self, Common, Ending, Gate, Gated, Mode, RaceOptions, Rules, Subject, Switches, TRANSACTION_LIFETIME,
};
use crate::results::{APP_DATABASE, EFFECTS, Figure, RunKind, StepKind, Summary};
use crate::run::{Ended, Recording};
use crate::trial::TrialLog;
use crate::world::{Output, ProgramOptions, Service, Site, how_it_ended};

const LONGEST_OUTPUT: u64 = 1 << 20;

pub struct RacingOptions {
    pub program: ProgramOptions,
    /// The program after `--`, if there is one.
    pub command: Vec<String>,
    /// The program and the arguments of each.
    pub actors: Vec<Vec<String>>,
    pub compares_output: bool,
    pub search: RaceOptions,
}

struct Programs<'a> {
    options: &'a RacingOptions,
    site: Site<'a>,
    log: &'a TrialLog,
    common: Rc<Common>,
    lanes: Vec<Lane>,
    /// Of `--setup`, `--verify` and `--effects`.
    output: Output,
    /// From before any service started.
    after_setup: Mark,
    /// From when the services were ready.
    ready: Option<Mark>,
    began: bson::DateTime,
    effects: Vec<String>,
    has_effects: bool,
    runs: u32,
}

/// What belongs to one actor.
struct Lane {
    gate: Rc<Gate>,
    variables: [(String, String); 2],
    output: Output,
    service: Option<Service>,
    proxy: Proxy,
}

pub async fn race(options: &RacingOptions, deployment: &Deployment, user: &User) -> Result<Ended> {
    let program = &options.program;
    let mut recording = Recording::start(&program.results, "race", RunKind::Race, deployment, &[], |meta| {
        program.describe(&options.command, meta);
        meta.about = options
            .actors
            .iter()
            .dedup()
            .map(|words| crate::text::redacted(&shell_words::join(words)))
            .join(" against ");
        meta.settings.extend(options.search.given().into_iter().map(|(name, value)| (name.to_owned(), value.into())));
    })?;
    let (log, mut summary) = recording.begin_trial(1, 1, program.round_trips.variant());
    let stopped = user.unless_interrupted(search(options, deployment, &log, &mut summary, user)).await;
    user.notices.progress_ended();
    summary[Figure::Seconds] = Some(log.began().elapsed().as_secs_f64());
    let stopped = recording.end_trial(&log, summary, deployment.check_members_alive().await.and(stopped));
    Ok(recording.finish(stopped))
}

async fn search(
    options: &RacingOptions,
    deployment: &Deployment,
    log: &TrialLog,
    summary: &mut Summary,
    user: &User,
) -> Result<()> {
    let (program, site) = (&options.program, Site::new(&options.program, deployment, log.writer.clone()).await?);
    site.set_parameter(TRANSACTION_LIFETIME.0, TRANSACTION_LIFETIME.1).await?;
    let output = site.output("setup")?;
    site.set_up(&output).await?;
    let after_setup = site.mark().await?;
    let (common, mut lanes) = (Rc::new(Common::new(deployment, &after_setup)), Vec::new());
    for number in 1..=options.actors.len() {
        let gate = Gate::new(&common);
        let (proxy, uri) = site.proxy(gate.clone()).await?;
        let variables = [(program.variable.clone(), uri), ("LAB_ACTOR".to_owned(), number.to_string())];
        lanes.push(Lane { gate, variables, output: site.output(&format!("actor-{number}"))?, service: None, proxy });
    }
    let rules = Rules {
        names: (1..=lanes.len()).map(|number| format!("actor {number}")).collect(),
        database: APP_DATABASE.to_owned(),
        default_switches: Switches::AtMost(2),
        compares_results: !program.verify_only,
        timeout: program.timeout,
        help_if_erratic: "a program must do the same each time, and --ignore and --ignore-field leave out what does not; \
            a service that remembers a call needs --restart, and a slow poller a longer --settle",
    };
    let (ready, effects, has_effects, runs) = Default::default();
    let mut programs = Programs {
        options,
        site,
        log,
        common,
        lanes,
        output,
        after_setup,
        ready,
        began: bson::DateTime::now(),
        effects,
        has_effects,
        runs,
    };
    user.say("running the actors one after another, and then in each schedule");
    let distance = Distance::start(program.round_trips, deployment, Some(&programs.lanes[0].proxy.addresses[0]));
    let examined = race::examine(&mut programs, &rules, &options.search, log, summary, user).await;
    distance.finish(summary, log).await;
    let unheld = report_unheld(&programs.common, log)?;
    let variable = &program.variable;
    examined.map_err(|problem| match (unheld, &problem.help) {
        // That is the likelier cause of a search that found nothing to hold.
        (Some(doubt), _) if problem.kind == Kind::Inconclusive => Problem::inconclusive(doubt),
        (_, None) => problem.help(format!(
            "a program takes its connection string from {variable}; {}",
            programs.lanes[0].output.hint()
        )),
        (_, Some(_)) => problem,
    })
}

/// Gives the doubt that it records, if a call's own write was among what passed.
fn report_unheld(common: &Common, log: &TrialLog) -> Result<Option<String>> {
    let (background, carried) = (common.background.borrow(), common.carried.borrow());
    let own = carried.iter().filter(|(shape, it)| it.kind != StepKind::Read && !background.contains_key(shape));
    let doubt = own.map(|(_, it)| &it.text).min().map(|text| {
        format!("{text} came only during calls, but was never held: its transaction begins like the service's background work")
    });
    doubt.iter().for_each(|doubt| log.doubt(doubt.clone()));
    let texts = background.values().map(|it| it.text.as_str()).sorted().dedup().collect_vec();
    if !texts.is_empty() {
        log.observe("sent in the background, and so never held", crate::text::listed(&texts), None)?;
    }
    Ok(doubt)
}

impl Lane {
    fn variables(&self) -> Vec<(&str, String)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.clone())).collect()
    }
}

impl Programs<'_> {
    async fn start_services(&mut self, command: &str) -> Result<()> {
        let program = &self.options.program;
        self.lanes.iter_mut().for_each(|lane| lane.service = None);
        self.site.end_transactions().await?;
        self.after_setup.restore(true).await?;
        for lane in &mut self.lanes {
            lane.gate.mode.set(Mode::Open);
            lane.service = Some(Service::start(program, command, &lane.variables(), &lane.output).await?);
            lane.gate.mode.set(Mode::Idle);
        }
        self.site.settle(&mut self.site.mark().await?, program.settle).await?;
        self.ready = Some(self.site.mark().await?);
        Ok(())
    }
}

impl<'a> Subject<'a> for Programs<'a> {
    async fn reset(&mut self) -> Result<()> {
        let options = self.options;
        let keeps_services = !options.program.restart && !self.common.saw_change_stream.get();
        match (&options.program.serve, &mut self.ready) {
            (None, _) => self.after_setup.restore(self.common.saw_other_command.get()).await?,
            (Some(_), Some(ready)) if keeps_services => {
                self.site.await_transactions().await.and(ready.restore(false).await)?
            }
            (Some(command), _) => self.start_services(command).await?,
        }
        self.effects = self.site.effects(self.runs == 0, &self.output).await?;
        (self.runs, self.began) = (self.runs + 1, bson::DateTime::now());
        Ok(())
    }

    fn start(&mut self, actor: usize) -> Result<Gated<'a>> {
        const DOING: &str = "cannot keep an actor's output";
        let lane = &self.lanes[actor];
        lane.output.note(&format!("run {}", self.runs));
        let printed = self
            .options
            .compares_output
            .then(|| tempfile::tempfile_in(self.log.writer.folder()))
            .transpose()
            .or_trouble(DOING)?;
        let outputs = [printed.as_ref().unwrap_or(&lane.output.inlet), &lane.output.inlet];
        let process = Service::call(lane.service.as_ref(), &self.options.actors[actor], &lane.variables(), outputs)?;
        Ok(Gated::start(&lane.gate, self.site.deployment, async move {
            let exit = process.wait(std::time::Duration::MAX).await;
            let mut ending =
                Ending { has_failed: exit != Some(0), result: doc! { "exit code": exit }, text: how_it_ended(exit) };
            if let Some(mut file) = printed {
                let mut bytes = Vec::new();
                file.rewind().and_then(|()| file.take(LONGEST_OUTPUT + 1).read_to_end(&mut bytes)).or_trouble(DOING)?;
                if bytes.len() as u64 > LONGEST_OUTPUT {
                    return Err(Problem::inconclusive(
                        "an actor printed more than the 1 MiB that --compare-output takes",
                    ));
                }
                // Word by word, so that one word that varies by itself does not hide the others.
                let text = String::from_utf8_lossy(&bytes);
                let words = text
                    .split(|each: char| each.is_whitespace() || ",:;=\"'()[]{}".contains(each))
                    .filter(|word| !word.is_empty());
                ending.result.insert("output", words.collect_vec());
                ending.text += &format!(" and printed {}", crate::text::shortened(text.trim(), 70));
            }
            Ok(ending)
        }))
    }

    async fn observe(&mut self, patiently: bool) -> Result<Snapshot> {
        let (program, mark) = (&self.options.program, self.ready.as_mut().unwrap_or(&mut self.after_setup));
        self.site.settle(mark, program.settle * if patiently { FIRST_WAIT } else { 1 }).await?;
        for lane in &self.lanes {
            if let Some(exit) = lane.service.as_ref().and_then(|service| service.process.exit()) {
                return Err(
                    Problem::inconclusive(format!("a service {}", how_it_ended(Some(exit)))).help(lane.output.hint())
                );
            }
        }
        let observed = self.site.observe(mark, self.began, &self.effects, &self.output).await?;
        self.has_effects |= observed.counts.total(EFFECTS) > 0;
        Ok(observed.snapshot)
    }

    async fn verify(&mut self, _: &[Ending]) -> Result<()> {
        if self.options.program.effects.is_some() && !self.has_effects {
            return Err(Problem::inconclusive("no actor added a line to the output of --effects")
                .help("it must list all the effects so far, one to a line"));
        }
        match self.site.verify(&self.output).await? {
            _ if self.options.program.verify.is_none() => Ok(()),
            failure => self.log.check(
                "--verify",
                failure.is_none(),
                "exit code 0".to_owned(),
                failure.unwrap_or_default(),
                None,
            ),
        }
    }
}
