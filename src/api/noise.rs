//! Finds a collection that every request only adds to, and that is behind most findings.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::recording::Recording;
use super::values::collection_of;
use crate::engine::Findings;
use crate::text::counted;

/// Names it, and says how to leave it out.
pub fn advice(recording: &Recording, findings: &Findings) -> Option<String> {
    let written: BTreeSet<&String> = recording.samples().flat_map(|sample| &sample.written).collect();
    // To leave out the documents that the requests are about would hide the very bugs that were found.
    let is_a_log = |name: &String| recording.samples().all(|it| it.written.contains(name) && !it.edited.contains(name));
    let everywhere = written.iter().filter(|name| is_a_log(name));
    let about =
        |name: &String| findings.collections().filter(|all| all.iter().any(|it| collection_of(it) == name)).count();
    let (name, count) = everywhere.map(|name| (name, about(name))).max_by_key(|(_, count)| *count)?;
    let routes = recording.samples().map(|sample| &sample.route).dedup().count();
    let all = findings.collections().count();
    (written.len() > 1 && routes > 2 && 2 * count > all).then(|| {
        let share = format!("{count} of the {}", counted(all as u64, "finding id"));
        format!("Every request that writes also writes {name}, and {share} are about that. If it is only metrics or a log, leave it out: --ignore {}", shell_words::quote(name))
    })
}
