//! The loads that a scenario and the flags ask for, with one set of parameters.

use std::ops::RangeInclusive;
use std::time::Duration;

use bson::Document;

use super::plan::distinct;
use super::{RunOptions, find_rate};
use crate::load::{HELPER_LIMIT, Plan, Rate, Strategy};
use crate::problem::{Problem, Result};
use crate::scenario::Scenario;
use crate::script::Hook;
use crate::seed::Seed;
use crate::text::thousands;

const MOST_CLIENTS: u64 = 5000;
const RATES: RangeInclusive<f64> = 0.001..=1e6;
const DEFAULT_STRATEGIES: [&str; 3] = ["core", "loop", "cb"];
const DEFAULT_CLIENTS: u64 = 4;
const DEFAULT_REQUESTS: u64 = 100;

fn either<T: Clone>(flag: &[T], file: Vec<T>) -> Vec<T> {
    if flag.is_empty() { file } else { flag.to_vec() }
}

/// One end of a ramp may be 0.
fn is_valid(rate: &Rate) -> bool {
    match *rate {
        Rate::Steady(rate) => RATES.contains(&rate),
        Rate::Ramp(from, to) => from >= 0.0 && to >= 0.0 && RATES.contains(&from.max(to)),
    }
}

pub fn loads(scenario: &Scenario, params: &Document, options: &RunOptions) -> Result<Vec<Plan>> {
    let seed = Seed(options.seed, 1);
    let file = scenario.load_defaults(params, seed)?;
    let defaults = || DEFAULT_STRATEGIES.iter().map(|name| Strategy::parse(name)).collect();
    let strategies = either(&options.strategies, file.strategies.map_or_else(defaults, Ok)?);
    let clients = either(&options.clients, vec![file.clients.unwrap_or(DEFAULT_CLIENTS)]);
    let rates = either(&options.rates, Vec::from_iter(file.rate.map(Rate::Steady)));
    let has_length_flag = options.requests.is_some() || options.duration.is_some();
    let (requests, duration) = match (file.requests, file.duration) {
        (_, duration) if options.finds_rate => (None, options.duration.or(duration).or(Some(find_rate::DURATION))),
        _ if has_length_flag => (options.requests, options.duration),
        (None, None) => (Some(DEFAULT_REQUESTS), None),
        given => given,
    };
    let deadline = options.deadline.or(file.deadline).unwrap_or(HELPER_LIMIT);
    let warmup = options.warmup.unwrap_or_default();

    let most_clients = format!("from 1 to {}", thousands(MOST_CLIENTS));
    let has_ramp = rates.iter().any(|it| matches!(it, Rate::Ramp(..)));
    // Each has whether it is broken, its setting, whether a flag gave that, and what it must be.
    let rules = [
        (strategies.is_empty(), "strategy", false, "a list with at least one name"),
        (
            clients.iter().any(|it| !(1..=MOST_CLIENTS).contains(it)),
            "clients",
            !options.clients.is_empty(),
            &most_clients,
        ),
        (!rates.iter().all(is_valid), "rate", !options.rates.is_empty(), "from 0.001 to 1,000,000"),
        (
            options.finds_rate && (has_ramp || rates.len() > 1),
            "rate",
            true,
            "one number with --find-rate, which starts there",
        ),
        (has_ramp && duration.is_none(), "duration", true, "given, since a ramp lasts that long"),
        (requests == Some(0), "requests", has_length_flag, "at least 1"),
        (duration == Some(Duration::ZERO), "duration", has_length_flag, "more than 0"),
        (deadline.is_zero(), "deadline", options.deadline.is_some(), "more than 0"),
        (
            duration.is_some_and(|duration| warmup >= duration),
            "warmup",
            true,
            "shorter than the duration, which includes it",
        ),
    ];
    match rules.into_iter().find(|rule| rule.0) {
        Some((_, name, true, wanted)) => return Err(Problem::mistake(format!("--{name} must be {wanted}"))),
        Some((_, name, false, wanted)) => {
            return Err(scenario.blame("load", Problem::mistake(format!("the load's `{name}` must be {wanted}"))));
        }
        None => {}
    }
    if strategies.iter().any(|it| it.queues().is_some()) && !scenario.description.has(Hook::Keys) {
        return Err(Problem::mistake(format!(
            "the strategy queue needs `keys`, which {} does not export",
            scenario.name
        ))
        .help("name the documents that a request writes: export const keys = ({ from, to }) => [from, to];"));
    }
    let workers = options.workers.as_ref().map_or(1, |workers| workers.count);
    // The clients of one queue are then all in one worker.
    if strategies.iter().filter_map(Strategy::queues).any(|instances| instances % workers != 0) {
        let help = format!("give each its own with --strategy queue:instances={workers}, or leave that strategy out");
        return Err(Problem::mistake("workers cannot share a queue").help(help));
    }
    if options.workers.is_some() && scenario.description.uses_proxy {
        return Err(Problem::mistake(format!("{} needs the wire proxy, which workers cannot reach", scenario.name)));
    }
    distinct("the list of strategies", strategies.iter().map(|strategy| strategy.name.clone()))?;
    distinct("--clients", clients.iter().map(u64::to_string))?;
    distinct("--rate", rates.iter().map(Rate::to_string))?;

    let rates = rates.iter().copied().map(Some).chain(rates.is_empty().then_some(None));
    let plan = |(clients, rate, strategy): (u64, _, _)| Plan {
        clients: clients as u32,
        threads: (options.threads.unwrap_or(1) * workers).min(clients as u32),
        options: file.options.clone(),
        mix: scenario.description.mix.types.clone(),
        timeout: options.timeout,
        strategy,
        rate,
        requests,
        duration,
        deadline,
        warmup,
        seed,
    };
    Ok(itertools::iproduct!(clients, rates, strategies).map(plan).collect())
}
