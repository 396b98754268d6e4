//! Makes trials of a scenario and the flags, and finds what is wrong with either before a cluster starts.

use std::rc::Rc;
use std::time::Duration;

use bson::Document;
use rand::seq::SliceRandom;

use super::RunOptions;
use super::load_plan::loads;
use crate::cluster::Needs;
use crate::link::RoundTrips;
use crate::load::{Plan, Rate};
use crate::problem::{Problem, Result};
use crate::results::Requirement;
use crate::results::{RunKind, Variant};
use crate::scenario::{Param, Scenario};
use crate::seed::{Purpose, Seed};
use crate::text::thousands;

const MOST_TRIALS: usize = 10_000;

pub struct RunPlan {
    pub scenario: Scenario,
    pub trials: Vec<Trial>,
    /// The settings in which the trials differ.
    pub varying: Vec<String>,
    pub needs: Needs,
}

#[derive(Clone)]
pub struct Trial {
    pub number: u32,
    pub repeat: u32,
    pub params: Document,
    pub variant: Variant,
    pub round_trips: RoundTrips,
    /// Absent for a script.
    pub load: Option<Plan>,
    /// In a search for a rate. The trial is cut short once it cannot.
    pub must_meet: Option<Rc<[Requirement]>>,
}

/// Refuses a flag that none of the scenarios would heed.
pub fn check_flags(scenarios: &[Scenario], options: &RunOptions) -> Result<()> {
    let owner = if let [only] = scenarios { &only.name } else { "this set of scenarios" };
    let mut params: Vec<&str> = Vec::new();
    for param in scenarios.iter().flat_map(|scenario| &scenario.description.params) {
        params.extend(Some(param.name.as_str()).filter(|name| !params.contains(name)));
    }
    if let Some((name, _)) = options.set.iter().find(|(name, _)| !params.contains(&name.as_str())) {
        return Err(Problem::unknown(owner, "parameter", name, &params));
    }
    distinct("--set", options.set.iter().map(|(name, _)| name.clone()))?;
    let types: Vec<&str> =
        scenarios.iter().flat_map(|it| &it.description.mix.types).map(|it| it.name.as_str()).collect();
    if let Some(name) =
        options.requirements.iter().filter_map(|it| it.of_type.as_deref()).find(|it| !types.contains(it))
    {
        return Err(Problem::unknown(owner, "type", name, &types));
    }
    let for_loads = [
        ("--strategy", !options.strategies.is_empty()),
        ("--clients", !options.clients.is_empty()),
        ("--rate", !options.rates.is_empty()),
        ("--find-rate", options.finds_rate),
        ("--threads", options.threads.is_some()),
        ("--workers", options.workers.is_some()),
        ("--requests", options.requests.is_some()),
        ("--duration", options.duration.is_some()),
        ("--deadline", options.deadline.is_some()),
        ("--warmup", options.warmup.is_some()),
    ];
    let for_loads =
        for_loads.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| (flag.to_owned(), RunKind::Load));
    let for_races = options.race.given().into_iter().map(|(name, _)| (format!("--{name}"), RunKind::Race));
    match for_loads.chain(for_races).find(|(_, kind)| scenarios.iter().all(|scenario| scenario.kind() != *kind)) {
        Some((flag, kind)) => {
            let is = if let [only] = scenarios { format!("is a {}", only.kind()) } else { "has none".to_owned() };
            Err(Problem::mistake(format!("{flag} is for a {kind}, and {owner} {is}")))
        }
        None => Ok(()),
    }
}

pub(super) fn distinct(what: &str, values: impl Iterator<Item = String>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match values.into_iter().find(|value| !seen.insert(value.clone())) {
        Some(value) => {
            Err(Problem::mistake(format!("{what} has `{value}` twice")).help("to run a variant again, use --repeat"))
        }
        None => Ok(()),
    }
}

fn check_size(factors: impl IntoIterator<Item = usize>) -> Result<()> {
    match factors.into_iter().fold(1, usize::saturating_mul) {
        trials if trials > MOST_TRIALS => Err(Problem::mistake(format!(
            "this sweep has at least {} trials, and the limit is {}",
            thousands(trials as u64),
            thousands(MOST_TRIALS as u64)
        ))),
        _ => Ok(()),
    }
}

impl RunPlan {
    pub fn new(scenario: Scenario, options: &RunOptions) -> Result<Self> {
        let seed = Seed(options.seed, 1);
        let mut variants = Vec::new();
        for (index, params) in sweep(&scenario, options)?.into_iter().enumerate() {
            let loads: Vec<_> = match scenario.kind() {
                RunKind::Load => loads(&scenario, &params, options)?.into_iter().map(Some).collect(),
                _ => vec![None],
            };
            if scenario.kind() == RunKind::Race {
                options
                    .race
                    .check(scenario.actor_names(&params)?.len())
                    .map_err(|problem| scenario.blame("actors", problem))?;
            }
            scenario.rehearse(&params, seed, index == 0)?;
            for round_trips in round_trips(&scenario, &params, options)? {
                variants.extend(loads.iter().map(|load| Trial::new(&params, round_trips, load.clone())));
            }
            check_size([variants.len(), options.repeat as usize])?;
        }
        // The first round keeps the order in which the variants were given, so that the results do too.
        let mut trials = Vec::new();
        let mut random = seed.generator(Purpose::Order, &[]);
        // A search for a rate repeats only the rate that it finds.
        for repeat in 1..=if options.finds_rate && scenario.kind() == RunKind::Load { 1 } else { options.repeat } {
            for mut trial in variants.iter().cloned() {
                trial.number = trials.len() as u32 + 1;
                trial.repeat = repeat;
                if let Some(load) = &mut trial.load {
                    load.seed = Seed(options.seed, repeat);
                }
                trials.push(trial);
            }
            variants.shuffle(&mut random);
        }
        let mut needs = scenario.description.needs;
        needs.links |= !options.member_round_trips.is_empty();
        Ok(Self { varying: Variant::varying(trials.iter().map(|trial| &trial.variant)), scenario, trials, needs })
    }

    /// The file descriptors that its largest trial takes.
    pub fn files_needed(&self) -> u64 {
        let clients = self.trials.iter().filter_map(|trial| trial.variant.clients).max().unwrap_or(0);
        let is_distant = self.trials.iter().any(|trial| trial.round_trips.client.is_some());
        let hops = [self.scenario.description.uses_proxy || is_distant, is_distant, self.needs.links];
        256 + u64::from(clients) * (1 + 2 * hops.into_iter().filter(|hop| *hop).count() as u64)
    }
}

impl Trial {
    fn new(params: &Document, round_trips: RoundTrips, load: Option<Plan>) -> Self {
        let (rate, rate_to) = match load.as_ref().and_then(|load| load.rate) {
            Some(Rate::Ramp(from, to)) => (Some(from), Some(to)),
            Some(Rate::Steady(rate)) => (Some(rate), None),
            None => (None, None),
        };
        let variant = Variant {
            strategy: load.as_ref().map(|load| load.strategy.name.clone()).unwrap_or_default(),
            clients: load.as_ref().map(|load| load.clients),
            rate,
            rate_to,
            params: params.iter().map(|(name, value)| (name.clone(), Param::text(value))).collect(),
            ..round_trips.variant()
        };
        Self { number: 0, repeat: 0, params: params.clone(), variant, round_trips, load, must_meet: None }
    }
}

/// Every combination of the parameters' values.
fn sweep(scenario: &Scenario, options: &RunOptions) -> Result<Vec<Document>> {
    let mut params = scenario.description.params.clone();
    for param in &mut params {
        if let Some((_, list)) = options.set.iter().find(|(name, _)| *name == param.name) {
            param.values = list.split(',').map(|text| param.parse(text)).collect::<Result<_>>()?;
        }
        distinct(&format!("the parameter {}", param.name), param.values.iter().map(Param::text))?;
    }
    let distances = options.round_trips.len().max(1) * options.member_round_trips.len().max(1);
    let flags =
        [options.strategies.len(), options.clients.len(), options.rates.len(), distances, options.repeat as usize];
    check_size(params.iter().map(|param| param.values.len()).chain(flags.map(|length| length.max(1))))?;
    Ok(params.iter().fold(vec![Document::new()], |combinations, param| {
        let with = |so_far: &Document, value| so_far.clone().into_iter().chain([(param.name.clone(), value)]).collect();
        combinations
            .iter()
            .flat_map(|so_far| param.values.iter().map(move |value| with(so_far, value.clone())))
            .collect()
    }))
}

fn round_trips(scenario: &Scenario, params: &Document, options: &RunOptions) -> Result<Vec<RoundTrips>> {
    let mut clients = options.round_trips.clone();
    if clients.is_empty() && scenario.kind() == RunKind::Load {
        clients = scenario.load_defaults(params, Seed(options.seed, 1))?.round_trips;
    }
    let each = |flag, times: &[Duration]| {
        distinct(flag, times.iter().map(|time| crate::text::span(*time)))?;
        Ok::<_, Problem>(times.iter().copied().map(Some).chain(times.is_empty().then_some(None)).collect::<Vec<_>>())
    };
    let pairs = itertools::iproduct!(each("--rtt", &clients)?, each("--member-rtt", &options.member_round_trips)?);
    Ok(pairs.map(|(client, member)| RoundTrips { client, member }).collect())
}
