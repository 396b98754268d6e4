//! The trials of one request, while its test is paused before it.

use std::rc::Rc;

use super::Reruns;
use super::agenda::Work;
use super::app::TestsApp;
use super::probe::{passing_databases, repeated};
use crate::api::dictionary::{Dictionary, Ids};
use crate::api::meetings::Meeting;
use crate::api::plan::{Call, Pair, Round, Scene};
use crate::api::recorder::Hooked;
use crate::api::recording::Recording;
use crate::api::replay::Replay;
use crate::api::sample::Sample;
use crate::api::seconds::Made;
use crate::api::trials::Trials;
use crate::coverage::{Gap, GapCause, State};
use crate::data::Moment;
use crate::engine::{Run, RunRecord, Staged, TrialEngine};
use crate::hook::{Hooks, Pause, Serving};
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
}

impl Reruns<'_> {
    /// False if the request does not go as it did in the first run. Either way, the data is then as it was.
    pub(super) async fn try_at(
        &mut self,
        paused: Paused<'_>,
        host: &mut Host<'_>,
        live: &Recording,
        dictionary: &mut Dictionary,
        record: &mut RunRecord,
    ) -> Run<bool> {
        let place = &paused.hooked.place;
        let first = self.agenda.sample(place);
        let (before, _) = host.mark().move_on().await?;
        self.way.switch.is_paused.set(true);
        let was_done = match self.begin(paused, host, &first, &before, record).await? {
            Ok((app, sample)) => {
                dictionary.learn(&Ids::all_of(&first), &Ids::all_of(&sample));
                let work = self.agenda.take(place);
                let (scenes, round) = self.carry_over(work, &sample, dictionary);
                self.run_trials(paused, app, host, (&scenes, round), live, record).await?;
                self.progress.advance(&first.route);
                true
            }
            Err(how) => {
                self.agenda.note_difference(place, &how);
                false
            }
        };
        host.put_back(&before).await?;
        self.way.switch.is_paused.set(false);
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
        record: &mut RunRecord,
    ) -> Result<Result<(TestsApp<'p>, Rc<Sample>), String>> {
        let mut how = String::new();
        for &serving in &paused.hooked.sender.servings {
            let tried = async {
                let pause = Pause::begin(&paused.hooked.channel, serving, host.stage.waits.timeout).await?;
                let mut app = TestsApp { pause, switch: self.way.switch.clone(), output: paused.output };
                Ok::<_, Problem>((app.probe(host, paused.request, first, before).await?, app))
            };
            match tried.await {
                Ok((probe, app)) => match repeated(first, &probe) {
                    Ok(sample) => {
                        record.findings.policy.passing_databases.extend(passing_databases(self.first, &probe));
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
    fn carry_over(&self, work: Work, sample: &Rc<Sample>, dictionary: &Dictionary) -> (Vec<Scene>, Round) {
        let own = Call::recorded(sample, 0);
        let mut scenes = vec![Scene([own.clone(), own.clone()])];
        let mut round = Round { faults: Vec::from_iter(work.gets_faults.then_some(0)), ..Round::default() };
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
            round.pairs.push(Pair { meeting, scenes: start..scenes.len(), ..pair });
        }
        (scenes, round)
    }

    async fn run_trials(
        &mut self,
        paused: Paused<'_>,
        app: TestsApp<'_>,
        host: &mut Host<'_>,
        (scenes, mut round): (&[Scene], Round),
        live: &Recording,
        record: &mut RunRecord,
    ) -> Run<()> {
        for lane in &host.stage.lanes {
            *lane.kill.borrow_mut() = Pause::killer(paused.hooks, lane.actor);
        }
        let limit = match app.pause.serving {
            Serving::FromForks => None,
            Serving::FromForksInContext => Some(TESTS_CONTEXT),
            Serving::InPlace => Some(SHARED_PROCESS),
        };
        record.coverage.add_limits(limit.map(String::from));
        if !paused.hooked.sender.ties_commands {
            let gap = Gap::new(&Routes::whole_service(), GapCause::NotTied, OLD_DRIVER);
            for pair in round.pairs.drain(..) {
                record.coverage.settle(pair.ticket, State::Gap(gap.clone()));
            }
        }
        let gets_faults = !round.faults.is_empty();
        let pause = app.pause;
        let stage = host.stage.clone();
        let user = self.brief.user.without_progress();
        let mut engine =
            TrialEngine::new(Staged::new(Replay::new(host, app, scenes, &live.logins, self.first), stage), &user);
        engine.deadline = self.brief.deadline;
        let trials = Trials::new(engine, &self.brief.options.choice, scenes, &record.findings.policy);
        let mut trials = trials.after(std::mem::take(&mut self.so_far));

        let stopped = user.unless_interrupted(trials.run(vec![round], record)).await;
        trials.save_faults(record)?;
        self.so_far = std::mem::take(&mut trials.so_far);
        stopped?;
        let gap = gets_faults.then(|| trials.gap(0)).flatten();
        self.agenda.finish(&scenes[0].0[0].sample.route, gap, &mut record.coverage);
        // If the process has ended, so have its calls.
        let _ = pause.end_calls().await;
        Ok(())
    }
}
