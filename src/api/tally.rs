//! What has been tried on each route, and what has been found. It is saved as it comes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexSet;
use itertools::Itertools;

use super::routes::{Routes, Sample};
use crate::engine::{Findings, Policy};
use crate::notice::User;
use crate::oracle::Judgement;
use crate::results::{AND, APP_DATABASE, NotTried, RouteRow, RunWriter, short_name};
use crate::text::counted;

pub struct Tally<'a> {
    user: &'a User,
    pub findings: Findings,
    pub routes: BTreeMap<String, Tried>,
    /// The last that a trial has got.
    pub number: u32,
    pub not_tried: IndexSet<String>,
    /// The routes of each pair that could not be aimed.
    unaimed: Vec<String>,
    /// By id, the collections of each finding that has come up.
    seen: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Default)]
pub struct Tried {
    pub faults: u64,
    pub pairs: u64,
    pub schedules: u64,
    pub findings: HashSet<String>,
    pub not_tried: BTreeSet<String>,
}

impl<'a> Tally<'a> {
    pub fn new(policy: Policy, user: &'a User) -> Self {
        Self {
            user,
            findings: Findings::new(policy),
            routes: Default::default(),
            number: Default::default(),
            not_tried: Default::default(),
            unaimed: Default::default(),
            seen: Default::default(),
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.number += 1;
        self.number
    }

    /// `routes` are one, or a pair.
    pub fn count(&mut self, routes: &str, add: impl Fn(&mut Tried)) {
        for route in routes.split(AND).dedup() {
            add(self.routes.entry(route.to_owned()).or_default());
        }
    }

    pub fn leave_out(&mut self, routes: &str, why: &str) {
        self.count(routes, |tried| _ = tried.not_tried.insert(why.to_owned()));
    }

    pub fn note_unaimed(&mut self, routes: &str) {
        self.unaimed.push(routes.to_owned());
    }

    /// Tells the user of a finding that is new.
    pub fn announce(&mut self, id: Option<String>, routes: &str, judgement: &Judgement) {
        let Some(id) = id.filter(|id| !self.seen.contains_key(id)) else { return };
        if !self.findings.policy.accepts(&id) {
            self.user.say(format!("found {id}: {routes}"));
        }
        self.seen.insert(id, judgement.collections().into_iter().map(String::from).collect());
    }

    /// A collection that every request writes beside its own, and that is behind most findings.
    pub fn noise(&self, recorded: &Routes) -> Option<String> {
        let samples: Vec<&Sample> =
            recorded.all.values().flat_map(|route| route.samples()).map(|sample| &**sample).collect();
        let others: BTreeSet<&String> = samples.iter().flat_map(|sample| &sample.written).collect();
        let everywhere = others.iter().filter(|name| samples.iter().all(|sample| sample.written.contains(**name)));
        let found = || self.seen.iter().filter(|(id, _)| self.findings.has(id)).map(|(_, collections)| collections);
        let (name, count) = everywhere
            .map(|name| (name, found().filter(|it| it.contains(*name)).count()))
            .max_by_key(|(_, count)| *count)?;
        let is_noise = others.len() > 1
            && samples.iter().map(|sample| &sample.route).unique().count() > 2
            && 2 * count > found().count();
        let name = if name.starts_with(APP_DATABASE) { short_name(name) } else { name };
        is_noise.then(|| {
            let share = format!("{count} of the {}", counted(found().count() as u64, "finding id"));
            format!("Every request that writes also writes {name}, and {share} are about that. If it is only metrics or a log, leave it out: --ignore {}", shell_words::quote(name))
        })
    }

    pub fn save(&self, recorded: &Routes, writer: &RunWriter) {
        self.findings.save(writer);
        let none = Tried::default();
        let mut left_out = BTreeMap::<&str, Vec<&str>>::new();
        for (name, route) in &recorded.all {
            let tried = self.routes.get(name).unwrap_or(&none);
            let reasons = route.not_tried.union(&tried.not_tried).collect_vec();
            for why in reasons.iter() {
                left_out.entry(why).or_default().push(name);
            }
            let unaimed = self.unaimed.iter().filter(|routes| routes.split(AND).contains(name.as_str())).count() as u64;
            writer.add(&RouteRow {
                route: name.clone(),
                requests: route.requests,
                faults: tried.faults,
                pairs: tried.pairs,
                schedules: tried.schedules,
                findings: tried.findings.len() as u64,
                not_tried: reasons
                    .into_iter()
                    .cloned()
                    .chain((unaimed > 0).then(|| format!("{} not aimed", counted(unaimed, "pair"))))
                    .join("; "),
            });
        }
        let unaimed = self.unaimed.first().map(|first| {
            let count = counted(self.unaimed.len() as u64, "pair");
            format!("{count} that could not be aimed so that each request succeeds alone on the same data, such as {first} (lab race)")
        });
        let line = |(why, routes): (&str, Vec<&str>)| match routes.len() {
            ..=3 => format!("{}: {why}", routes.join(", ")),
            count => format!("{count} routes: {why}"),
        };
        for text in left_out.into_iter().map(line).chain(unaimed).chain(self.not_tried.iter().cloned()) {
            writer.add(&NotTried { text });
        }
    }
}
