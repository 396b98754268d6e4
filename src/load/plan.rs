//! The load of one trial, as plain data.

use std::fmt::{self, Display};
use std::time::Duration;

use bson::Document;
use mongodb::options::TransactionOptions;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::Strategy;
use crate::mongo::{Fields, TRANSACTION_OPTIONS, transaction_options};
use crate::problem::Result;
use crate::seed::{Purpose, Seed};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub strategy: Strategy,
    pub clients: u32,
    pub threads: u32,
    pub rate: Option<Rate>,
    /// For each client. With a duration too, whichever comes first.
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    pub deadline: Duration,
    pub warmup: Duration,
    pub timeout: Duration,
    /// Of each transaction, as the scenario wrote them.
    pub options: Document,
    /// Empty unless the load is a mix.
    pub mix: Vec<RequestType>,
    pub seed: Seed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RequestType {
    pub name: String,
    pub weight: f64,
}

/// Arrivals a second over all clients.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rate {
    Steady(f64),
    /// From the first to the second, over the load's duration.
    Ramp(f64, f64),
}

impl Plan {
    pub fn transaction_options(&self) -> Result<TransactionOptions> {
        transaction_options(&mut Fields::new("load", self.options.clone(), &TRANSACTION_OPTIONS)?)
    }

    /// The type of a client's request. It depends on nothing but the seed, so every strategy gets the same.
    pub(super) fn kind_of(&self, client: u32, request: u64) -> usize {
        if self.mix.is_empty() {
            return 0;
        }
        let mut random = self.seed.generator(Purpose::Type, &[client.into(), request]);
        let chosen = self.mix.choose_weighted(&mut random, |each| each.weight).expect("the weights were checked");
        self.mix.iter().position(|each| each.name == chosen.name).unwrap_or_default()
    }

    /// The share of the requests that has this type, or 1 for all of them.
    pub fn share_of(&self, name: Option<&str>) -> f64 {
        let own = self.mix.iter().find(|each| Some(each.name.as_str()) == name);
        own.map_or(1.0, |own| own.weight / self.mix.iter().map(|each| each.weight).sum::<f64>())
    }
}

impl Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Steady(rate) => write!(f, "{rate}"),
            Self::Ramp(from, to) => write!(f, "{from}..{to}"),
        }
    }
}
