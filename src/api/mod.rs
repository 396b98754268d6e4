//! `lab api`: a recording of a test suite's requests, a pure plan made from it, and one loop over that plan.

mod aim;
mod case;
mod chains;
mod changes;
mod climb;
mod dictionary;
mod edge;
mod examine;
mod hooked;
mod job_hosts;
mod jobs;
mod limits;
mod logins;
mod meetings;
mod noise;
mod openapi;
mod order;
mod pattern;
mod plan;
mod queue;
mod races;
mod recorder;
mod recording;
mod replay;
mod route;
mod sample;
mod seconds;
mod served;
mod slots;
mod so_far;
#[cfg(test)]
mod tests;
mod trials;
mod unraced;
mod untried;
mod users;
mod values;
mod work;

use std::time::{Duration, Instant};

pub use examine::examine;
pub use jobs::MOST_JOBS;
pub use openapi::OpenApi;
pub use pattern::Pattern;

use self::recording::Recording;
use self::sample::Sample;
use crate::cluster::ClusterSpec;
use crate::data::Ties;
use crate::engine::RaceOptions;
use crate::notice::User;
use crate::oracle::{Answers, Standard};
use crate::processes::ProgramOptions;
use crate::results::AppFault;

pub struct ApiOptions {
    pub program: ProgramOptions,
    /// The suite and its arguments.
    pub command: Vec<String>,
    pub openapi: Option<OpenApi>,
    pub choice: Choice,
    /// `--jobs`
    pub jobs: Option<usize>,
    /// What the flags ask of each cluster.
    pub cluster: ClusterSpec,
}

/// What both ways of running the tests are given.
#[derive(Clone, Copy)]
struct Brief<'a> {
    options: &'a ApiOptions,
    /// Of `--budget`.
    deadline: Option<Instant>,
    user: &'a User,
}

/// The flags that say what is tried.
#[derive(Default)]
pub struct Choice {
    pub routes: Vec<Pattern>,
    pub skipped: Vec<Pattern>,
    pub idempotent: Vec<Pattern>,
    pub faults: Vec<AppFault>,
    pub search: RaceOptions,
    pub verify_only: bool,
    /// `--verify` or `--fail-on` may find fault with what one request after the other leaves.
    pub judges_serial_orders: bool,
    pub budget: Option<Duration>,
    pub part: Option<Part>,
}

/// The `number`th of `count` parts, from 1.
#[derive(Clone, Copy)]
pub struct Part {
    pub number: usize,
    pub count: usize,
}

impl Choice {
    fn has(&self, route: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(route));
        (self.routes.is_empty() || any(&self.routes)) && !any(&self.skipped)
    }

    fn may_be_sent_again(&self, sample: &Sample) -> bool {
        let has_key = sample.request.headers.keys().any(|name| name.as_str().ends_with("idempotency-key"));
        has_key || self.idempotent.iter().any(|pattern| pattern.matches(&sample.route))
    }

    fn standard(&self, sample: &Sample) -> Standard {
        if self.verify_only {
            Standard::Verify
        } else if sample.is_a_refusal() {
            Standard::Refusal
        } else if self.may_be_sent_again(sample) {
            Standard::RepeatedCall
        } else {
            Standard::SingleCall
        }
    }

    /// What it takes to tell from its commands that a pair is needless, unless they cannot tell.
    fn ties<'a>(&self, recording: &'a Recording) -> Option<&'a Ties> {
        (!self.judges_serial_orders && !recording.has_other_stores).then_some(&recording.ties)
    }

    fn answers(&self) -> Answers {
        if self.verify_only { Answers::Unjudged } else { Answers::AsToldToCallers }
    }
}
