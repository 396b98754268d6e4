//! The settings of a run, as `run.json` keeps them.

use serde_json::{Value, json};

use super::{Options, RunPlan};
use crate::results::{PARAM_PREFIX, Settings};
use crate::text::span;

/// A setting that the trials do not share is the list of its values.
pub fn of(plan: &RunPlan, options: &Options) -> Settings {
    let mut values: Vec<(String, Vec<Value>)> = Vec::new();
    let mut add = |name: &str, value: Value| match values.iter_mut().find(|(each, _)| each == name) {
        _ if value.is_null() => {}
        Some((_, seen)) => seen.extend(Some(value).filter(|value| !seen.contains(value))),
        None => values.push((name.to_owned(), vec![value])),
    };
    for trial in plan.trials.iter().filter(|trial| trial.repeat == 1) {
        if let Some(load) = &trial.load {
            add("strategy", json!(load.strategy.name));
            add("clients", json!(load.clients));
            add(
                "rate",
                load.rate
                    .map_or(Value::Null, |rate| if rate.fract() == 0.0 { json!(rate as u64) } else { json!(rate) }),
            );
            add("requests", json!(load.requests));
            add("duration", json!(load.duration.map(span)));
            add("deadline", json!(span(load.deadline)));
            add("warmup", json!(options.warmup.map(span)));
            add("readConcern", json!(load.options.read_concern));
            add("writeConcern", json!(load.options.write_concern));
            add("maxCommitTime", json!(load.options.max_commit_time.map(span)));
        }
        trial
            .params
            .iter()
            .for_each(|(name, value)| add(&format!("{PARAM_PREFIX}{name}"), value.clone().into_relaxed_extjson()));
    }
    add("timeout", json!(span(options.timeout)));
    add("repeat", json!(options.repeat));
    options.requirements.iter().for_each(|requirement| add("require", json!(requirement.to_string())));
    values
        .into_iter()
        .map(|(name, mut seen)| (name, if seen.len() == 1 { seen.remove(0) } else { seen.into() }))
        .collect()
}
