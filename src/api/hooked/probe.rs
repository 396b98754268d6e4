//! A **probe** is the first sending of a paused request, as a recording of that one request. This is what it shows. It is
//! all pure.

use std::rc::Rc;

use itertools::Itertools;

use crate::api::pattern::fits;
use crate::api::recording::Recording;
use crate::api::sample::Sample;
use crate::text::listed;

/// Gives the request, or how it differs from the `first` run's.
pub fn repeated(first: &Sample, probe: &Recording) -> Result<Rc<Sample>, String> {
    let Some((name, route)) = probe.routes.first_key_value() else { return Err("got no answer in time".to_owned()) };
    let sample = if first.is_a_refusal() { route.refusals.values().next() } else { route.samples().next() };
    let lacking = first.changed.iter().filter(|name| sample.is_none_or(|it| !it.changed.contains(*name))).collect_vec();
    match (route.statuses.first().copied().flatten(), sample) {
        (None, _) => Err("got no answer".to_owned()),
        (Some(status), _) if status != first.status => Err(format!("got {status}, and not {}", first.status)),
        _ if *name != first.route && !(first.is_a_refusal() && fits(&first.route, name)) => {
            Err(format!("went to {name}"))
        }
        _ if !lacking.is_empty() => Err(format!("did not write {}", listed(&lacking))),
        (_, Some(sample)) => {
            Ok(Sample { route: first.route.clone(), position: first.position, ..Sample::clone(sample) }.into())
        }
        _ => Err(if first.is_a_refusal() { "was not refused for what it read" } else { "did not write" }.to_owned()),
    }
}

/// Those of the `probe` that the `first` run did not have, or that were one of several with the same collection there.
pub fn passing_databases(first: &Recording, probe: &Recording) -> Vec<String> {
    let passing = probe.databases.iter().flat_map(|(collection, databases)| {
        let known = first.databases.get(collection);
        databases.iter().filter(move |name| known.is_some_and(|known| known.len() > 1 || !known.contains(*name)))
    });
    passing.cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::tests::{Row, recording};

    #[test]
    fn a_probe_must_have_the_status_the_route_and_the_writes_of_the_first_run() {
        let first = recording(&[("POST /pay", 200, Some("first.wallets"))]);
        let difference = |probe: &[Row]| repeated(first.samples().next().unwrap(), &recording(probe)).err();
        assert_eq!(difference(&[("POST /pay", 200, Some("second.wallets"))]), None);
        assert_eq!(difference(&[("POST /pay", 201, Some("first.wallets"))]).unwrap(), "got 201, and not 200");
        assert_eq!(difference(&[("POST /other", 200, Some("first.wallets"))]).unwrap(), "went to POST /other");
        assert_eq!(difference(&[("POST /pay", 200, Some("first.logs"))]).unwrap(), "did not write wallets");
        assert_eq!(difference(&[]).unwrap(), "got no answer in time");
    }

    #[test]
    fn a_database_passes_if_it_is_new_in_this_run_or_one_of_several_alike() {
        let of = |names: &[&str]| recording(&names.iter().map(|name| ("POST /a", 200, Some(*name))).collect_vec());
        let first = of(&["shop.carts", "test1.notes", "test2.notes"]);
        assert_eq!(passing_databases(&first, &of(&["shop.carts"])), [""; 0]);
        assert_eq!(passing_databases(&first, &of(&["x9f3.carts", "test1.notes"])), ["x9f3", "test1"]);
    }
}
