//! Services that nobody would change hold, and all their routes are tried.

use crate::support::Lab;
use crate::support::programs::{EVERY_CONTACT, api_case};

/// A test for each case of a file, with what its output must say.
macro_rules! cases {
    ($file:literal: $($name:ident: $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let lab = Lab::for_programs();
            let done = lab.run(&api_case($file, stringify!($name), EVERY_CONTACT)).exits(0).says($text);
            assert!(lab.table("routes.csv").iter().all(|route| route["faults"] != "0"), "{done}");
            let mut pairs = lab.table("coverage.csv").into_iter().filter(|row| row["kind"] == "pair");
            let is_apart = |reason: &str| reason.starts_with("neither request writes");
            assert!(pairs.any(|row| row["state"] == "tried" || is_apart(&row["reason"])), "{done}");
        }
    )*};
}

cases! { "correct":
    graphql_errors: "POST /graphql addNote";
    redirects: "tried 1 of 1 route";
    tosses_a_coin: "tried 4 of 4 routes";
    sliding_session: "tried 1 of 1 route";
    counts_requests: "a call that fails still counts in rates";
    uploads: "can leave chunks in fs.chunks";
    fresh_total: "tried 1 of 1 route";
    has_an_indexer: "orders of what is sent in the background";
    token_of_the_second: "tried 1 of 1 route";
}

cases! { "gaps":
    other_chances: "tried 2 of 2 routes";
    other_failures: "POST /rpc tags";
}
