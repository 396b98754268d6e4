//! The inside of the coroutine: the runtime, its limits, and how a function is run to its end.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bson::RawBson;
use corosensei::Yielder;
use rquickjs::function::Rest;
use rquickjs::{Context, Ctx, Exception, Function, Module, Object, Persistent, Runtime, Value};

use super::decode::Numbers;
use super::encode::Purpose;
use super::imports::Imports;
use super::{Ended, Entry, Input, MOST_MEMORY, Part, STACK, State, Step, exception};
use crate::machine::thread_cpu_time;
use crate::mongo::METHODS;
use crate::problem::{Context as _, Problem, Result};
use crate::script::Hook;

/// The rest of the stack is for Rust's frames.
const SCRIPT_STACK: usize = STACK / 4;

type Saved = Persistent<Value<'static>>;

pub struct Realm {
    pub state: Rc<State>,
    yielder: *const Yielder<Input, Step>,
    kept: RefCell<Option<Kept>>,
    /// The functions of core.js that have been looked up, by name.
    functions: RefCell<Vec<(&'static str, Persistent<Function<'static>>)>>,
    /// The promises that were rejected and have no handler yet, with their reasons.
    unhandled: RefCell<Vec<(Saved, Saved)>>,
    pub is_too_slow: Cell<bool>,
    pub progress: Cell<Progress>,
}

/// How far the running function has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Progress {
    #[default]
    Running,
    Checked,
    /// It made a check and returned. What is running now is async work that it did not wait for.
    ReturnedAfterCheck,
}

struct Kept {
    core: Persistent<Object<'static>>,
    plain: Persistent<Object<'static>>,
    module: Option<Persistent<Object<'static>>>,
}

pub fn live(state: Rc<State>, yielder: &Yielder<Input, Step>) {
    let realm = Rc::new(Realm {
        state,
        yielder,
        kept: Default::default(),
        functions: Default::default(),
        unhandled: Default::default(),
        is_too_slow: Default::default(),
        progress: Default::default(),
    });
    // Made here, because QuickJS takes the stack that it is made on for its own.
    let made = Runtime::new().and_then(|runtime| Ok((Context::full(&runtime)?, runtime)));
    let (context, runtime) = match made.or_trouble("cannot start a JavaScript engine") {
        Ok(made) => made,
        Err(problem) => return drop(realm.suspend(Step::Ended(Err(problem)))),
    };
    realm.limit(&runtime);
    let mut ended = realm.guarded(&context, None, |ctx| realm.evaluate(ctx).map(|()| RawBson::Null));
    while let Input::Run(entry, argument) = realm.suspend(Step::Ended(ended)) {
        let hook = if let Entry::Hook(hook) = entry { Some(hook) } else { None };
        ended = realm.guarded(&context, hook, |ctx| realm.enter(ctx, entry, argument));
    }
    // These must go before the runtime does.
    realm.kept.take();
    realm.functions.take();
}

pub fn module<'js>(ctx: &Ctx<'js>, name: &str, source: &str) -> rquickjs::Result<Object<'js>> {
    let (module, evaluated) = Module::declare(ctx.clone(), name, source)?.eval()?;
    evaluated.finish::<()>()?;
    module.namespace()
}

impl Realm {
    pub(super) fn suspend(&self, step: Step) -> Input {
        // SAFETY: the realm is only used from `live` and from JavaScript that `live` runs, on the
        // coroutine that the yielder belongs to. rquickjs wants 'static closures, so it cannot be a
        // reference. The alternative, a thread for each client, costs about a third more CPU.
        unsafe { &*self.yielder }.suspend(step)
    }

    pub fn memory(&self) -> bytesize::ByteSize {
        if let Part::Client { memory } = self.state.part { memory } else { MOST_MEMORY }
    }

    fn limit(self: &Rc<Self>, runtime: &Runtime) {
        runtime.set_memory_limit(self.memory().0 as usize);
        runtime.set_max_stack_size(SCRIPT_STACK);
        runtime.set_loader(Imports(self.state.clone()), Imports(self.state.clone()));
        let realm = self.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            let now = thread_cpu_time();
            let state = &realm.state;
            let since = state.computing_since.get().unwrap_or(now);
            state.computing_since.set(Some(since));
            realm.is_too_slow.set(now - since > state.computation_limit.get());
            realm.is_too_slow.get() || state.halt.borrow().is_some()
        })));
        let realm = self.clone();
        runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, is_handled| {
            let promise = Persistent::save(&ctx, promise);
            let mut unhandled = realm.unhandled.borrow_mut();
            match unhandled.iter().rposition(|(each, _)| *each == promise) {
                Some(index) if is_handled => {
                    unhandled.remove(index);
                }
                None if !is_handled => unhandled.push((promise, Persistent::save(&ctx, reason))),
                _ => {}
            }
        })));
    }

    /// Runs `work` and the async work that it leaves behind, and says how that ended.
    fn guarded(
        &self,
        context: &Context,
        hook: Option<Hook>,
        work: impl FnOnce(&Ctx) -> rquickjs::Result<RawBson>,
    ) -> Result<Ended> {
        self.state.failures.borrow_mut().clear();
        self.progress.take();
        let result = context.with(|ctx| {
            let result = work(&ctx).map_err(|error| (error, Persistent::save(&ctx, ctx.catch())));
            (result.map_err(Some), self.finish_jobs(&ctx))
        });
        let unhandled = self.unhandled.take().into_iter().next();
        self.state.cursors.borrow_mut().clear();
        let export = || hook.and_then(|hook| self.state.sources.find_export(hook.into()));
        let explain = |error, thrown: Saved| {
            // Looking at the error takes memory, and its cause may be that there is none.
            context.runtime().set_memory_limit(0);
            let ended = context.with(|ctx| exception::explain(self, &ctx, error, thrown.restore(&ctx).ok(), hook));
            context.runtime().set_memory_limit(self.memory().0 as usize);
            ended
        };
        match (self.state.halt.take(), result.0, unhandled) {
            // Every `reject` comes this way, and searching the source costs many times what an attempt does.
            (Some(problem), ..) if problem.place.is_some() => Err(problem),
            (Some(problem), ..) => Err(problem.at(export())),
            (None, Err(Some((error, thrown))), _) => explain(error, thrown),
            (None, _, _) if self.is_too_slow.take() => Err(exception::too_slow(self).at(export())),
            (None, Ok(value), None) => Ok(Ended::Returned(value)),
            (None, _, reason) => {
                let (what, place) = match reason.map(|(_, reason)| explain(rquickjs::Error::Exception, reason)) {
                    Some(Ok(Ended::Threw(failure, place))) => (failure.to_string(), place),
                    Some(Ok(Ended::AssertionFailed(message, place))) => (message, place),
                    Some(Err(problem)) if problem.is_unknown_name => return Err(problem),
                    Some(Err(problem)) => (problem.message, problem.place.map(|place| *place)),
                    _ => (String::new(), None),
                };
                let problem = Problem::mistake(format!("a promise was rejected, and nothing handled it: {what}"));
                Err(problem.help("put `await` before the call of the async function").at(place.or_else(export)))
            }
        }
    }

    /// As Node does, it runs what the function started and did not wait for. After a halt, that ends at once.
    fn finish_jobs(&self, ctx: &Ctx) {
        if self.progress.get() == Progress::Checked {
            self.progress.set(Progress::ReturnedAfterCheck);
        }
        while ctx.execute_pending_job() {
            ctx.catch();
        }
    }

    /// One step of waiting for a promise.
    pub fn run_job(&self, ctx: &Ctx) -> rquickjs::Result<()> {
        if ctx.execute_pending_job() {
            ctx.catch();
            return Ok(());
        }
        Err(if self.is_too_slow.take() {
            self.fail(ctx, exception::too_slow(self))
        } else {
            self.fail(ctx, exception::never_settles().at(self.state.sources.find_word("Promise")))
        })
    }

    fn evaluate<'js>(self: &Rc<Self>, ctx: &Ctx<'js>) -> rquickjs::Result<()> {
        let alive = |realm: &std::rc::Weak<Self>| realm.upgrade().expect("the realm outlives its runtime");
        let realm = Rc::downgrade(self);
        let call =
            Function::new(ctx.clone(), move |ctx: Ctx<'js>, name: rquickjs::String<'js>, args: Rest<Value<'js>>| {
                alive(&realm).call(&ctx, name.to_cstring()?.as_str(), args.0)
            })?;
        let realm = Rc::downgrade(self);
        let send =
            Function::new(ctx.clone(), move |ctx: Ctx<'js>, session, database, collection, method, args, more| {
                alive(&realm).send(&ctx, (session, database, collection), method, args, more)
            })?;
        let methods = Object::new(ctx.clone())?;
        for (index, method) in METHODS.iter().enumerate() {
            let row = Object::new(ctx.clone())?;
            row.set("index", index)?;
            row.set("optionsAt", method.args.len())?;
            row.set("owner", <&str>::from(method.owner))?;
            methods.set(method.name, row)?;
        }
        let plain = methods.get_prototype().expect("an object literal has a prototype");
        let core: Function = module(ctx, "lab:core", include_str!("core.js"))?.get("default")?;
        let core = Persistent::save(ctx, core.call::<_, Object>((call, send, methods))?);
        self.kept.replace(Some(Kept { core, plain: Persistent::save(ctx, plain), module: None }));

        let sources = &self.state.sources;
        let source = sources.read(&sources.entry).map_err(|problem| self.fail(ctx, problem))?;
        let scenario = module(ctx, &sources.entry, &super::promises::with_promises(&source))?;
        if let Some(kept) = &mut *self.kept.borrow_mut() {
            kept.module = Some(Persistent::save(ctx, scenario.clone()));
        }
        Ok(())
    }

    fn kept<'js>(
        &self,
        ctx: &Ctx<'js>,
        pick: impl FnOnce(&Kept) -> Option<&Persistent<Object<'static>>>,
    ) -> rquickjs::Result<Object<'js>> {
        self.kept.borrow().as_ref().and_then(pick).ok_or(rquickjs::Error::Unknown)?.clone().restore(ctx)
    }

    /// One of the functions that core.js returns.
    pub fn helper<'js>(&self, ctx: &Ctx<'js>, name: &'static str) -> rquickjs::Result<Function<'js>> {
        if let Some((_, function)) = self.functions.borrow().iter().find(|(each, _)| *each == name) {
            return function.clone().restore(ctx);
        }
        let function: Function = self.kept(ctx, |kept| Some(&kept.core))?.get(name)?;
        self.functions.borrow_mut().push((name, Persistent::save(ctx, function.clone())));
        Ok(function)
    }

    /// `Object.prototype`.
    pub fn plain<'js>(&self, ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        self.kept(ctx, |kept| Some(&kept.plain))
    }

    fn enter(&self, ctx: &Ctx, entry: Entry, argument: RawBson) -> rquickjs::Result<RawBson> {
        let module = self.kept(ctx, |kept| kept.module.as_ref())?;
        let argument = self.decode(ctx, argument.as_raw_bson_ref(), Numbers::Typed)?;
        let value: Value = match entry {
            Entry::Params => self.helper(ctx, "params")?.call((module, argument))?,
            Entry::Describe => self.helper(ctx, "other")?.call((module, argument, "describe"))?,
            Entry::Hook(hook @ (Hook::Request | Hook::Keys | Hook::Transaction)) => {
                self.helper(ctx, hook.into())?.call((module, argument))?
            }
            Entry::Hook(hook) => self.helper(ctx, "other")?.call((module, argument, <&str>::from(hook)))?,
        };
        if value.is_undefined() {
            return Ok(RawBson::Undefined);
        }
        Ok(self.encode(ctx, [Ok(value)].into_iter(), Purpose::ForLab)?.remove(0))
    }

    /// Ends the running function with `problem`, even if it catches the exception.
    pub fn fail(&self, ctx: &Ctx, problem: Problem) -> rquickjs::Error {
        let problem = if problem.place.is_some() { problem } else { problem.at(exception::here(ctx)) };
        self.state.halt.borrow_mut().get_or_insert(problem);
        Exception::throw_internal(ctx, "stopped")
    }
}
