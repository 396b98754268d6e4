//! The settings of a run, as `run.json` keeps them.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{RunOptions, RunPlan};
use crate::load::Rate;
use crate::results::{MEMBER_RTT, PARAM_PREFIX, RTT, RunKind, Settings};
use crate::text::span;

fn number(value: Option<f64>) -> Value {
    value.map_or(Value::Null, |value| if value.fract() == 0.0 { json!(value as u64) } else { json!(value) })
}

/// A setting that the trials do not share is the list of its values.
pub fn of(plan: &RunPlan, options: &RunOptions) -> Settings {
    let mut values: IndexMap<String, IndexSet<Value>> = IndexMap::new();
    let mut add = |name: &str, value: Value| {
        if !value.is_null() {
            values.entry(name.to_owned()).or_default().insert(value);
        }
    };
    for trial in plan.trials.iter().filter(|trial| trial.repeat == 1) {
        add(RTT, number(trial.variant.rtt_ms));
        add(MEMBER_RTT, number(trial.variant.member_rtt_ms));
        if let Some(load) = &trial.load {
            add("strategy", json!(load.strategy.name));
            add("clients", json!(load.clients));
            add(
                "rate",
                load.rate.map_or(Value::Null, |rate| {
                    if let Rate::Steady(rate) = rate { number(Some(rate)) } else { json!(rate.to_string()) }
                }),
            );
            add("find-rate", json!(options.finds_rate.then_some(true)));
            add("threads", json!(options.threads));
            add("workers", json!(options.workers.as_ref().map(|workers| workers.count)));
            for each in &load.mix {
                add("mix", json!(format!("{}={}", each.name, each.weight)));
            }
            let concerns = load.transaction_options().unwrap_or_default();
            add("requests", json!(load.requests));
            add("duration", json!(load.duration.map(span)));
            add("deadline", json!(span(load.deadline)));
            add("warmup", json!(options.warmup.map(span)));
            add("readConcern", json!(concerns.read_concern));
            add("writeConcern", json!(concerns.write_concern));
            add("maxCommitTime", json!(concerns.max_commit_time.map(span)));
        }
        for (name, value) in &trial.params {
            add(&format!("{PARAM_PREFIX}{name}"), value.clone().into_relaxed_extjson());
        }
    }
    if plan.scenario.kind() == RunKind::Race {
        add("flags", json!([&[plan.scenario.argument()], &options.server_flags[..]].concat()));
        for (name, value) in options.race.given() {
            add(name, json!(value));
        }
    }
    add("timeout", json!(span(options.timeout)));
    add("repeat", json!(options.repeat));
    for requirement in &options.requirements {
        add("require", json!(requirement.to_string()));
    }
    values
        .into_iter()
        .map(|(name, seen)| (name, if seen.len() == 1 { seen[0].clone() } else { seen.into_iter().collect() }))
        .collect()
}
