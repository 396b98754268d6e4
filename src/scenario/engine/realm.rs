//! The inside of the coroutine: the runtime, its limits, and the one native function.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bson::{Bson, doc};
use corosensei::Yielder;
use rquickjs::function::Rest;
use rquickjs::promise::PromiseHookType;
use rquickjs::{Context, Ctx, Exception, Function, Module, Object, Persistent, Runtime, Value};

use super::decode::Numbers;
use super::encode::Undefined;
use super::imports::Imports;
use super::{Answer, Input, MOST_MEMORY, Part, STACK, State, Step, exception, local};
use crate::machine::cpu_time;
use crate::mongo::{COLLECTION_METHODS, Failure, Output};
use crate::problem::{Context as _, Problem};
use crate::scenario::call::Call;

/// The rest of the stack is for Rust's frames.
const SCRIPT_STACK: usize = STACK / 4;

pub struct Realm {
    pub state: Rc<State>,
    yielder: *const Yielder<Input, Step>,
    kept: RefCell<Option<Kept>>,
    /// The functions of the prelude that have been looked up, by name.
    functions: RefCell<Vec<(&'static str, Persistent<Function<'static>>)>>,
    is_in_hook: Cell<bool>,
    pub is_too_slow: Cell<bool>,
}

struct Kept {
    core: Persistent<Object<'static>>,
    plain: Persistent<Object<'static>>,
    module: Option<Persistent<Object<'static>>>,
}

pub fn live(state: Rc<State>, yielder: &Yielder<Input, Step>) {
    let (kept, functions, is_in_hook, is_too_slow) = Default::default();
    let realm = Rc::new(Realm { state, yielder, kept, functions, is_in_hook, is_too_slow });
    // Made here, because QuickJS takes the stack that it is made on for its own.
    let made = Runtime::new().and_then(|runtime| Ok((Context::full(&runtime)?, runtime)));
    let (context, runtime) = match made.or_trouble("cannot start a JavaScript engine") {
        Ok(made) => made,
        Err(problem) => return drop(realm.suspend(Step::Failed(problem))),
    };
    realm.limit(&runtime);
    let mut step = realm.guarded(&context, None, |ctx| realm.evaluate(ctx).map(|()| Bson::Null));
    while let Input::Run(hook, argument) = realm.suspend(step) {
        realm.is_in_hook.set(true);
        step = realm.guarded(&context, Some(hook), |ctx| realm.run_hook(ctx, hook, argument));
    }
    // These must go before the runtime does.
    realm.kept.take();
    realm.functions.take();
}

impl Realm {
    fn suspend(&self, step: Step) -> Input {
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
            let (now, state) = (cpu_time(), &realm.state);
            let since = state.computing_since.get().unwrap_or(now);
            state.computing_since.set(Some(since));
            realm.is_too_slow.set(now - since > state.computation_limit.get());
            realm.is_too_slow.get() || state.halt.borrow().is_some()
        })));
        // An error inside an async function would become a rejected promise that nobody looks at.
        let realm = self.clone();
        runtime.set_promise_hook(Some(Box::new(move |ctx, event, _, _| {
            if event == PromiseHookType::Init && realm.is_in_hook.get() {
                realm.stop(exception::promise().at(exception::here(&ctx)));
            }
        })));
    }

    /// Runs `work`, and turns however it ends into a step.
    fn guarded(
        &self,
        context: &Context,
        hook: Option<&str>,
        work: impl FnOnce(&Ctx) -> rquickjs::Result<Bson>,
    ) -> Step {
        self.state.failures.borrow_mut().clear();
        let result = context.with(|ctx| work(&ctx).map_err(|error| (error, Persistent::save(&ctx, ctx.catch()))));
        self.is_in_hook.set(false);
        match (self.state.halt.take(), result) {
            // Every `reject` comes this way, and searching the source costs many times what an attempt does.
            (Some(problem), _) if problem.place.is_some() => Step::Failed(problem),
            (Some(problem), _) => Step::Failed(problem.at(hook.and_then(|hook| self.state.sources.find_export(hook)))),
            (None, Ok(value)) => Step::Returned(value),
            (None, Err((error, thrown))) => {
                // Looking at the error takes memory, and its cause may be that there is none.
                context.runtime().set_memory_limit(0);
                let step = context.with(|ctx| exception::explain(self, &ctx, error, thrown.restore(&ctx).ok(), hook));
                context.runtime().set_memory_limit(self.memory().0 as usize);
                step
            }
        }
    }

    fn evaluate<'js>(self: &Rc<Self>, ctx: &Ctx<'js>) -> rquickjs::Result<()> {
        let module = |name: &str, source: &str| {
            let (module, evaluated) = Module::declare(ctx.clone(), name, source)?.eval()?;
            evaluated.finish::<()>()?;
            module.namespace()
        };
        let realm = Rc::downgrade(self);
        let call = Function::new(ctx.clone(), move |ctx: Ctx<'js>, name: String, args: Rest<Value<'js>>| {
            Weak::upgrade(&realm).expect("the realm outlives its runtime").call(&ctx, &name, args.0)
        })?;
        let methods: Vec<&str> = COLLECTION_METHODS.iter().map(|(name, _)| *name).collect();
        let core: Object =
            module("lab:core", include_str!("core.js"))?.get::<_, Function>("default")?.call((call, methods))?;
        if self.state.part == Part::Whole {
            let lab: Function = module("lab:lab", include_str!("lab.js"))?.get("default")?;
            core.set_prototype(Some(&lab.call((core.get::<_, Object>("tools")?,))?))?;
        }
        let plain = Object::new(ctx.clone())?.get_prototype().expect("an object literal has a prototype");
        self.kept.replace(Some(Kept {
            core: Persistent::save(ctx, core),
            plain: Persistent::save(ctx, plain),
            module: None,
        }));

        let sources = &self.state.sources;
        let scenario =
            module(&sources.entry, &sources.read(&sources.entry).map_err(|problem| self.fail(ctx, problem))?)?;
        self.kept.borrow_mut().iter_mut().for_each(|kept| kept.module = Some(Persistent::save(ctx, scenario.clone())));
        Ok(())
    }

    fn kept<'js>(
        &self,
        ctx: &Ctx<'js>,
        pick: impl FnOnce(&Kept) -> Option<&Persistent<Object<'static>>>,
    ) -> rquickjs::Result<Object<'js>> {
        self.kept.borrow().as_ref().and_then(pick).ok_or(rquickjs::Error::Unknown)?.clone().restore(ctx)
    }

    /// One of the functions that core.js or lab.js returns.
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

    fn run_hook(&self, ctx: &Ctx, hook: &'static str, argument: Option<Bson>) -> rquickjs::Result<Bson> {
        let function = self.helper(ctx, hook)?;
        let argument = self.decode(ctx, argument.unwrap_or(Bson::Undefined), Numbers::Typed)?;
        let value: Value = function.call((self.kept(ctx, |kept| kept.module.as_ref())?, argument))?;
        Ok(self.encode(ctx, &[value], Undefined::Kept)?.remove(0))
    }

    fn stop(&self, problem: Problem) {
        self.state.halt.borrow_mut().get_or_insert(problem);
    }

    /// Ends the running function with `problem`, even if it catches the exception.
    pub fn fail(&self, ctx: &Ctx, problem: Problem) -> rquickjs::Error {
        self.stop(problem.at(exception::here(ctx)));
        Exception::throw_internal(ctx, "stopped")
    }

    fn call<'js>(&self, ctx: &Ctx<'js>, name: &str, args: Vec<Value<'js>>) -> rquickjs::Result<Value<'js>> {
        if self.state.halt.borrow().is_some() {
            return Err(Exception::throw_internal(ctx, "stopped"));
        }
        let is_for_server = matches!(name, "send" | "background" | "bsonsize");
        let args = self.encode(ctx, &args, if is_for_server { Undefined::Null } else { Undefined::Kept })?;
        let args = match local::answer(&self.state, name, args).map_err(|problem| self.fail(ctx, problem))? {
            Ok(value) => return self.decode(ctx, value, Numbers::Plain),
            Err(args) => args,
        };
        let call = Call::parse(name, args, &self.state.failures.borrow()).map_err(|problem| self.fail(ctx, problem))?;
        self.state.place.replace(match (name, self.state.part) {
            ("send", Part::Client { .. }) => None,
            ("send", Part::Whole) => exception::here_in(ctx, &self.state.sources.entry),
            _ => exception::here(ctx),
        });
        match self.suspend(Step::Call(call)) {
            Input::Answer(Answer::Value(value) | Answer::Output(Output::Value(value))) => {
                self.decode(ctx, value, Numbers::Plain)
            }
            Input::Answer(Answer::Output(Output::TooLarge)) => Err(self.fail(
                ctx,
                Problem::mistake(format!("the scenario ran out of memory: its limit is {}", self.memory())),
            )),
            Input::Answer(Answer::Requests(value)) => self.decode(ctx, value, Numbers::Typed),
            Input::Answer(Answer::Output(Output::Documents(documents))) => self.decode_documents(ctx, documents),
            Input::Answer(Answer::Output(Output::Updated { matched, modified })) => {
                self.helper(ctx, "updated")?.call((matched as f64, modified as f64))
            }
            Input::Answer(Answer::Failed(failure)) => Err(ctx.throw(self.mongo_error(ctx, failure)?.into_value())),
            Input::Halt | Input::Run(..) | Input::Quit => {
                self.state.place.replace(exception::here(ctx));
                Err(self.fail(ctx, Problem::interrupted()))
            }
        }
    }

    fn mongo_error<'js>(&self, ctx: &Ctx<'js>, failure: Failure) -> rquickjs::Result<Object<'js>> {
        let mut fields =
            doc! { "message": &failure.message, "kind": failure.kind.to_string(), "errorLabels": &failure.labels };
        fields.extend(failure.code.map(|code| ("code".to_owned(), code.into())));
        fields.extend(
            (!failure.code_name.is_empty()).then(|| ("codeName".to_owned(), failure.code_name.as_str().into())),
        );
        let id = self.state.failures.borrow().len();
        self.state.failures.borrow_mut().push(failure);
        let error: Object =
            self.helper(ctx, "failure")?.call((id, self.decode(ctx, fields.into(), Numbers::Plain)?))?;
        self.state.failed_at.replace(exception::place_of(&error));
        Ok(error)
    }
}
