//! A QuickJS runtime on a coroutine of its own. A scenario's calls look synchronous: each one suspends
//! the coroutine, and async Rust resumes it with the answer. One thread thus serves many clients.

mod calls;
mod decode;
mod encode;
mod exception;
mod imports;
mod local;
mod missing;
mod promises;
mod random;
mod realm;
mod wrapped;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bson::{Bson, Document, RawBson};
use bytesize::ByteSize;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use futures_util::FutureExt;

use super::sources::Sources;
use crate::machine::thread_cpu_time;
use crate::mongo::{Cursor, Failure};
use crate::problem::{Context, Place, Problem, Result};
use crate::script::{Answer, Call, Hook, Host};
use crate::seed::Generator;

/// Pages that are never touched cost nothing.
const STACK: usize = 4 << 20;
pub const MOST_MEMORY: ByteSize = crate::mongo::LARGEST_RESULT;
/// The CPU time that a scenario may use between two calls.
pub const LONGEST_COMPUTATION: Duration = Duration::from_secs(10);
const MOST_PRINTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Finds the line of a database call only if it fails.
    Client {
        memory: ByteSize,
    },
    Whole,
}

/// A way into a scenario's module.
#[derive(Clone, Copy)]
pub enum Entry {
    Describe,
    Params,
    Hook(Hook),
}

/// How a scenario's function ended, if not by a mistake.
pub enum Ended {
    Returned(RawBson),
    Threw(Box<Failure>, Option<Place>),
    AssertionFailed(String, Option<Place>),
    /// By its host.
    Stopped(Option<Place>),
}

enum Step {
    Call(Call),
    Ended(Result<Ended>),
}

enum Input {
    Run(Entry, RawBson),
    Answer(Answer),
    Quit,
}

/// What both sides of the coroutine see.
struct State {
    part: Part,
    sources: Rc<Sources>,
    random: RefCell<Generator>,
    database: RefCell<String>,
    /// Of the latest call.
    place: RefCell<Option<Place>>,
    /// Of the latest call that failed.
    failed_at: RefCell<Option<Place>>,
    /// Once set, every call throws and the interpreter is interrupted, until the function has ended.
    halt: RefCell<Option<Problem>>,
    /// The errors thrown into the running function. A `MongoError` holds its index.
    failures: RefCell<Vec<Failure>>,
    /// Those of the running function that the server has more for, by number.
    cursors: RefCell<HashMap<u64, Cursor>>,
    cursors_opened: Cell<u64>,
    /// The name under which the next call is sent and not waited for.
    background: RefCell<Option<Bson>>,
    /// The CPU time at which the interpreter first reported in since it was last resumed.
    computing_since: Cell<Option<Duration>>,
    computation_limit: Rc<Cell<Duration>>,
}

pub struct JsEngine {
    coroutine: Coroutine<Input, Step, ()>,
    state: Rc<State>,
    is_in_call: bool,
}

impl JsEngine {
    /// Evaluates the scenario's modules.
    pub fn start(sources: &Rc<Sources>, part: Part, random: Generator) -> Result<Self> {
        let state = Rc::new(State {
            part,
            sources: sources.clone(),
            random: random.into(),
            database: RefCell::new("lab".to_owned()),
            place: RefCell::default(),
            failed_at: RefCell::default(),
            halt: RefCell::default(),
            failures: RefCell::default(),
            cursors: RefCell::default(),
            cursors_opened: Cell::default(),
            background: RefCell::default(),
            computing_since: Cell::default(),
            computation_limit: Rc::new(LONGEST_COMPUTATION.into()),
        });
        let stack = DefaultStack::new(STACK).or_trouble("cannot allocate a stack for a client")?;
        let inside = state.clone();
        let coroutine = Coroutine::with_stack(stack, move |yielder, _| realm::live(inside, yielder));
        let mut engine = Self { coroutine, state, is_in_call: false };
        engine.only_compute(None, Input::Quit).map(|_| engine)
    }

    fn resume(&mut self, input: Input) -> Step {
        self.state.computing_since.set(None);
        let step = match self.coroutine.resume(input) {
            CoroutineResult::Yield(step) => step,
            CoroutineResult::Return(()) => Step::Ended(Err(Problem::trouble("the JavaScript engine has stopped"))),
        };
        self.is_in_call = matches!(step, Step::Call(_));
        step
    }

    /// Runs one of the scenario's functions, after ending any that was left waiting for an answer.
    pub async fn run(&mut self, hook: Hook, argument: RawBson, host: &mut impl Host) -> Result<Ended> {
        self.halt();
        self.drive(Input::Run(Entry::Hook(hook), argument), host).await
    }

    /// The one loop between a function and whoever answers its calls.
    async fn drive(&mut self, input: Input, host: &mut impl Host) -> Result<Ended> {
        let mut step = self.resume(input);
        loop {
            let call = match step {
                Step::Ended(ended) => return ended,
                Step::Call(call) => call,
            };
            let place = self.state.place.borrow().clone();
            step = match host.answer(call, place.as_ref()).await {
                Err(problem) => return Err(problem.at(self.halt())),
                Ok(Answer::Stop) => return Ok(Ended::Stopped(self.halt())),
                Ok(failed @ Answer::Failed(_)) => {
                    let step = self.resume(Input::Answer(failed));
                    host.failed_at(self.state.failed_at.take().as_ref());
                    step
                }
                Ok(answer) => self.resume(Input::Answer(answer)),
            };
        }
    }

    /// Ends the function that is waiting for an answer, if one is, and says where it was.
    pub fn halt(&mut self) -> Option<Place> {
        self.is_in_call.then(|| self.resume(Input::Answer(Answer::Stop)))?;
        self.state.place.take()
    }

    /// Runs a function that only computes.
    pub fn compute(&mut self, entry: Entry, argument: RawBson) -> Result<RawBson> {
        self.halt();
        self.only_compute(if let Entry::Hook(hook) = entry { Some(hook) } else { None }, Input::Run(entry, argument))
    }

    fn only_compute(&mut self, hook: Option<Hook>, input: Input) -> Result<RawBson> {
        let mut host = Computation { hook, state: self.state.clone(), prints: 0, first_print: None };
        match self.drive(input, &mut host).now_or_never().expect("this host never waits")? {
            Ended::Returned(value) => Ok(value),
            Ended::AssertionFailed(message, place) => {
                Err(Problem::mistake(format!("an assert failed: {message}")).at(place))
            }
            Ended::Threw(_, place) | Ended::Stopped(place) => Err(host.refusal().at(place)),
        }
    }

    pub fn set_params(&mut self, params: &Document) -> Result<()> {
        self.compute(Entry::Params, crate::mongo::value::raw(params)?.into()).map(drop)
    }

    pub fn set_database(&self, name: &str) {
        self.state.database.replace(name.to_owned());
    }

    pub fn reseed(&self, random: Generator) {
        self.state.random.replace(random);
    }

    /// The CPU time that it may use between two calls, which can be changed while it runs.
    pub fn computation_limit(&self) -> Rc<Cell<Duration>> {
        self.state.computation_limit.clone()
    }
}

impl Drop for JsEngine {
    /// Lets the coroutine run to its end: dropping it suspended would unwind through QuickJS's C frames.
    fn drop(&mut self) {
        self.halt();
        while !self.coroutine.done() {
            self.resume(Input::Quit);
        }
    }
}

/// The host of the top level of a file, and of the functions that have no database.
struct Computation {
    hook: Option<Hook>,
    state: Rc<State>,
    prints: usize,
    first_print: Option<Duration>,
}

impl Computation {
    fn name(&self) -> String {
        self.hook.map_or("the top level of a file".to_owned(), |hook| format!("`{hook}`"))
    }

    fn refusal(&self) -> Problem {
        Problem::mistake(format!("{} can only compute: it cannot make checks, waits or calls", self.name()))
    }
}

impl Host for Computation {
    async fn answer(&mut self, call: Call, _: Option<&Place>) -> Result<Answer> {
        let now = thread_cpu_time();
        self.prints += 1;
        if self.prints > MOST_PRINTS || now - *self.first_print.get_or_insert(now) > LONGEST_COMPUTATION {
            return Err(Problem::mistake(format!(
                "{} keeps printing and does not return: an endless loop?",
                self.name()
            )));
        }
        match call {
            Call::Print(text) => self.state.sources.printed(text),
            Call::Check(name, _) if name == super::call::ASSERT_CHECK => {}
            _ => return Err(self.refusal()),
        }
        Ok(Answer::nothing())
    }
}
