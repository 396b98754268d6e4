//! Holds what a run changed against what was expected.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::expected::{Pattern, Variation};
use super::flat::{self, Flat, ID, Leaf};
use super::snapshot::Change;
use super::{Expected, Snapshot};
use crate::results::{Difference, MISSING, PRESENT};

/// Beyond this many, documents that match nothing are named without a search for their nearest.
const MOST_PAIRED: usize = 200;

/// Empty exactly if the run ends with the same data. `trial` is left at 0.
pub fn differences(expected: &Expected, run: &Snapshot) -> Vec<Difference> {
    let names = expected.collections.keys().chain(run.collections.keys()).sorted().dedup();
    let collection = |name: &String| {
        let comparer = Comparer { collection: name, began: run.span.start, tolerance: expected.tolerance(run) };
        comparer.compare(expected.collections.get(name).map_or(&[], Vec::as_slice), run.of(name))
    };
    names.flat_map(collection).collect()
}

struct Comparer<'a> {
    collection: &'a str,
    began: i64,
    tolerance: i64,
}

type Varying = BTreeMap<String, Variation>;

/// Whether it is a deletion, and each path with its value or only its type.
type Signature<'a> = (bool, Vec<(&'a String, Result<&'a String, u8>)>);

/// The same for two documents that differ at most in the values at `varying`.
fn signature<'a>(change: &'a Change, varying: &[&String]) -> Signature<'a> {
    let leaf = |(path, leaf): (&'a String, &'a Leaf)| {
        (path, if varying.contains(&path) { Err(leaf.kind as u8) } else { Ok(&leaf.key) })
    };
    (change.is_deletion(), change.document().iter().map(leaf).collect())
}

impl Comparer<'_> {
    fn compare(&self, patterns: &[Pattern], changes: &[Change]) -> Vec<Difference> {
        let mut found = Vec::new();
        let (named, mut generated): (Vec<&Pattern>, Vec<&Pattern>) = patterns.iter().partition(|it| it.id().is_some());
        let mut by_id: HashMap<&str, &Pattern> = named.iter().filter_map(|it| Some((it.id()?, *it))).collect();
        let mut others = Vec::new();
        for change in changes {
            match change.id().and_then(|id| by_id.remove(id)) {
                Some(pattern) => found.extend(self.against(pattern, change.after.as_ref())),
                None => others.push(change),
            }
        }
        self.take_matches(&mut generated, &mut others);
        for (index, change) in others.into_iter().enumerate() {
            let is_alike = |pattern: &&Pattern| pattern.change.before.is_some() == change.before.is_some();
            let candidates = generated.iter().take(if index < MOST_PAIRED { MOST_PAIRED } else { 0 });
            let distances = candidates
                .enumerate()
                .filter(|(_, it)| is_alike(it))
                .map(|(at, it)| (at, self.against(it, change.after.as_ref())));
            match distances.min_by_key(|(_, differences)| differences.len()) {
                Some((at, differences)) => {
                    generated.remove(at);
                    found.extend(differences);
                }
                None => found.extend(self.between(change.before.as_ref(), &Varying::new(), change.after.as_ref())),
            }
        }
        let unchanged =
            named.into_iter().filter(|it| it.id().is_some_and(|id| by_id.contains_key(id))).chain(generated);
        for pattern in unchanged {
            found.extend(self.left_as_it_was(pattern));
        }
        found
    }

    /// Removes the changes that fit a pattern, and those patterns. The strictest patterns choose first.
    fn take_matches(&self, patterns: &mut Vec<&Pattern>, changes: &mut Vec<&Change>) {
        let groups = std::mem::take(patterns).into_iter().into_group_map_by(|it| it.varying.keys().collect_vec());
        for (varying, group) in groups.into_iter().sorted_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0))) {
            let mut waiting =
                group.iter().copied().enumerate().rev().into_group_map_by(|(_, it)| signature(&it.change, &varying));
            changes.retain(|change| {
                let Some(alike) = waiting.get_mut(&signature(change, &varying)) else { return true };
                let fits = |(_, pattern): &(_, &Pattern)| self.against(pattern, change.after.as_ref()).is_empty();
                alike.iter().rposition(fits).map(|at| alike.remove(at)).is_none()
            });
            patterns.extend(waiting.into_values().flatten().sorted_by_key(|(at, _)| *at).map(|(_, pattern)| pattern));
        }
    }

    /// The run did not change a document that the pattern's run did.
    fn left_as_it_was(&self, pattern: &Pattern) -> Vec<Difference> {
        let Change { before, after } = &pattern.change;
        let differences = self.against(pattern, before.as_ref());
        let changed =
            after.iter().flatten().find(|(path, leaf)| before.as_ref().and_then(|it| it.get(*path)) != Some(leaf));
        match changed {
            Some((path, _)) if differences.is_empty() => {
                vec![self.difference(
                    pattern.change.document(),
                    &pattern.varying,
                    path,
                    "as it was".into(),
                    "a new value".into(),
                )]
            }
            _ => differences,
        }
    }

    fn against(&self, pattern: &Pattern, actual: Option<&Flat>) -> Vec<Difference> {
        self.between(pattern.change.after.as_ref(), &pattern.varying, actual)
    }

    fn between(&self, expected: Option<&Flat>, varying: &Varying, actual: Option<&Flat>) -> Vec<Difference> {
        let (expected, actual) = match (expected, actual) {
            (Some(expected), Some(actual)) => (expected, actual),
            (None, None) => return Vec::new(),
            (None, Some(extra)) => return vec![self.difference(extra, varying, "", PRESENT.into(), MISSING.into())],
            (Some(lacking), None) => {
                return vec![self.difference(lacking, varying, "", MISSING.into(), PRESENT.into())];
            }
        };
        let field = |path: &String| {
            let (wanted, found) = (expected.get(path), actual.get(path));
            let shown = |leaf: Option<&Leaf>| leaf.map_or(MISSING.to_owned(), Leaf::shown);
            let (found, wanted) = match (varying.get(path), wanted, found) {
                (Some(Variation::Clock(distance)), _, Some(leaf)) if let Some(millis) = leaf.millis() => {
                    let found = Some(millis - self.began).filter(|found| (found - distance).abs() > self.tolerance)?;
                    (after_the_start(found), after_the_start(*distance))
                }
                (Some(_), Some(wanted), Some(found)) if wanted.kind == found.kind => return None,
                (Some(_), ..) => (shown(found), format!("a value like {}", shown(wanted))),
                (None, ..) if wanted == found => return None,
                (None, ..) => (shown(found), shown(wanted)),
            };
            Some(self.difference(actual, varying, path, found, wanted))
        };
        expected.keys().merge(actual.keys()).dedup().filter_map(field).collect()
    }

    /// A document is named by its `_id` if that says anything, and otherwise by its stable values.
    fn difference(
        &self,
        document: &Flat,
        varying: &Varying,
        field: &str,
        actual: String,
        expected: String,
    ) -> Difference {
        let is_stable =
            |(path, leaf): &(&String, &Leaf)| !varying.contains_key(*path) && leaf.value.as_object_id().is_none();
        let document = match document.get_key_value(ID).filter(is_stable) {
            Some((_, id)) if !field.is_empty() => id.shown(),
            _ => flat::shown(document.iter().filter(is_stable).filter(|(path, _)| *path != field)),
        };
        Difference {
            trial: 0,
            collection: self.collection.to_owned(),
            document,
            field: field.to_owned(),
            actual,
            expected,
        }
    }
}

fn after_the_start(millis: i64) -> String {
    let seconds = millis.unsigned_abs().div_ceil(500) / 2;
    let distance = match seconds {
        ..172_800 => crate::text::span(std::time::Duration::from_secs(seconds)),
        _ => format!("{:.1} days", seconds as f64 / 86_400.0),
    };
    format!("{distance} {} the run's start", if millis < 0 { "before" } else { "after" })
}

#[cfg(test)]
mod tests {
    use bson::{Bson, DateTime, Document, doc};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::data::Ignored;

    const DAY: i64 = 86_400_000;

    fn inserted(began: i64, documents: impl IntoIterator<Item = Document>) -> Snapshot {
        let mut run = Snapshot { span: began..began + 500, ..Snapshot::default() };
        documents.into_iter().for_each(|document| run.add_result("app.c", &document));
        run
    }

    fn judged(clean: [Snapshot; 2], run: &Snapshot) -> Vec<String> {
        let mut expected = Expected::new(&clean[0]);
        expected.learn(&clean[1]).unwrap();
        differences(&expected, run).iter().map(Difference::to_string).collect()
    }

    /// Orders whose ids and tokens depend on `run`, with each of `values` as an amount and a tag.
    fn orders(run: u8, values: &[(u8, u8)]) -> Vec<Document> {
        let order = |(index, (amount, tag)): (usize, &(u8, u8))| {
            let id = bson::oid::ObjectId::from_bytes([run, index as u8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
            doc! { "_id": id, "amount": i32::from(*amount), "lines": [{ "tag": i32::from(*tag), "order": id }] }
        };
        values.iter().enumerate().map(order).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn renaming_generated_ids_changes_nothing(values in vec((0..3u8, 0..3u8), 1..8), turns in (0..8usize, 0..8usize)) {
            let turned = |run, turn: usize| {
                let mut documents = orders(run, &values);
                documents.rotate_left(turn % values.len());
                inserted(0, documents)
            };
            prop_assert_eq!(judged([turned(1, 0), turned(2, turns.0)], &turned(3, turns.1)), [""; 0]);
        }

        #[test]
        fn any_changed_stable_value_is_found(
            values in vec((0..3u8, 0..3u8), 1..8), which in any::<prop::sample::Index>(), by in 1..3u8, way in 0..4,
        ) {
            let mut changed = values.clone();
            let at = which.index(values.len());
            match way {
                0 => changed[at].0 += by,
                1 => changed[at].1 += by,
                2 => changed.push(values[at]),
                _ => drop(changed.remove(at)),
            }
            let clean = [1, 2].map(|run| inserted(0, orders(run, &values)));
            prop_assert!(!judged(clean, &inserted(0, orders(3, &changed))).is_empty());
        }
    }

    #[test]
    fn a_finding_names_the_document_the_field_and_both_values() {
        let run = |balance: Option<i32>| {
            let (mut run, wallet) = (Snapshot::default(), |balance| doc! { "_id": "ann", "balance": balance });
            run.add("app.wallets", Some(&wallet(1000)), Some(&wallet(balance.unwrap_or(1000))), &Ignored::default());
            run
        };
        let said = |balance| judged([run(Some(880)), run(Some(880))], &run(balance));
        assert_eq!(said(Some(860)), [r#"wallets "ann": balance is 860, not 880"#]);
        assert_eq!(said(None), [r#"wallets "ann": balance is 1000, not 880"#]);
    }

    #[test]
    fn a_date_that_moves_with_the_clock_is_a_distance_from_the_start() {
        let run = |began: i64, days: i64| {
            inserted(began, [doc! { "_id": 1, "until": DateTime::from_millis(began + days * DAY + 99) }])
        };
        let clean = || [run(0, 30), run(5000, 30)];
        assert_eq!(judged(clean(), &run(DAY, 30)), [""; 0]);
        assert_eq!(
            judged(clean(), &run(9000, 60)),
            ["c 1: until is 60.0 days after the run's start, not 30.0 days after the run's start"]
        );
    }

    #[test]
    fn a_varying_field_must_still_be_there_with_its_type_and_is_stable_in_other_documents() {
        let run = |token: Bson, other: i32| {
            inserted(0, [doc! { "_id": 1, "token": token }, doc! { "_id": 2, "token": other }])
        };
        let said = |token, other| judged([run("a".into(), 7), run("b".into(), 7)], &run(token, other)).len();
        assert_eq!([said("c".into(), 7), said(Bson::Null, 7), said("c".into(), 8)], [0, 1, 1]);
    }

    #[test]
    fn a_lost_write_of_a_varying_value_is_found() {
        let run = |token: &str| {
            let (mut run, user) = (Snapshot::default(), |token| doc! { "_id": 1, "token": token });
            run.add("app.users", Some(&user("old")), Some(&user(token)), &Ignored::default());
            run
        };
        assert_eq!(judged([run("a"), run("b")], &run("old")), ["users 1: token is as it was, not a new value"]);
    }
}
