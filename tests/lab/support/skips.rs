//! Skips a test that needs root, Docker or a browser, and counts those at the end.

use std::sync::{Mutex, Once};

use itertools::Itertools;

use super::{aside, image};

/// What each skipped test has lacked.
static LACKED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// The value of an `Option`, or the end of a test that cannot run here. Under `CI=true` that is a failure,
/// unless it lacks Docker and `LAB_TEST_WITHOUT_DOCKER` says that the machine can run none.
#[macro_export]
macro_rules! need {
    ($value:expr, $what:expr) => {
        match $value {
            Some(value) => value,
            None => return $crate::support::skips::skip($what),
        }
    };
}

pub fn skip(what: &'static str) {
    static COUNTING: Once = Once::new();
    let is_excused = what == image::DOCKER && std::env::var_os("LAB_TEST_WITHOUT_DOCKER").is_some();
    assert!(is_excused || std::env::var("CI").as_deref() != Ok("true"), "this test needs {what}");
    aside(&format!("skipped {}: it needs {what}", std::thread::current().name().unwrap_or("a test")));
    LACKED.lock().unwrap().push(what);
    // SAFETY: `count` reads a static and writes to standard error, which both outlive `main`. The test harness has no
    // other way to run something after its last test.
    COUNTING.call_once(|| _ = unsafe { nix::libc::atexit(count) });
}

extern "C" fn count() {
    let lacked = LACKED.lock().unwrap();
    let counts = lacked.iter().sorted().dedup_with_count().map(|(count, what)| format!("{count} for want of {what}"));
    aside(&format!("skipped, though counted as passed above: {}", counts.format("; ")));
}
