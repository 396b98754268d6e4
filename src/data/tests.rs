//! What counts as the same data.

use std::rc::Rc;

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document, doc};
use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::time::DAY;
use super::{Expected, Snapshot, differences, fingerprint};

const NOW: i64 = 1_800_000_000_000;

fn inserted(began: i64, documents: impl IntoIterator<Item = Document>) -> Snapshot {
    let mut run = Snapshot { span: began..began + 500, ..Snapshot::default() };
    for document in documents {
        run.add_result("app.c", &document);
    }
    run
}

fn learnt(clean: &[Snapshot; 2]) -> Expected {
    let mut expected = Expected::new(&clean[0]);
    expected.learn(&clean[1]).unwrap();
    expected
}

fn judged(clean: [Snapshot; 2], run: &Snapshot) -> Vec<String> {
    differences(&learnt(&clean), run).iter().map(ToString::to_string).collect()
}

fn id(run: u8, index: usize) -> ObjectId {
    ObjectId::parse_str(format!("{run:02x}{index:022x}")).unwrap()
}

/// For each `(amount, target, form)`, a document that refers to the one at `target`. They are in an order of their own.
fn linked(run: u8, nodes: &[(usize, usize, u8)]) -> Snapshot {
    let node = |(index, &(amount, target, form)): (usize, &(usize, usize, u8))| {
        let target = id(run, target);
        let reference = match form {
            0 => doc! { "order": target },
            1 => doc! { "lines": [{ "order": target.to_hex() }] },
            2 => doc! { "link": format!("/orders/{target}/pay") },
            _ => doc! { "holds": { target.to_hex(): 100, id(run, 50_000 + index).to_hex(): 100, "total": 2 } },
        };
        doc! { "_id": id(run, index), "amount": amount as i32 }.into_iter().chain(reference).collect()
    };
    let mut documents: Vec<Document> = nodes.iter().enumerate().map(node).collect();
    documents.shuffle(&mut rand_pcg::Pcg64::seed_from_u64(run.into()));
    inserted(0, documents)
}

fn nodes() -> impl Strategy<Value = Vec<(usize, usize, u8)>> {
    let within =
        |nodes: Vec<(usize, Index, u8)>| nodes.iter().map(|it| (it.0, it.1.index(nodes.len()), it.2)).collect();
    vec((0..2_usize, any::<Index>(), 0..4_u8), 1..8).prop_map(within)
}

fn encoded(millis: i64, encoding: usize) -> Bson {
    let time = jiff::Timestamp::from_millisecond(millis).unwrap();
    match encoding {
        0 => DateTime::from_millis(millis).into(),
        1 => time.to_string().into(),
        2 => time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string().into(),
        3 => format!("ends at {}", time.display_with_offset(jiff::tz::offset(2))).into(),
        4 => time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string().into(),
        5 => (millis / 1000).into(),
        6 => (millis as f64 / 1000.0).into(),
        7 => millis.into(),
        8 => millis.to_string().into(),
        _ => (millis * 1000).into(),
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn one_consistent_renaming_changes_nothing(nodes in nodes()) {
        prop_assert_eq!(judged([linked(1, &nodes), linked(2, &nodes)], &linked(3, &nodes)), [""; 0]);
    }

    /// Each has an amount of its own, or the other document could be just as good.
    #[test]
    fn a_reference_that_points_elsewhere_is_found(nodes in nodes(), which in any::<Index>(), by in any::<Index>()) {
        let nodes = nodes.into_iter().enumerate().map(|(at, (_, target, form))| (at, target, form)).collect_vec();
        let mut changed = nodes.clone();
        let target = &mut which.get_mut(&mut changed).1;
        // One past the last is no document at all.
        *target = (*target + 1 + by.index(nodes.len())) % (nodes.len() + 1);
        prop_assert!(!judged([linked(1, &nodes), linked(2, &nodes)], &linked(3, &changed)).is_empty());
    }

    #[test]
    fn any_changed_stable_value_is_found(nodes in nodes(), which in any::<Index>(), way in 0..3) {
        let mut changed = nodes.clone();
        match way {
            0 => which.get_mut(&mut changed).0 += 2,
            1 => changed.push(*which.get(&nodes)),
            _ => drop(changed.pop()),
        }
        prop_assert!(!judged([linked(1, &nodes), linked(2, &nodes)], &linked(3, &changed)).is_empty());
    }

    #[test]
    fn a_time_may_move_by_the_allowance_and_no_more(
        encoding in 0..10_usize, ahead in -DAY..400 * DAY, near in -400..400_i64, far in 2600..40 * DAY, sign in any::<bool>(),
    ) {
        let run = |began, moved: i64| inserted(began, [doc! { "_id": 1, "ends": encoded(began + ahead + moved, encoding) }]);
        let clean = || [run(NOW, 0), run(NOW + 2000, 100)];
        prop_assert_eq!(judged(clean(), &run(NOW + 77_777, near)), [""; 0]);
        prop_assert_eq!(judged(clean(), &run(NOW + 77_777, if sign { far } else { -far })).len(), 1);
    }
}

/// A search that tried every pair would take minutes over each of these.
#[test]
fn ten_thousand_documents_that_look_alike_are_matched_in_any_order() {
    let chain = (0..10_000_usize).map(|at| (0, at.saturating_sub(1), 0)).collect_vec();
    let pairs = (0..10_000).map(|at| (0, at / 2 * 2, 0)).collect_vec();
    for mut nodes in [chain, pairs] {
        let expected = learnt(&[linked(1, &nodes), linked(2, &nodes)]);
        assert!(differences(&expected, &linked(3, &nodes)).is_empty());
        nodes[5001].1 = 20_000;
        assert!(!differences(&expected, &linked(3, &nodes)).is_empty());
    }
}

#[test]
fn a_finding_names_the_document_the_field_and_both_values() {
    let wallet = |balance| doc! { "_id": "ann", "balance": balance };
    let run = |balance: i32| Snapshot::default().with("app.wallets", wallet(1000), wallet(balance));
    let said = |balance| judged([run(880), run(880)], &run(balance));
    assert_eq!(said(860), [r#"wallets "ann": balance is 860, not 880"#]);
    assert_eq!(said(1000), [r#"wallets "ann": balance is 1000, not 880"#]);
}

#[test]
fn a_reference_to_nothing_and_a_time_that_is_too_late_are_told_as_that() {
    let run = |run: u8, order: usize, days: i64| {
        let began = NOW + i64::from(run) * 5000;
        let mut data =
            inserted(began, [doc! { "_id": 1, "order": id(run, order), "ends": encoded(began + days * DAY, 1) }]);
        data.add_result("app.orders", &doc! { "_id": id(run, 0) });
        data
    };
    let said = |order, days| judged([run(1, 0, 30), run(2, 0, 30)], &run(3, order, days)).join("; ");
    assert_eq!(said(0, 60), "c 1: ends is 60.0 days after the run's start, not 30.0 days after the run's start");
    assert!(said(9, 30).ends_with("not the _id that it belongs with in orders"), "{}", said(9, 30));
}

#[test]
fn a_varying_field_must_still_be_there_with_its_type_and_is_stable_in_other_documents() {
    let run = |token: Bson, other: i32| inserted(0, [doc! { "_id": 1, "n": token }, doc! { "_id": 2, "n": other }]);
    let said = |token, other| judged([run("a".into(), 7), run("b".into(), 7)], &run(token, other)).len();
    assert_eq!([said("c".into(), 7), said(Bson::Null, 7), said("c".into(), 8)], [0, 1, 1]);
}

#[test]
fn the_stable_words_of_a_text_that_varies_still_count() {
    let run = |amount: i32, reference: &str| inserted(0, [doc! { "text": format!("charge {amount} as {reference}") }]);
    let said = |amount| judged([run(100, "a1"), run(100, "b2")], &run(amount, "c3")).len();
    assert_eq!([said(100), said(120)], [0, 1]);
}

#[test]
fn any_other_value_is_compared_by_where_it_came_from() {
    let run = |pin: &str, maker: &str, nickname: &str| {
        let user = |pin, nickname| doc! { "_id": 1, "pin": pin, "nickname": nickname };
        let makers = Rc::new([(fingerprint(&pin.into()), maker.into())].into());
        Snapshot { makers, ..Snapshot::default().with("app.users", user("old", ""), user(pin, nickname)) }
    };
    let said = |pin, maker| judged([run("a", "ann", "A"), run("b", "ann", "A")], &run(pin, maker, "A"));
    assert_eq!(said("c", "ann"), [""; 0]);
    assert_eq!(said("c", "bob"), ["users 1: pin is what bob wrote, not what ann wrote"]);
    assert_eq!(said("old", "bob"), ["users 1: pin is as it was, not what ann wrote"]);
}

#[test]
fn small_values_that_trade_places_vary_and_a_missing_field_is_erratic() {
    let dice = |a: i32, b: i32| inserted(0, [doc! { "_id": 1, "roll": a }, doc! { "_id": 2, "roll": b }]);
    assert_eq!(judged([dice(1, 2), dice(2, 1)], &dice(6, 6)), [""; 0]);
    assert_eq!(learnt(&[dice(1, 2), dice(2, 1)]).varying_numbers().len(), 1);
    let erratic = Expected::new(&inserted(0, [doc! { "_id": 1, "a": 1 }])).learn(&inserted(0, [doc! { "_id": 1 }]));
    assert_eq!(erratic.unwrap_err(), "in app.c, a was 1 and then missing");
}
