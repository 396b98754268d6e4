//! The tests call the app in their own process. A first run records them. Later runs are thrown away: they pause before
//! each request of the plan, and there the test's own app serves the trials.

mod agenda;
mod app;
mod pause;
mod probe;
mod suite;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::iter::repeat;
use std::rc::Rc;

use self::agenda::Agenda;
use self::pause::Paused;
use self::suite::HookedSuite;
use super::Brief;
use super::dictionary::Dictionary;
use super::jobs::side_by_side;
use super::plan::Scene;
use super::recorder::Recorder;
use super::recording::{Place, Recording};
use super::so_far::SoFar;
use super::work::{COST_OF_A_REPLAY, Work};
use crate::engine::Run;
use crate::hook::{Settings, Switch, Test};
use crate::notice::User;
use crate::problem::{Problem, Result};
use crate::processes::{Entrance, Host};

const HELP: &str = "if the tests call a URL, give the command that starts the service: lab api --serve COMMAND -- TESTS. \
    Without that, lab sees requests to an http.Server of the test's own process (Node 20 or later), Fastify's inject, \
    Yoga's fetch, the test clients of Flask, Django and Starlette, and httpx's ASGITransport (Python 3.10 or later). A \
    tool such as tox must pass on NODE_OPTIONS and PYTHONPATH";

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
    recording.may_lack_commands |= way.switch.has_passed_over_a_read.get();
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

/// There is a job for each of `hosts`. Each runs the suite, and the first that comes to a request does its trials.
pub async fn try_all(
    brief: Brief<'_>,
    hosts: Vec<Host<'_>>,
    recording: &Recording,
    (scenes, work): (&[Scene], Work),
    so_far: &SoFar<'_>,
) -> Run<()> {
    let rounds = agenda::rounds(work, scenes, brief.deadline.is_some());
    so_far.expect(COST_OF_A_REPLAY * rounds.iter().flat_map(Agenda::places).count() as f64);
    let mut jobs = Vec::new();
    for host in hosts {
        jobs.push(Job { way: Way::open(&host).await?, host, runs: 0 });
    }
    brief.user.say("running the suite again, with a pause for the trials of each request");
    for agenda in rounds {
        let round = Round { brief, first: recording, scenes, so_far, agenda: agenda.into(), pauses: 0.into() };
        round.work_through(&mut jobs).await?;
        round.agenda.into_inner().give_up(so_far);
    }
    Ok(())
}

struct Job<'h> {
    host: Host<'h>,
    way: Way,
    /// Of the suite.
    runs: usize,
}

/// The runs of the suite that work through one agenda.
struct Round<'a> {
    brief: Brief<'a>,
    first: &'a Recording,
    scenes: &'a [Scene],
    so_far: &'a SoFar<'a>,
    agenda: RefCell<Agenda>,
    /// Those that have been dealt with.
    pauses: Cell<usize>,
}

impl Round<'_> {
    /// Trials may leave a mark in a test's memory, so that it fails before its next request. So the suite runs again
    /// for what is left, for as long as that gets any further.
    async fn work_through(&self, jobs: &mut [Job<'_>]) -> Run<()> {
        // A test may need those before it. Under `--only`, that is worth a try.
        let is_only = self.brief.options.program.policy.only.is_some();
        let may_run_alone = |test: &Test| is_only || self.first.starts_afresh.get(test) == Some(&true);
        let shares = self.agenda.borrow().shares_of_tests(jobs.len(), may_run_alone);
        self.gets_further(jobs.iter_mut().zip(shares.iter().map(|tests| Some(&tests[..])))).await?;

        while self.gets_further(jobs.iter_mut().zip(repeat(None))).await? {}
        // Runs may have been in each other's way, as in a file.
        while jobs.len() > 1 && self.gets_further([(&mut jobs[0], None)]).await? {}
        Ok(())
    }

    /// Each job runs these tests, or all.
    async fn gets_further<'j, 'h: 'j>(
        &self,
        runs: impl IntoIterator<Item = (&'j mut Job<'h>, Option<&'j [Test]>)>,
    ) -> Run<bool> {
        let before = self.pauses.get();
        let places = self.agenda.borrow().places().count();
        let run = async |(job, tests), user: &User| user.unless_interrupted(self.run(job, tests, user)).await;
        side_by_side(runs.into_iter().take(places), self.brief.user, run).await?;
        Ok(self.pauses.get() > before)
    }

    async fn run(&self, job: &mut Job<'_>, tests: Option<&[Test]>, user: &User) -> Run<()> {
        let Job { host, way, runs } = job;
        let is_its_own = |place: &&Place| tests.is_none_or(|tests| tests.contains(&place.test));
        let mut ahead: HashSet<_> = self.agenda.borrow().places().filter(is_its_own).cloned().collect();
        *runs += 1;
        host.start_over().await?;
        let settings = Settings { may_pause: true, tests };
        let mut run = HookedSuite::start(self.brief, host, way, &format!("rerun-{runs}"), &settings)?;

        let output = run.suite.output.clone();
        let ignored = self.first.ignored.clone();
        let mut live = Recording { ignored, works_late: self.first.works_late.clone(), ..Recording::default() };
        let mut recorder = Recorder::new(host, &mut live, &mut run.suite, self.brief.deadline);
        let mut dictionary = Dictionary::default();
        let mut learnt = 0;
        let mut has_listened = false;
        while let Some(arrival) = recorder.next_in_turn().await? {
            let hooked = arrival.hooked.as_ref().filter(|it| ahead.remove(&it.place));
            let entry = hooked.and_then(|hooked| self.agenda.borrow_mut().take(&hooked.place));
            if let Some((hooked, entry)) = hooked.zip(entry) {
                for (place, now) in &recorder.recording.ids[learnt..] {
                    if let Some(first) = self.first.ids.get(place) {
                        dictionary.learn(first, now);
                    }
                }
                learnt = recorder.recording.ids.len();
                let paused = Paused {
                    hooked,
                    request: &arrival.request,
                    hooks: &run.hooks,
                    output: &output,
                    switch: &way.switch,
                    live: recorder.recording,
                    user,
                    has_listened,
                };
                let was_done = self.try_at(paused, entry, recorder.host, &mut dictionary).await?;
                self.pauses.update(|count| count + usize::from(was_done));
                has_listened |= was_done;
            }
            if !ahead.iter().any(|place| self.agenda.borrow().has(place)) {
                break;
            }
            recorder.let_through(arrival).await?;
        }
        self.agenda.borrow_mut().note_unreached(&ahead, &output.hint());
        Ok(())
    }
}
