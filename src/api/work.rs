//! Which routes and pairs a run tries. It is all pure.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::routes::{Routes, Sample};
use super::{ApiOptions, Pattern};
use crate::engine::could_give;
use crate::problem::{Problem, Result};
use crate::proxy::http::Message;
use crate::results::{AND, WHOLE_SERVICE};

/// The `number`th of `count` parts, from 1.
#[derive(Clone, Copy)]
pub struct Part {
    pub number: usize,
    pub count: usize,
}

/// Two requests that meet. The second is aimed at the first, and both start from the first's data.
#[derive(Clone)]
pub struct Meeting {
    pub first: Rc<Sample>,
    pub second: Rc<Sample>,
    /// Sent as it is in the second's place: a request that the suite saw refused after the first, with this status.
    pub refused: Option<(Message, u16)>,
}

pub struct Work {
    /// The routes that get faults.
    pub routes: BTreeSet<String>,
    pub meetings: Vec<Meeting>,
    /// Of all that the parts share among them.
    pub digest: String,
    /// `--only` names the finding that only `rollback` shows.
    pub is_only_rollback: bool,
}

impl Meeting {
    /// "DELETE /carts/{id} + PUT /carts/{id}"
    pub fn routes(&self) -> String {
        [&self.first.route, &self.second.route].into_iter().sorted().join(AND)
    }

    pub fn is_with_itself(&self) -> bool {
        Rc::ptr_eq(&self.first, &self.second) && self.refused.is_none()
    }
}

pub fn is_same(a: &Message, b: &Message) -> bool {
    (&a.method, &a.target, &a.headers, a.body.bytes()) == (&b.method, &b.target, &b.headers, b.body.bytes())
}

pub fn is_chosen(route: &str, options: &ApiOptions) -> bool {
    let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(route));
    (options.routes.is_empty() || any(&options.routes)) && !any(&options.skipped)
}

/// `collections` are all that there are.
pub fn plan(recorded: &Routes, options: &ApiOptions, collections: &BTreeSet<String>) -> Result<Work> {
    let names = recorded.all.keys().map(String::as_str).collect_vec();
    for (flag, patterns) in
        [("--route", &options.routes), ("--skip-route", &options.skipped), ("--idempotent", &options.idempotent)]
    {
        if let Some(pattern) = patterns.iter().find(|pattern| !names.iter().any(|name| pattern.matches(name))) {
            let help = crate::text::suggest(&pattern.text, &names[..names.len().min(40)], "The suite's routes");
            return Err(Problem::mistake(format!("{flag} '{}' matches no route", pattern.text)).help(help));
        }
    }
    let chosen = recorded.all.iter().filter(|(name, route)| route.writes && is_chosen(name, options)).collect_vec();
    if chosen.is_empty() {
        let what = if recorded.all.values().any(|route| route.writes) {
            "no route that was chosen"
        } else {
            "no request of the suite"
        };
        return Err(Problem::inconclusive(format!("{what} writes to MongoDB"))
            .help(format!("its routes are {}", names.iter().take(20).join(", "))));
    }
    let cases = chosen.iter().flat_map(|(_, route)| &route.cases).map(|(_, samples)| samples).collect_vec();
    let meeting = |first: &Rc<Sample>, second: &Rc<Sample>| Meeting {
        first: first.clone(),
        second: second.clone(),
        refused: None,
    };
    // Two requests of one case may set different values, which one request sent twice cannot.
    let own = cases.iter().flat_map(|samples| samples.iter().combinations_with_replacement(2));
    let limits = || chosen.iter().flat_map(|(_, route)| &route.limits.reached);
    let own = own
        .chain(limits().map(|limit| vec![&limit.last; 2]))
        .unique_by(|it| (it[0].position, it[1].position))
        .map(|it| meeting(it[0], it[1]));
    // One caller may be able to take only one seat, so it takes two for the last.
    let rivals = limits().filter(|limit| !is_same(&limit.refused, &limit.last.request)).map(|limit| Meeting {
        refused: Some((limit.refused.clone(), limit.status)),
        ..meeting(&limit.last, &limit.last)
    });
    let others = cases
        .iter()
        .map(|samples| &samples[0])
        .permutations(2)
        .filter(|it| it[0].meets(it[1]))
        .map(|it| meeting(it[0], it[1]));
    let mut meetings = own.chain(rivals).chain(others).collect_vec();
    let mut routes: BTreeSet<String> = chosen.iter().map(|(name, _)| (*name).clone()).collect();

    let units = routes.iter().cloned().chain(meetings.iter().map(Meeting::routes).sorted().dedup()).collect_vec();
    let digest = crate::text::hex(&Sha256::digest(units.join("\n"))[..6]);
    let only = options.program.policy.only.as_deref();
    let is_only_rollback = only.is_some_and(|id| could_give(id, WHOLE_SERVICE, &BTreeSet::new(), &BTreeSet::new()));
    let gives = |unit: &String| {
        let written = unit
            .split(AND)
            .flat_map(|name| recorded.all[name].samples())
            .flat_map(|sample| sample.written.clone())
            .collect();
        only.is_none_or(|id| could_give(id, unit, &written, collections) || is_only_rollback && routes.contains(unit))
    };
    let wanted = units.iter().filter(|unit| gives(unit)).collect_vec();
    if let (Some(id), true) = (only, wanted.is_empty()) {
        return Err(Problem::mistake(format!("{id} is no finding of this suite's routes"))
            .help("the ids are in a run's findings.csv"));
    }
    let Part { number, count } = options.part.unwrap_or(Part { number: 1, count: 1 });
    let own: BTreeSet<&String> = wanted.into_iter().skip(number - 1).step_by(count).collect();
    meetings.retain(|meeting| own.contains(&meeting.routes()));
    routes.retain(|route| own.contains(route));
    Ok(Work { routes, meetings, digest, is_only_rollback })
}
