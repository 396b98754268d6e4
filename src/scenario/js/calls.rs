//! The two native functions: a call goes out of the coroutine, and its answer comes back.

use bson::{Bson, RawBsonRef, doc};
use rquickjs::{Array, Ctx, Exception, Object, Value};

use super::decode::Numbers;
use super::encode::Purpose;
use super::local::{self, Local};
use super::realm::{Progress, Realm, module};
use super::{Input, Part, Step, exception};
use crate::mongo::value::parsed;
use crate::mongo::{Failure, METHODS, Operation, Output};
use crate::problem::Problem;
use crate::scenario::call;
use crate::script::{Answer, Call, SessionCall, SessionId};

const MOST_CURSORS: usize = 10_000;

/// The files that are compiled on first use.
const PARTS: [(&str, &str); 5] = [
    ("cursor", include_str!("cursor.js")),
    ("lab", include_str!("lab.js")),
    ("session", include_str!("session.js")),
    ("shell", include_str!("shell.js")),
    ("values", include_str!("values.js")),
];

impl Realm {
    fn check_running(&self, ctx: &Ctx) -> rquickjs::Result<()> {
        if self.state.halt.borrow().is_some() { Err(Exception::throw_internal(ctx, "stopped")) } else { Ok(()) }
    }

    pub(super) fn call<'js>(&self, ctx: &Ctx<'js>, name: &str, args: Vec<Value<'js>>) -> rquickjs::Result<Value<'js>> {
        self.check_running(ctx)?;
        match name {
            "runJob" => return self.run_job(ctx).map(|()| Value::new_undefined(ctx.clone())),
            "part" => {
                let wanted: String = args[0].get()?;
                let (name, source) = PARTS.into_iter().find(|(name, _)| *name == wanted).expect("core.js names a part");
                return module(ctx, &format!("lab:{name}"), source)?.get("default");
            }
            _ => {}
        }
        let local = name.parse::<Local>().ok();
        let is_for_server = matches!(local, Some(Local::Bsonsize | Local::ToEjson));
        let args = self.encode(
            ctx,
            args.into_iter().map(Ok),
            if is_for_server { Purpose::ForServer } else { Purpose::ForLab },
        )?;
        let args: Vec<Bson> = args.into_iter().map(|value| parsed(value.as_raw_bson_ref())).collect();
        if let Some(local) = local {
            let value = local::answer(&self.state, local, args).map_err(|problem| self.fail(ctx, problem))?;
            return self.decode_tree(ctx, value, Numbers::Plain);
        }
        let verb = name.parse().expect("the engine's JavaScript makes only known calls");
        let call = call::parse(verb, args, &self.state.failures.borrow());
        self.perform(ctx, call.map_err(|problem| self.fail(ctx, problem))?)
    }

    /// `more` is `true` for a query that streams, or the number of the cursor for `getMore`.
    pub(super) fn send<'js>(
        &self,
        ctx: &Ctx<'js>,
        (session, database, collection): (Option<SessionId>, Option<String>, String),
        method: usize,
        args: Array<'js>,
        more: Value<'js>,
    ) -> rquickjs::Result<Value<'js>> {
        self.check_running(ctx)?;
        let args = self.encode(ctx, args.iter(), Purpose::ForServer)?;
        let mut operation =
            Operation::new(&METHODS[method], database, collection, args).map_err(|it| self.fail(ctx, it))?;
        operation.streams = !more.is_undefined();
        if let Some(number) = more.as_number() {
            let cursor = self.state.cursors.borrow_mut().remove(&(number as u64));
            let gone =
                || self.fail(ctx, Problem::mistake("a cursor lasts only as long as the function that opened it"));
            operation.cursor = Some(cursor.ok_or_else(gone)?);
        }
        self.perform(ctx, Call::Send(session, SessionCall::Operate(operation)))
    }

    fn perform<'js>(&self, ctx: &Ctx<'js>, mut call: Call) -> rquickjs::Result<Value<'js>> {
        let state = &self.state;
        let place = match (&call, state.part) {
            (Call::Send(..), _) if self.progress.get() == Progress::ReturnedAfterCheck => {
                let problem = Problem::mistake("the function made its checks and returned before this call was made");
                return Err(self.fail(ctx, problem.help("put `await` before the call of the async function")));
            }
            (Call::Send(..), Part::Client { .. }) => None,
            (Call::Send(..), Part::Whole) => exception::here_in(ctx, &state.sources.entry),
            _ => exception::here(ctx),
        };
        if matches!(call, Call::Check(..)) && self.progress.get() == Progress::Running {
            self.progress.set(Progress::Checked);
        }
        if let Some(name) = state.background.take() {
            call = call::in_background(name, call).map_err(|problem| self.fail(ctx, problem))?;
        }
        state.place.replace(place);
        match self.suspend(Step::Call(call)) {
            Input::Answer(Answer::Output(output)) => self.output(ctx, output),
            Input::Answer(Answer::Requests(value)) => self.decode_tree(ctx, value, Numbers::Typed),
            Input::Answer(Answer::Failed(failure)) => Err(ctx.throw(self.mongo_error(ctx, failure)?.into_value())),
            Input::Answer(Answer::Stop) | Input::Run(..) | Input::Quit => {
                let place = state.place.take().or_else(|| exception::here(ctx));
                state.place.replace(place.clone());
                Err(self.fail(ctx, Problem::interrupted().at(place)))
            }
        }
    }

    fn output<'js>(&self, ctx: &Ctx<'js>, output: Output) -> rquickjs::Result<Value<'js>> {
        match output {
            Output::Updated { matched, modified } => {
                self.helper(ctx, "updated")?.call((matched as f64, modified as f64))
            }
            Output::Value(value) => self.decode_tree(ctx, value, Numbers::Plain),
            Output::Document(document) => {
                self.decode(ctx, document.as_deref().map_or(RawBsonRef::Null, RawBsonRef::Document), Numbers::Plain)
            }
            Output::TooLarge => Err(self.fail(ctx, exception::out_of_memory(self))),
            Output::Batches(batches, cursor) => {
                let documents = Array::new(ctx.clone())?;
                for batch in batches {
                    self.append(ctx, &documents, self.valid(ctx, batch.doc_slices())?, Numbers::Plain)?;
                }
                if let Some(cursor) = cursor {
                    if self.state.cursors.borrow().len() >= MOST_CURSORS {
                        let problem = Problem::mistake(format!("{MOST_CURSORS} cursors are open"));
                        return Err(self.fail(ctx, problem.help("read each to its end, or close it")));
                    }
                    let number = self.state.cursors_opened.replace(self.state.cursors_opened.get() + 1);
                    self.state.cursors.borrow_mut().insert(number, cursor);
                    documents.as_object().set("cursor", number as f64)?;
                }
                Ok(documents.into_value())
            }
        }
    }

    fn mongo_error<'js>(&self, ctx: &Ctx<'js>, failure: Failure) -> rquickjs::Result<Object<'js>> {
        let mut fields =
            doc! { "message": &failure.message, "kind": failure.kind.to_string(), "errorLabels": &failure.labels };
        fields.extend(failure.code.map(|code| ("code".to_owned(), code.into())));
        if !failure.code_name.is_empty() {
            fields.insert("codeName", &failure.code_name);
        }
        fields.extend(failure.details.as_deref().cloned().unwrap_or_default());
        let id = self.state.failures.borrow().len();
        self.state.failures.borrow_mut().push(failure);
        let error: Object =
            self.helper(ctx, "failure")?.call((id, self.decode_tree(ctx, fields.into(), Numbers::Plain)?))?;
        self.state.failed_at.replace(exception::place_of(&error));
        Ok(error)
    }
}
