//! Turns what JavaScript threw into a problem with a place.

use rquickjs::{Coerced, Ctx, Exception, Object, Value};

use super::Step;
use super::realm::Realm;
use crate::problem::{Place, Problem};
use crate::text::{nearest, span};

pub fn promise() -> Problem {
    let problem = Problem::mistake("a scenario cannot use async functions or promises");
    Problem {
        is_unknown_name: true,
        ..problem.help("calls are synchronous, as in mongosh: remove `async` and `await`")
    }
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
    hook: Option<&str>,
) -> Step {
    let state = &realm.state;
    let is_too_slow = realm.is_too_slow.take();
    state.computing_since.set(None);
    let thrown = thrown.filter(|_| error.is_exception());
    let place = thrown.as_ref().and_then(Value::as_object).and_then(place_of);
    let failure =
        thrown.clone().and_then(|thrown| realm.helper(ctx, "failureOf").ok()?.call::<_, usize>((thrown,)).ok());
    if let Some(failure) = failure.and_then(|id| state.failures.borrow().get(id).cloned()) {
        return Step::Threw(Box::new(failure), place);
    }
    let text = thrown
        .as_ref()
        .and_then(|thrown| thrown.get::<Coerced<String>>().ok())
        .map_or(error.to_string(), |text| text.0);
    let is_out_of_memory = matches!(error, rquickjs::Error::Allocation)
        || ["InternalError: out of memory", "InternalError: string too long", "null"].contains(&text.as_str());
    let problem = if is_too_slow {
        Problem::mistake(format!(
            "the scenario computed for {} without a call: an endless loop?",
            span(state.computation_limit.get())
        ))
    } else if is_out_of_memory {
        Problem::mistake(format!("the scenario ran out of memory: its limit is {}", realm.memory()))
    } else if text.contains("Maximum call stack size exceeded") || text.contains("stack overflow") {
        Problem::mistake("the scenario's calls nest too deeply: an endless recursion?")
    } else if matches!(error, rquickjs::Error::WouldBlock) {
        promise()
    } else if let Some(name) =
        text.strip_prefix("ReferenceError: ").and_then(|rest| rest.strip_suffix(" is not defined"))
    {
        undefined(ctx, name)
    } else {
        Problem::mistake(crate::text::shortened(&text, 1000))
    };
    // A failed import has no stack, but its message quotes the name.
    let quoted = || state.sources.find_word(text.split('\'').nth(1)?);
    let fallback = || hook.and_then(|hook| state.sources.find_export(hook)).or_else(quoted);
    Step::Failed(problem.at(place.or_else(fallback).unwrap_or_else(|| Place::new(&state.sources.entry, 1))))
}

fn undefined(ctx: &Ctx, name: &str) -> Problem {
    let globals: Vec<String> = ctx.globals().keys().flatten().collect();
    let help = match name {
        "console" => Some("use print()".to_owned()),
        "require" | "module" | "exports" => Some("a scenario is an ES module: use import and export".to_owned()),
        "process" | "fetch" | "Deno" | "setTimeout" => {
            Some("a scenario reaches the database and nothing else".to_owned())
        }
        _ => nearest(name, &globals.iter().map(String::as_str).collect::<Vec<_>>())
            .map(|it| format!("did you mean `{it}`?")),
    };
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
