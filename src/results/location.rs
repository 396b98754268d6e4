//! A line of the user's code.

use std::fmt::{self, Display};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::cell;

const NEAR: &str = "near ";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Relative to the working folder.
    pub file: String,
    pub line: usize,
    /// It is not the command's own line, but that of a call which encloses it.
    pub is_near: bool,
}

impl Location {
    fn parse(text: &str) -> Option<Self> {
        let (file, line) = text.strip_prefix(NEAR).unwrap_or(text).rsplit_once(':')?;
        Some(Self { file: file.to_owned(), line: line.parse().ok()?, is_near: text.starts_with(NEAR) })
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}:{}", if self.is_near { NEAR } else { "" }, self.file, self.line)
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        cell::serialize(&self.to_string(), serializer)
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&cell::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("a location looks like src/app.js:21"))
    }
}
