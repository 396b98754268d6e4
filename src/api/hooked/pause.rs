//! The trials of one request, while its test is paused before it.

use std::rc::Rc;

use super::Round;
use super::agenda::Entry;
use super::app::TestsApp;
use super::probe::{passing_databases, repeated};
use crate::api::dictionary::{Dictionary, Ids};
use crate::api::meetings::Meeting;
use crate::api::plan::{Call, Scene};
use crate::api::queue::Queue;
use crate::api::recorder::Hooked;
use crate::api::recording::Recording;
use crate::api::replay::Replay;
use crate::api::sample::Sample;
use crate::api::seconds::Made;
use crate::api::trials::{Shared, Trials};
use crate::api::work::{Faults, Pair, Work};
use crate::coverage::{Gap, GapCause, State};
use crate::data::Moment;
use crate::engine::{Run, Staged, TrialEngine};
use crate::hook::{Hooks, Pause, Serving, Switch};
use crate::notice::User;
use crate::problem::{Kind, Problem, Result};
use crate::processes::{Host, Output};
use crate::proxy::http::Message;
use crate::results::Routes;

const SHARED_PROCESS: &str = "two instances of the service, and crash: both requests ran in the test's own process, \
    where a lock in memory can hide a race between instances (--serve)";
const TESTS_CONTEXT: &str = "reads that the app leaves out because it finds their results in the test's own context, \
    such as Flask's g; a request does not work without that context (--serve)";
const OLD_DRIVER: &str = "races: the MongoDB driver is too old for lab to tell the commands of two requests apart; \
    use version 6.4 or later (Mongoose 8.3), or --serve";

/// A request that its hook holds back.
#[derive(Clone, Copy)]
pub struct Paused<'a> {
    pub hooked: &'a Hooked,
    pub request: &'a Message,
    pub hooks: &'a Hooks,
    /// Of this run of the suite.
    pub output: &'a Output,
    pub switch: &'a Rc<Switch>,
    /// What this run has sent so far.
    pub live: &'a Recording,
    /// As its job has it.
    pub user: &'a User,
    /// See [`TestsApp`].
    pub has_listened: bool,
}

impl Round<'_> {
    /// False if the request does not go as it did in the first run, and its `entry` has gone back. Either way, the data is
    /// then as it was.
    pub(super) async fn try_at(
        &self,
        paused: Paused<'_>,
        entry: Entry,
        host: &mut Host<'_>,
        dictionary: &mut Dictionary,
    ) -> Run<bool> {
        let (before, _) = host.mark().move_on().await?;
        paused.switch.is_paused.set(true);
        let was_done = match self.begin(paused, host, &entry.sample, &before).await? {
            Ok((app, sample)) => {
                dictionary.learn(&Ids::all_of(&entry.sample), &Ids::all_of(&sample));
                let (scenes, work) = self.carry_over(entry.work, &sample, dictionary);
                self.run_trials(paused, app, host, &scenes, work).await?;
                true
            }
            Err(how) => {
                self.agenda.borrow_mut().give_back(&paused.hooked.place, entry, &how);
                false
            }
        };
        host.put_back(&before).await?;
        paused.switch.is_paused.set(false);
        Ok(was_done)
    }

    /// Finds a way of serving in which the request repeats its recorded result. Gives that, with the request as it is in
    /// this run, or else what it did instead.
    async fn begin<'p>(
        &self,
        paused: Paused<'p>,
        host: &mut Host<'_>,
        first: &Sample,
        before: &Moment,
    ) -> Result<Result<(TestsApp<'p>, Rc<Sample>), String>> {
        let mut how = String::new();
        for &serving in &paused.hooked.sender.servings {
            let tried = async {
                let pause = Pause::begin(&paused.hooked.channel, serving, host.stage.waits.timeout).await?;
                let mut app = TestsApp {
                    pause,
                    switch: paused.switch.clone(),
                    output: paused.output,
                    has_listened: paused.has_listened,
                };
                Ok::<_, Problem>((app.probe(host, paused.request, first, before).await?, app))
            };
            match tried.await {
                Ok((probe, app)) => match repeated(first, &probe) {
                    Ok(sample) => {
                        let findings = &self.so_far.record.borrow().findings;
                        findings.borrow_mut().policy.passing_databases.extend(passing_databases(self.first, &probe));
                        return Ok(Ok((app, sample)));
                    }
                    Err(difference) => how = difference,
                },
                Err(problem) if problem.kind == Kind::Inconclusive => how = format!("could not be sent: {problem}"),
                Err(problem) => return Err(problem),
            }
        }
        Ok(Err(how))
    }

    /// The work as a plan of its own, in the values of this run. Its first scene is the paused request's.
    fn carry_over(&self, work: Work, sample: &Rc<Sample>, dictionary: &Dictionary) -> (Vec<Scene>, Work) {
        let own = Call::recorded(sample, 0);
        let mut scenes = vec![Scene([own.clone(), own.clone()])];
        let faults = work.faults.into_iter().map(|faults| Faults { scene: 0, ..faults }).collect();
        let mut pairs = Vec::new();
        for pair in work.pairs {
            let Meeting { first, second, .. } = &pair.meeting;
            let second = if Rc::ptr_eq(first, second) { sample.clone() } else { dictionary.sample(second).into() };
            let carried = |planned: &Call, sample: &Rc<Sample>| {
                let Made { making, request } = &planned.made;
                let is_the_paused = request.is_same(&first.request);
                let request =
                    if is_the_paused { own.made.request.clone() } else { dictionary.request(request, &sample.route) };
                Call { sample: sample.clone(), made: Made { making: *making, request }, control: 0 }
            };
            let start = scenes.len();
            let planned = self.scenes[pair.scenes.clone()].iter();
            scenes.extend(planned.map(|Scene([a, b])| Scene([carried(a, sample), carried(b, &second)])));
            let meeting = Meeting { first: sample.clone(), second, ..pair.meeting };
            pairs.push(Pair { meeting, scenes: start..scenes.len(), ..pair });
        }
        (scenes, Work { faults, pairs })
    }

    async fn run_trials(
        &self,
        paused: Paused<'_>,
        app: TestsApp<'_>,
        host: &mut Host<'_>,
        scenes: &[Scene],
        mut work: Work,
    ) -> Run<()> {
        let so_far = self.so_far;
        for lane in &host.stage.lanes {
            *lane.kill.borrow_mut() = Pause::killer(paused.hooks, lane.actor);
        }
        let limit = match app.pause.serving {
            Serving::FromForks => None,
            Serving::FromForksInContext => Some(TESTS_CONTEXT),
            Serving::InPlace => Some(SHARED_PROCESS),
        };
        so_far.record.borrow_mut().coverage.add_limits(limit.map(String::from));
        if !paused.hooked.sender.ties_commands {
            let gap = Gap::new(&Routes::whole_service(), GapCause::NotTied, OLD_DRIVER);
            for pair in work.pairs.drain(..) {
                so_far.expect(-pair.cost);
                so_far.settle(pair.ticket, State::Gap(gap.clone()));
            }
        }
        let pause = app.pause;
        let stage = host.stage.clone();
        let replay = Replay::new(host, app, scenes, &paused.live.logins, self.first);
        let mut engine = TrialEngine::new(Staged::new(replay, stage), paused.user);
        engine.deadline = self.brief.deadline;
        let choice = &self.brief.options.choice;
        let queue = &Queue::new(work, scenes, 1);
        let mut trials =
            Trials::new(engine, Shared { choice, scenes, queue, so_far, ties: choice.ties(self.first) }, 0);

        let all = async {
            trials.replay().await?;
            trials.try_all().await
        };
        let stopped = paused.user.unless_interrupted(all).await;
        trials.save_faults()?;
        stopped?;
        // If the process has ended, so have its calls.
        let _ = pause.end_calls().await;
        Ok(())
    }
}
