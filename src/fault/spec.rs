//! The table of the faults that a script can ask for.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{Faults, fail_command, fail_point, kill, links, lose_replies, pause, set_parameter, step_down};
use crate::mongo::Args;
use crate::problem::{Place, Problem, Result};

type Parse = fn(&mut Args) -> Result<FaultSpec>;

/// Each is a method of `lab`.
pub const FAULTS: &[(&str, Parse)] = &[
    ("pause", pause::parse),
    ("kill", kill::parse),
    ("stepDown", step_down::parse),
    ("setParameter", set_parameter::parse),
    ("failCommand", fail_command::parse),
    ("loseReplies", lose_replies::parse),
    ("partition", links::parse_partition),
    ("delay", links::parse_delay),
    ("failPoint", fail_point::parse),
];

type Inject = dyn FnOnce(Rc<Faults>, Option<Place>) -> LocalBoxFuture<'static, Result<usize>>;

/// A fault that has been asked for, with its arguments checked.
pub struct FaultSpec {
    pub requires: Option<Requires>,
    inject: Box<Inject>,
}

/// What a scenario must have asked for, to make a fault.
#[derive(Clone, Copy)]
pub enum Requires {
    Proxy,
    Links,
}

impl Requires {
    pub fn missing(self) -> Problem {
        let (message, export) = match self {
            Self::Proxy => ("loseReplies needs the wire proxy", "proxy = true"),
            Self::Links => ("partition and delay need links between the members", "cluster = { links: true }"),
        };
        Problem::mistake(message).help(format!("add `export const {export};` to the scenario"))
    }
}

impl FaultSpec {
    pub(super) fn requiring(self, what: Requires) -> Self {
        Self { requires: Some(what), ..self }
    }
    pub(super) fn new(inject: impl AsyncFnOnce(Rc<Faults>, Option<Place>) -> Result<usize> + 'static) -> Self {
        Self { requires: None, inject: Box::new(|faults, place| Box::pin(inject(faults, place))) }
    }

    /// Returns the number by which to undo it.
    pub async fn inject(self, faults: &Rc<Faults>, place: Option<Place>) -> Result<usize> {
        super::fail_command::retire_if_spent(faults).await?;
        (self.inject)(faults.clone(), place).await
    }
}

/// How often a fault that matches commands fires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Times(u64),
    Probability(f64),
}

impl When {
    pub(super) fn parse(args: &mut Args) -> Result<Self> {
        let mut fields = args.fields("when", &["times", "probability"])?;
        match (fields.take::<u64>("times")?, fields.take::<f64>("probability")?) {
            (Some(times), None) => Ok(Self::Times(times)),
            (None, Some(probability)) if (0.0..=1.0).contains(&probability) => Ok(Self::Probability(probability)),
            _ => Err(Problem::mistake("`when` must be either { times: N } or { probability: P }, with P from 0 to 1")),
        }
    }
}

impl std::fmt::Display for When {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Times(times) => f.write_str(&crate::text::counted(*times, "time")),
            Self::Probability(probability) => write!(f, "with probability {probability}"),
        }
    }
}
