//! The tests call the app in their own process. A first run records them. Later runs are thrown away: they pause before
//! each request of the plan, and there the test's own app serves the trials.

mod agenda;
mod app;
mod pause;
mod probe;
mod suite;

use std::collections::HashSet;
use std::rc::Rc;

use self::agenda::Agenda;
use self::pause::Paused;
use self::suite::HookedSuite;
use super::Brief;
use super::dictionary::Dictionary;
use super::plan::{Plan, Scene};
use super::recorder::Recorder;
use super::recording::Recording;
use super::trials::SoFar;
use crate::engine::{Progress, Run, RunRecord};
use crate::hook::{Settings, Switch, Test};
use crate::problem::{Problem, Result};
use crate::processes::{Entrance, Host};

const HELP: &str = "if the tests call a URL, give the command that starts the service: lab api --serve COMMAND -- TESTS. \
    Without that, lab sees requests to an http.Server of the test's own process (Node 20 or later), Fastify's inject, \
    the test clients of Flask, Django and Starlette, and httpx's ASGITransport (Python 3.10 or later). A tool such as \
    tox must pass on NODE_OPTIONS and PYTHONPATH";

/// The way from the tests' processes to the cluster.
struct Way {
    switch: Rc<Switch>,
    entrance: Rc<Entrance>,
}

impl Way {
    async fn open(host: &Host<'_>) -> Result<Self> {
        let switch = Switch::new(&host.stage.lanes);
        Ok(Self { entrance: host.site.open_entrance(switch.clone(), None).await?, switch })
    }
}

/// Gives a warning if the suite did not pass.
pub async fn record(brief: Brief<'_>, host: &mut Host<'_>, recording: &mut Recording) -> Run<Option<String>> {
    let way = Way::open(host).await?;
    let settings = Settings { may_pause: false, tests: None };
    let mut run = HookedSuite::start(brief, host, &way, "suite", &settings)?;
    let warning = Recorder::new(host, recording, &mut run.suite, brief.deadline).record(HELP, brief.user).await?;
    if recording.databases.is_empty() {
        let variable = &brief.options.program.variable;
        let help = format!(
            "if the tests have a mock of MongoDB, such as mongomock, let them use the real driver with the connection \
             string in {variable}; {}",
            run.suite.output.hint()
        );
        return Err(Problem::inconclusive("no request of the suite sent a command to lab's cluster").help(help).into());
    }
    Ok(warning)
}

pub async fn try_all(
    brief: Brief<'_>,
    host: &mut Host<'_>,
    recording: &Recording,
    Plan { scenes, rounds, .. }: Plan,
    record: &mut RunRecord,
) -> Run<()> {
    let pauses = rounds.iter().map(|round| agenda::count(round, &scenes)).sum();
    let mut reruns = Reruns {
        brief,
        way: Way::open(host).await?,
        first: recording,
        scenes: &scenes,
        agenda: Agenda::default(),
        so_far: SoFar::default(),
        progress: Progress::new(brief.user, "request", pauses),
        count: 0,
    };
    let all = async {
        for round in rounds {
            reruns.agenda.add(round, &scenes, &mut record.coverage);
            reruns.work_through(host, record).await?;
        }
        Ok(())
    };
    let stopped = brief.user.unless_interrupted(all).await;
    record.coverage.add_limits(reruns.so_far.left_out());
    stopped
}

/// The runs of the suite after the first.
struct Reruns<'a> {
    brief: Brief<'a>,
    way: Way,
    first: &'a Recording,
    scenes: &'a [Scene],
    agenda: Agenda,
    so_far: SoFar,
    progress: Progress<'a>,
    count: usize,
}

impl Reruns<'_> {
    /// Trials may leave a mark in a test's memory, so that it fails before its next request. So the suite runs again
    /// for what is left, for as long as that gets any further.
    async fn work_through(&mut self, host: &mut Host<'_>, record: &mut RunRecord) -> Run<()> {
        // A test may need those before it.
        if let Some(tests) = self.agenda.tests().filter(|_| self.brief.options.program.policy.only.is_some()) {
            self.run(host, Some(&tests), record).await?;
        }
        while self.run(host, None, record).await? > 0 {}
        self.agenda.give_up(&mut record.coverage);
        Ok(())
    }

    /// Gives the number of pauses that it has dealt with.
    async fn run(&mut self, host: &mut Host<'_>, tests: Option<&[Test]>, record: &mut RunRecord) -> Run<usize> {
        let mut ahead: HashSet<_> = self.agenda.places().cloned().collect();
        if ahead.is_empty() {
            return Ok(0);
        }
        self.count += 1;
        if self.count == 1 {
            self.brief.user.say("running the suite again, with a pause for the trials of each request");
        }
        host.start_over().await?;
        let name = format!("rerun-{}", self.count);
        let mut run = HookedSuite::start(self.brief, host, &self.way, &name, &Settings { may_pause: true, tests })?;

        let output = run.suite.output.clone();
        let ignored = self.first.ignored.clone();
        let mut live = Recording { ignored, works_late: self.first.works_late.clone(), ..Recording::default() };
        let mut recorder = Recorder::new(host, &mut live, &mut run.suite, self.brief.deadline);
        let mut dictionary = Dictionary::default();
        let mut learnt = 0;
        let mut done = 0;
        while let Some(arrival) = recorder.next_in_turn().await? {
            if let Some(hooked) = arrival.hooked.as_ref().filter(|it| ahead.remove(&it.place)) {
                for (place, now) in &recorder.recording.ids[learnt..] {
                    if let Some(first) = self.first.ids.get(place) {
                        dictionary.learn(first, now);
                    }
                }
                learnt = recorder.recording.ids.len();
                let paused = Paused { hooked, request: &arrival.request, hooks: &run.hooks, output: &output };
                let was_done = self.try_at(paused, recorder.host, recorder.recording, &mut dictionary, record).await?;
                done += usize::from(was_done);
            }
            if ahead.is_empty() {
                break;
            }
            recorder.let_through(arrival).await?;
        }
        self.agenda.note_unreached(&ahead, &output.hint());
        Ok(done)
    }
}
