//! Code in the forms of mongosh and the Node driver runs inside a hook.

use crate::support::{Lab, column, hot_wallets_with, repository};

const SEED: &str = "export const about = 'a snippet';
    export function setup(db) {
        db.accounts.insertMany([{ _id: 'a', balance: 100 }, { _id: 'b', balance: 0 }]);
        db.items.insertMany(Array.from({ length: 250 }, (_, _id) => ({ _id, kind: _id % 2 ? 'odd' : 'even' })));
    }";

#[test]
fn each_snippet_runs_with_no_other_change_and_gets_mongoshs_results() {
    let lab = Lab::on_cluster();
    let all = std::fs::read_to_string(repository("tests/cases/snippets.txt")).unwrap();
    let snippets: Vec<&str> = all.split("\n\n// ").collect();
    assert!(snippets.len() >= 20);
    for (index, snippet) in snippets.iter().enumerate() {
        let snippet = snippet.trim_start_matches("// ");
        lab.write(
            &format!("s{index}.js"),
            format!("{SEED}\nexport async function script({{ db }}) {{\n// {snippet}\n}}"),
        );
    }
    let files: Vec<String> = (0..snippets.len()).map(|index| format!("s{index}.js")).collect();
    lab.run(&format!("run {}", files.join(" "))).exits(0);
}

#[test]
fn the_node_style_example_holds() {
    let lab = Lab::on_cluster().with_cases();
    lab.run("run node-style.js").exits(0).says(r#"["100.00", "0.50"]"#).says("✓ the money has moved");
}

#[test]
fn a_callback_that_is_async_is_waited_for_with_or_without_await() {
    let lab = Lab::on_cluster();
    lab.script("check('a', true); until('never', async () => false, 100);", "").exits(4).says("in vain until: never");
    let body = "expectError('none', { code: 1 }, async () => { await lab.db.c.findOne(); });";
    lab.script(body, "").exits(1).says("actual:   no error");
    lab.script("[1].forEach(async () => { await 0; check('late', false); });", "").exits(1).says("✗ late");
    lab.script("assert.strictEqual(lab.db.c.countDocuments(), 1);", "")
        .exits(1)
        .says("expected 0 to be 1")
        .says("s.js:3");
}

#[test]
fn an_async_transaction_is_retried_and_rejected_like_any_other() {
    let lab = Lab::on_cluster();
    let exports = "export async function transaction(db, { from, to, amount }) {
        const wallets = db.collection('wallets');
        try { await wallets.updateOne({ _id: from }, { $inc: { balance: -amount } }); } finally { await 0; }
        if (amount > 800) reject('too much');
        await Promise.all([wallets.updateOne({ _id: to }, { $inc: { balance: amount } })]);
    }";
    hot_wallets_with(&lab, exports);
    lab.run("run s.js --strategy loop,cb --requests 20 --seed 1")
        .exits(0)
        .says("✓ the transfers explain every balance");
    let summary = lab.table("summary.csv");
    assert_eq!(column(&summary, "failed"), ["0", "0"]);
    assert!(summary[0]["rejected"] != "0" && summary[0]["rejected"] == summary[1]["rejected"]);
}

#[test]
fn a_result_larger_than_a_scenarios_memory_can_be_streamed() {
    let body = "lab.db.c.insertOne({});
        const copies = [{ $project: { n: { $range: [0, 1200] } } }, { $unwind: '$n' }];
        let bytes = 0;
        for (const { pad } of lab.db.c.aggregate([...copies, { $addFields: { pad: 'x'.repeat(5e5) } }])) bytes += pad.length;
        check('all of it', bytes, 6e8);";
    Lab::on_cluster().script(body, "").exits(0);
}
