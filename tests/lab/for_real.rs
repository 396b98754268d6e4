//! What a fault does to a program, a real cluster does too.

use crate::support::Lab;
use crate::support::programs::{kind, on_python};

fn is_alike(name: &str, fault: &str, found: &str, really: &str) {
    let lab = Lab::with_processes();
    let program = on_python("tests/programs/for_real.py");
    lab.run(&kind(name, &format!("app --faults {fault}"))).exits(1).says(found);
    lab.shell(&format!("MONGODB_URI=$(\"$LAB\" up) {program} {name}")).exits(0).says(really);
}

#[test]
fn a_read_fails_when_a_member_is_killed() {
    is_alike("failed_limit", "failed-read", "balance is 500, not 900", "balance is 500");
}

#[test]
fn a_read_is_stale_when_a_secondary_lags() {
    is_alike(
        "stale_secondary",
        "stale-read",
        "left is 1000, not 900",
        "balance is 900, and the orders are [{'_id': 1, 'left': 1000}]",
    );
}

#[test]
fn a_write_is_rolled_back_when_its_primary_is_cut_off() {
    is_alike("one_member_only", "rollback", "orders lacks a document", "the orders are []");
}
