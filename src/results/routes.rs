//! What a finding or a piece of work is about.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::cell;

const WHOLE_SERVICE: &str = "the whole service";
const AND: &str = " + ";

/// One route, or those of the actors of a race. A program that calls no route stands there with its command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Routes(Vec<String>);

impl Routes {
    pub fn one(route: impl Into<String>) -> Self {
        Self(vec![route.into()])
    }

    /// Their order does not count.
    pub fn of_race(routes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(routes.into_iter().map(Into::into).sorted().collect())
    }

    pub fn whole_service() -> Self {
        Self::one(WHOLE_SERVICE)
    }

    /// As a saved run or `lab.toml` has them.
    pub fn parse(text: &str) -> Self {
        Self(text.split(AND).map(String::from).collect())
    }

    pub fn is_whole_service(&self) -> bool {
        self.0 == [WHOLE_SERVICE]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn contains(&self, route: &str) -> bool {
        self.iter().contains(route)
    }

    /// Whether they are `other`, or are one of its routes.
    pub fn cover(&self, other: &Self) -> bool {
        self == other || matches!(&self.0[..], [route] if other.contains(route))
    }

    /// "POST /orders, twice"
    pub fn in_words(&self) -> String {
        match &self.0[..] {
            [first, second] if first == second => format!("{first}, twice"),
            _ => self.to_string(),
        }
    }
}

impl Display for Routes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join(AND))
    }
}

impl Serialize for Routes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        cell::serialize(&self.to_string(), serializer)
    }
}

impl<'de> Deserialize<'de> for Routes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        cell::deserialize(deserializer).map(|text| Self::parse(&text))
    }
}
