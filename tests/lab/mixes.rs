//! Mixes, and collections that are filled from a file.

use crate::support::{Lab, column, number, script};

#[test]
fn each_type_has_its_row_its_threshold_and_the_same_requests_under_every_strategy() {
    let lab = Lab::on_cluster();
    let line = "run flash-sale --set design=hot-counter --strategy cb,queue --clients 4 --requests 25 --seed 2";
    lab.run(&format!("{line} --require browse.attempts_per_request==1 --require 'pay.p50_ms<0.001'"))
        .exits(1)
        .says("✓ browse.attempts_per_request==1")
        .says("✗ pay.p50_ms<0.001");
    let types = lab.table("types.csv");
    let attempts = lab.table("attempts.csv");
    assert_eq!(column(&types, "type"), ["browse", "buy", "pay"].repeat(2));
    assert_eq!(column(&types[..3], "requests"), column(&types[3..], "requests"));
    assert_eq!(types[..3].iter().map(|row| number(row, "requests")).sum::<f64>(), 100.0);
    assert!((45.0..75.0).contains(&number(&types[0], "requests")), "{types:?}");
    for row in &types {
        let ours = attempts.iter().filter(|it| (&it["trial"], &it["type"]) == (&row["trial"], &row["type"]));
        assert_eq!(ours.count() as f64, number(row, "attempts"));
    }
    lab.run(line).exits(0);
    lab.run("compare --format csv").exits(0).says("queue (pay),p99_ms");
    lab.run(&format!("{line} --require 'pya.p99_ms<1'")).exits(2).says("did you mean `pay`");
}

#[test]
fn a_mistake_in_a_mix_is_found_without_a_cluster() {
    let lab = Lab::offline();
    for (rest, said) in [
        ("export const mix = { a: { transaction() {} } };", "a `weight` above 0"),
        ("export const mix = { all: { weight: 1, transaction() {} } };", "the row of totals"),
        ("export const mix = { a: { weight: 1 } };", "needs a `transaction`"),
        ("export const mix = { a: { weight: 1, transacton() {} } };", "did you mean `transaction`"),
        (
            "export const mix = { a: { weight: 1, transaction() {} }, b: { weight: 1, transaction: (db) => db.c.fnd() } };",
            "`fnd`",
        ),
        ("export const mix = { a: { weight: 1, transaction() {} } }; export const request = () => 1;", "beside `mix`"),
        (
            "export const mix = { a: { weight: 1, transaction() {} } }; export const verify = (d, p, h) => h.of('b');",
            "no type `b`",
        ),
    ] {
        lab.write("s.js", format!("export const about = 'a mix'; export const load = {{}};\n{rest}"));
        lab.run("check s.js").exits(2).complains(said);
    }
}

#[test]
fn a_collection_is_filled_from_an_export_and_a_bad_line_is_named() {
    let lab = Lab::on_cluster();
    let run = |path: &str| {
        let setup = format!("export const setup = (db) => observe('count', db.c.load('{path}').insertedCount);");
        let body =
            "check('types survive', lab.db.c.countDocuments({ n: { $type: 'long' }, at: { $type: 'date' } }), 30000);";
        lab.write("in/s.js", format!("{setup}\n{}", script(body))).run("run in/s.js")
    };
    let line =
        |id| format!(r#"{{"_id":{id},"n":{{"$numberLong":"1"}},"at":{{"$date":"2026-01-01T00:00:00Z"}}}}"#) + "\r\n";
    let export = "\u{feff}\r\n".to_owned() + &(0..30_000).map(line).collect::<String>();
    lab.write("in/data/c.json", &export);
    run("data/c.json").exits(0);
    assert_eq!(lab.observed("count"), "30000");
    lab.write("in/twice.json", export.clone() + &line(7))
        .write("in/cut.json", "{}\n{\"a\":\n{}\n")
        .write("outside.json", "{}");
    run("twice.json").exits(2).says("twice.json:30002").says("11000");
    run("cut.json").exits(2).says("cut.json:2");
    run("../outside.json").exits(2).says("outside the scenario's folder").never_says("trial 1");
    std::fs::File::create(lab.path("in/huge.json")).unwrap().set_len((1 << 30) + 1).unwrap();
    run("huge.json").exits(2).says("at most 1.0 GiB");
}
