//! What the engine needs of the thing that it tries.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::data::{Ignored, Snapshot};
use crate::explore::{Gathering, Habits, Plan, ScheduleRun};
use crate::oracle::NextAction;
use crate::problem::Result;
use crate::trace::access::Names;
use crate::trace::{Checks, Trace};

/// How long work after a reply, or in the background, may pause, unless the clean runs show longer pauses.
pub const SETTLE: Duration = Duration::from_millis(500);
/// A first run, and a watch for late writes, last this many times as long.
const LONG: u32 = 6;
const LEAST_FIRST_WAIT: Duration = Duration::from_millis(1050);

/// Actors with their data, which take a plan to its trace. A **scene** is one set of calls with the data that they start
/// from. A world with only one has scene 0.
pub trait World {
    fn subject(&self) -> Subject;
    /// Of the actors.
    fn names(&self) -> &[String];
    fn waits(&self) -> &Waits;
    /// Whether a service goes on from one trial to the next, with all that it remembers.
    fn lives_on(&self) -> bool;
    /// False for an app that lives in a test's own process.
    fn can_start_anew(&self) -> bool {
        true
    }
    /// Whether a trial that asks for it can learn which lines have sent its commands.
    fn can_locate(&self) -> bool {
        false
    }
    /// False only if no two documents that the user's own runs have stored share their values of these fields.
    async fn may_have_twins(&mut self, _namespace: &str, _fields: &BTreeSet<String>) -> bool {
        true
    }
    /// `next_action` is asked what must still happen, and is told whether background work may come.
    async fn run(
        &mut self,
        trial: Trial<'_>,
        habits: &mut Habits,
        next_action: impl Fn(&Trace, bool) -> Option<NextAction>,
    ) -> Result<(Trace, ScheduleRun)>;
    /// The user's invariants, on the data that the last run has left.
    async fn verify(&mut self, trace: &Trace) -> Result<Checks>;
    /// A scene in which the actor is known beforehand to succeed alone.
    fn control(&self, scene: usize, actor: usize) -> Option<usize>;
    /// Gets the actor new credentials for a scene. False if it knows of no way to.
    async fn renew(&mut self, scene: usize, actor: usize, renewal: Renewal) -> Result<bool>;
    /// Lets a scene start from the data that the last trial has left. A world with one scene is never asked to.
    async fn go_on_in(&mut self, _scene: usize) -> Result<()> {
        Ok(())
    }
    /// Gives work that comes late until `time` to do so, unless it is known that none can.
    async fn watch_until(&mut self, _time: Instant) {}
    /// Whether, since this was last asked, a service has worked when its call was taken to be over.
    fn take_late_work(&mut self) -> bool;
    fn noticed(&self) -> Noticed;
    /// Where to look when an actor does not do what it should.
    fn hint(&self, actor: usize) -> String;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Scenario,
    Program,
    Service,
}

#[derive(Clone, Default)]
pub struct Waits {
    /// For one call.
    pub timeout: Duration,
    /// `--settle`
    pub settle: Option<Duration>,
    /// How long a service must be quiet after its first call: the start if it has sent nothing at all, and else the end.
    pub after_a_first_call: Range<Duration>,
    /// For background work that a trial still lacks.
    pub for_missing_work: Duration,
    /// For writes that come late.
    pub late: Duration,
}

/// What a world has seen beside the steps of its trials.
#[derive(Default)]
pub struct Noticed {
    /// The commands that a service sends by itself.
    pub background: Vec<String>,
    /// The collections that were written when no call was waiting for it.
    pub written_in_the_background: Names,
    /// A write of a call that passed for background work, and so was never held.
    pub carried_write: Option<String>,
    /// A call has sent several commands at the same time.
    pub sends_together: bool,
    /// A driver has a timeout that is longer than this, so a lost command got through in the end.
    pub outlasted: Option<Duration>,
    pub ignored: Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Renewal {
    /// The login is made on the data that it first had, and its writes are dropped. That serves a signed token.
    OnItsOwnData,
    /// The login's writes become part of the scene's data. That serves a stored session.
    OnTheScenesData,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// A service goes on as the last trial left it.
    AsLeft,
    /// With a service that has met no fault.
    Fresh,
    /// With a service that has met no call.
    Anew,
}

/// How long a trial waits when its calls have ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// Long, to learn what a service does after it has replied. No command is held.
    Learning,
    AsLearnt,
    /// Long, if a fault has reached the program.
    ForLateWrites,
}

#[derive(Clone, Copy)]
pub struct Trial<'t> {
    pub scene: usize,
    /// What its output is kept under.
    pub name: &'t str,
    pub plan: &'t Plan,
    pub start: Start,
    pub wait: Wait,
    pub gathering: Gathering,
    /// What a clean run left, which tells the times that do not come from the clock.
    pub earlier: Option<&'t Snapshot>,
    /// How long a call that is made again at once may take, if a day later can still decide.
    pub short_limit: Option<Duration>,
    /// Its trace gets the user's invariants.
    pub is_verified: bool,
    /// Its steps get their lines of source.
    pub is_located: bool,
}

impl<'t> Trial<'t> {
    pub fn new(scene: usize, name: &'t str, plan: &'t Plan) -> Self {
        Self {
            scene,
            name,
            plan,
            start: Start::AsLeft,
            wait: Wait::AsLearnt,
            gathering: Gathering::AsLearnt,
            earlier: None,
            short_limit: None,
            is_verified: false,
            is_located: false,
        }
    }
}

impl Waits {
    /// For a world with one scene.
    pub fn new(timeout: Duration, settle: Option<Duration>) -> Self {
        Self {
            timeout,
            settle,
            after_a_first_call: settle.map_or(LEAST_FIRST_WAIT..SETTLE * LONG, |it| it * LONG..it * LONG),
            for_missing_work: timeout,
            late: settle.unwrap_or(SETTLE).max(SETTLE) * LONG,
        }
    }

    /// For a world with many, each of which gets less time to show work that is late.
    pub fn for_many_scenes(timeout: Duration, settle: Option<Duration>) -> Self {
        Self {
            after_a_first_call: settle.map_or(SETTLE / 2..SETTLE, |it| it..it),
            for_missing_work: timeout / 12,
            ..Self::new(timeout, settle)
        }
    }
}
