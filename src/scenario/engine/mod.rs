//! A QuickJS runtime on a coroutine of its own. A scenario's calls look synchronous: each one suspends
//! the coroutine, and async Rust resumes it with the answer. One thread thus serves every client.

mod decode;
mod encode;
mod exception;
mod imports;
mod local;
mod random;
mod realm;
mod wrapped;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bson::{Bson, Document};
use bytesize::ByteSize;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::call::Call;
use super::sources::Sources;
use crate::mongo::{Failure, Output};
use crate::problem::{Context, Place, Problem, Result};
use crate::seed::Generator;

/// Pages that are never touched cost nothing.
const STACK: usize = 4 << 20;
pub const MOST_MEMORY: ByteSize = ByteSize::mib(512);
/// The CPU time that a scenario may use between two calls.
pub const LONGEST_COMPUTATION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Has only the functions that a load's client calls, and finds the line of a database call only if it fails.
    Client {
        memory: ByteSize,
    },
    Whole,
}

/// Where a scenario's function has got to.
pub enum Step {
    Call(Call),
    Returned(Bson),
    Threw(Box<Failure>, Option<Place>),
    Failed(Problem),
}

pub enum Answer {
    Value(Bson),
    Output(Output),
    /// Requests that the scenario drew, which come back with the number types that they had.
    Requests(Bson),
    Failed(Failure),
}

enum Input {
    Run(&'static str, Option<Bson>),
    Answer(Answer),
    /// Ends the function that is running, in a way that it cannot catch.
    Halt,
    Quit,
}

/// What both sides of the coroutine see.
struct State {
    part: Part,
    sources: Rc<Sources>,
    random: RefCell<Generator>,
    /// Of the latest call.
    place: RefCell<Option<Place>>,
    /// Of the latest call that failed.
    failed_at: RefCell<Option<Place>>,
    /// Once set, every call throws and the interpreter is interrupted, until the function has ended.
    halt: RefCell<Option<Problem>>,
    /// The errors thrown into the running function. A `MongoError` holds its index.
    failures: RefCell<Vec<Failure>>,
    /// The CPU time at which the interpreter first reported in since it was last resumed.
    computing_since: Cell<Option<Duration>>,
    computation_limit: Cell<Duration>,
}

pub struct Engine {
    coroutine: Coroutine<Input, Step, ()>,
    state: Rc<State>,
    is_in_call: bool,
}

impl Engine {
    /// Evaluates the scenario's modules.
    pub fn start(sources: &Rc<Sources>, part: Part, random: Generator) -> Result<Self> {
        let state = Rc::new(State {
            part,
            sources: sources.clone(),
            random: random.into(),
            place: RefCell::default(),
            failed_at: RefCell::default(),
            halt: RefCell::default(),
            failures: RefCell::default(),
            computing_since: Cell::default(),
            computation_limit: LONGEST_COMPUTATION.into(),
        });
        let stack = DefaultStack::new(STACK).or_trouble("cannot allocate a stack for a client")?;
        let inside = state.clone();
        let coroutine = Coroutine::with_stack(stack, move |yielder, _| realm::live(inside, yielder));
        let mut engine = Self { coroutine, state, is_in_call: false };
        let evaluated = engine.resume(Input::Quit);
        engine.finish("the top level of a file", evaluated).map(|_| engine)
    }

    fn resume(&mut self, input: Input) -> Step {
        self.state.computing_since.set(None);
        let step = match self.coroutine.resume(input) {
            CoroutineResult::Yield(step) => step,
            CoroutineResult::Return(()) => Step::Failed(Problem::trouble("the JavaScript engine has stopped")),
        };
        self.is_in_call = matches!(step, Step::Call(_));
        step
    }

    /// Calls one of the prelude's hooks, after ending any that was left waiting for an answer.
    pub fn run(&mut self, hook: &'static str, argument: Option<Bson>) -> Step {
        self.halt();
        self.resume(Input::Run(hook, argument))
    }

    pub fn answer(&mut self, answer: Answer) -> Step {
        self.resume(Input::Answer(answer))
    }

    /// Ends the function that is waiting for an answer, and says where it was.
    pub fn halt(&mut self) -> Option<Place> {
        if self.is_in_call {
            self.resume(Input::Halt);
        }
        self.place()
    }

    pub fn is_waiting(&self) -> bool {
        self.is_in_call
    }

    pub fn place(&self) -> Option<Place> {
        self.state.place.borrow().clone()
    }

    pub fn failed_at(&self) -> Option<Place> {
        self.state.failed_at.take()
    }

    /// Runs a hook that only computes.
    pub fn compute(&mut self, hook: &'static str, argument: Option<Bson>) -> Result<Bson> {
        let step = self.run(hook, argument);
        self.finish(&format!("`{hook}`"), step)
    }

    fn finish(&mut self, what: &str, mut step: Step) -> Result<Bson> {
        const MOST_PRINTS: usize = 10_000;

        let mut first_print = None;
        for _ in 0..MOST_PRINTS {
            step = match step {
                Step::Returned(value) => return Ok(value),
                Step::Failed(problem) => return Err(problem),
                Step::Call(Call::Print(text)) => {
                    let now = crate::machine::cpu_time();
                    if now - *first_print.get_or_insert(now) > LONGEST_COMPUTATION {
                        break;
                    }
                    self.state.sources.printed(text);
                    self.answer(Answer::nothing())
                }
                Step::Call(_) | Step::Threw(..) => {
                    let problem =
                        Problem::mistake(format!("{what} can only compute: it cannot make checks, waits or calls"));
                    return Err(problem.at(self.halt()));
                }
            }
        }
        Err(Problem::mistake(format!("{what} keeps printing and does not return: an endless loop?")).at(self.halt()))
    }

    pub fn set_params(&mut self, params: &Document) -> Result<()> {
        self.compute("params", Some(params.into())).map(drop)
    }

    pub fn reseed(&self, random: Generator) {
        self.state.random.replace(random);
    }

    pub fn limit_computation(&self, limit: Duration) {
        self.state.computation_limit.set(limit);
    }
}

impl Drop for Engine {
    /// Lets the coroutine run to its end: dropping it suspended would unwind through QuickJS's C frames.
    fn drop(&mut self) {
        self.halt();
        while !self.coroutine.done() {
            self.resume(Input::Quit);
        }
    }
}

impl Answer {
    pub fn nothing() -> Self {
        Self::Value(Bson::Undefined)
    }

    pub fn value(value: impl Into<Bson>) -> Self {
        Self::Value(value.into())
    }
}

impl From<Result<Output, Failure>> for Answer {
    fn from(result: Result<Output, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Output)
    }
}
