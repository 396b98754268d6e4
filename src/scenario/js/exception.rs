//! Turns what JavaScript threw into a problem with a place.

use rquickjs::{Coerced, Ctx, Exception, Object, Value};

use super::realm::Realm;
use super::{Ended, missing};
use crate::mongo::{METHODS, Owner};
use crate::problem::{Place, Problem};
use crate::script::Hook;
use crate::text::{nearest, span};

pub fn promise_as_data() -> Problem {
    Problem::mistake("a promise is not data").help("put `await` before the call of the async function")
}

pub fn never_settles() -> Problem {
    Problem::mistake("the scenario waits for a promise that nothing will ever settle")
        .help("there are no timers or events here: to wait, write sleep(ms) or until(name, condition)")
}

pub fn too_slow(realm: &Realm) -> Problem {
    let limit = span(realm.state.computation_limit.get());
    Problem::mistake(format!("the scenario computed for {limit} without a call: an endless loop?"))
}

pub fn out_of_memory(realm: &Realm) -> Problem {
    Problem::mistake(format!("the scenario ran out of memory: its limit is {}", realm.memory()))
}

/// The innermost line of the user's that is running.
pub fn here(ctx: &Ctx) -> Option<Place> {
    running(ctx).into_iter().next()
}

/// The innermost line of `file` that is running, or else of any. A timeline would say little if each
/// of its steps pointed into the same imported helper.
pub fn here_in(ctx: &Ctx, file: &str) -> Option<Place> {
    running(ctx).into_iter().min_by_key(|place| place.file != file)
}

fn running(ctx: &Ctx) -> Vec<Place> {
    Exception::from_message(ctx.clone(), "").map(|error| frames(error.as_object())).unwrap_or_default()
}

fn frames(error: &Object) -> Vec<Place> {
    error.get::<_, String>("stack").unwrap_or_default().lines().filter_map(frame).collect()
}

pub fn place_of(error: &Object) -> Option<Place> {
    frames(error).into_iter().next()
}

/// Reads `at name (file:line:column)` or `at file:line:column`.
fn frame(line: &str) -> Option<Place> {
    let line = line.trim_start().strip_prefix("at ")?;
    let position = line.strip_suffix(')').and_then(|line| line.split_once(" (")).map_or(line, |(_, position)| position);
    let (position, column) = position.rsplit_once(':')?;
    let (file, line) = position.rsplit_once(':')?;
    let is_users = !file.starts_with("lab:") && !file.starts_with('<');
    is_users.then_some(Place { column: column.parse().ok(), ..Place::new(file, line.parse().ok()?) })
}

pub fn explain<'js>(
    realm: &Realm,
    ctx: &Ctx<'js>,
    error: rquickjs::Error,
    thrown: Option<Value<'js>>,
    hook: Option<Hook>,
) -> crate::problem::Result<Ended> {
    let state = &realm.state;
    let is_too_slow = realm.is_too_slow.take();
    state.computing_since.set(None);
    let thrown = thrown.filter(|_| error.is_exception());
    let place = thrown.as_ref().and_then(Value::as_object).and_then(place_of);
    let failure =
        thrown.clone().and_then(|thrown| realm.helper(ctx, "failureOf").ok()?.call::<_, usize>((thrown,)).ok());
    if let Some(failure) = failure.and_then(|id| state.failures.borrow().get(id).cloned()) {
        return Ok(Ended::Threw(Box::new(failure), place));
    }
    let field = |name: &str| thrown.as_ref()?.as_object()?.get::<_, String>(name).ok();
    if field("name").as_deref() == Some("AssertionError") {
        return Ok(Ended::AssertionFailed(crate::text::shortened(&field("message").unwrap_or_default(), 1000), place));
    }
    let text = thrown
        .as_ref()
        .and_then(|thrown| thrown.get::<Coerced<String>>().ok())
        .map_or(error.to_string(), |text| text.0);
    let is_out_of_memory = matches!(error, rquickjs::Error::Allocation)
        || ["InternalError: out of memory", "InternalError: string too long", "null"].contains(&text.as_str());
    let problem = if is_too_slow {
        too_slow(realm)
    } else if is_out_of_memory {
        out_of_memory(realm)
    } else if text.contains("Maximum call stack size exceeded") || text.contains("stack overflow") {
        Problem::mistake("the scenario's calls nest too deeply: an endless recursion?")
    } else if matches!(error, rquickjs::Error::WouldBlock) {
        never_settles()
    } else if text.ends_with("not a function")
        && let Some(problem) = place.as_ref().and_then(|place| missing_function(realm, place))
    {
        problem
    } else if let Some(name) =
        text.strip_prefix("ReferenceError: ").and_then(|rest| rest.strip_suffix(" is not defined"))
    {
        undefined(ctx, name)
    } else {
        let is_a_bug =
            ["TypeError", "SyntaxError", "RangeError", "ReferenceError"].iter().any(|it| text.starts_with(it));
        let help = "to refuse a request, call reject(reason); anything else that is thrown ends the run";
        let help = (hook == Some(Hook::Transaction) && !is_a_bug).then(|| help.to_owned());
        Problem { help, ..Problem::mistake(crate::text::shortened(&text, 1000)) }
    };
    // A failed import has no stack, but its message quotes the name.
    let quoted = || state.sources.find_word(text.split('\'').nth(1)?);
    let fallback = || hook.and_then(|hook| state.sources.find_export(hook.into())).or_else(quoted);
    Err(problem.at(place.or_else(fallback).unwrap_or_else(|| Place::new(&state.sources.entry, 1))))
}

fn missing_function(realm: &Realm, place: &Place) -> Option<Problem> {
    let in_table = METHODS.iter().filter(|method| method.owner == Owner::Database).map(|method| method.name);
    let of_db: Vec<&str> =
        ["getName", "getMongo", "getCollection", "getSiblingDB", "collection"].into_iter().chain(in_table).collect();
    let source = realm.state.sources.read(&place.file).ok()?;
    // A chain of calls may go on over the next lines.
    let mut lines = source.lines().skip(place.line - 1);
    let statement: String =
        lines.next().into_iter().chain(lines.take_while(|it| it.trim_start().starts_with('.'))).collect();
    missing::function(&statement, &of_db)
}

fn undefined(ctx: &Ctx, name: &str) -> Problem {
    let globals: Vec<String> = ctx.globals().keys().flatten().collect();
    let globals: Vec<&str> = globals.iter().map(String::as_str).collect();
    let help = missing::global(name).map(str::to_owned);
    let help = help.or_else(|| nearest(name, &globals).map(|it| format!("did you mean `{it}`?")));
    Problem { help, is_unknown_name: true, ..Problem::mistake(format!("`{name}` is not defined")) }
}

#[cfg(test)]
mod tests {
    use super::frame;

    #[test]
    fn a_frame_gives_its_file_whatever_the_name_holds() {
        let place = |line| frame(line).map(|place| place.to_string());
        assert_eq!(place("    at script (my copy (2).js:12:5)").unwrap(), "my copy (2).js:12");
        assert_eq!(place("    at my copy (2).js:3:1").unwrap(), "my copy (2).js:3");
        assert_eq!([place("    at send (lab:core:3:1)"), place("    at map (native)")], [None, None]);
    }
}
