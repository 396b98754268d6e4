//! Why something stopped, where, and what to do about it.

use std::fmt::{self, Display};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// Wrong arguments, or a mistake in a scenario or results file.
    Mistake,
    /// `lab` could not run.
    Trouble,
    /// Nothing was violated, but nothing can be shown.
    Inconclusive,
    Interrupted,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
    pub place: Option<Box<Place>>,
    /// A name that does not exist is a mistake whatever the data, so a rehearsal can report it.
    pub is_unknown_name: bool,
}

/// A line in a user's file.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: Option<usize>,
    pub excerpt: Option<String>,
}

impl Problem {
    fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None, place: None, is_unknown_name: false }
    }

    pub fn mistake(message: impl Into<String>) -> Self {
        Self::new(Kind::Mistake, message)
    }

    /// "`owner` has no `what` `name`", with a suggestion from `known`.
    pub fn unknown(owner: &str, what: &str, name: &str, known: &[&str]) -> Self {
        let plural = what.strip_suffix("gy").map_or(format!("{what}s"), |stem| format!("{stem}gies"));
        let help = crate::text::suggest(name, known, &format!("Its {plural}"));
        Self { is_unknown_name: true, ..Self::mistake(format!("{owner} has no {what} `{name}`")).help(help) }
    }

    pub fn trouble(message: impl Into<String>) -> Self {
        Self::new(Kind::Trouble, message)
    }

    pub fn inconclusive(message: impl Into<String>) -> Self {
        Self::new(Kind::Inconclusive, message)
    }

    pub fn interrupted() -> Self {
        Self::new(Kind::Interrupted, "interrupted")
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Gives the problem a place, unless it has one already.
    pub fn at(self, place: impl Into<Option<Place>>) -> Self {
        Self { place: self.place.or(place.into().map(Box::new)), ..self }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.message)?;
        if let Some(place) = &self.place {
            write!(f, " ({place})")?;
        }
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl Place {
    pub fn new(file: impl Into<String>, line: usize) -> Self {
        Self { file: file.into(), line, column: None, excerpt: None }
    }

    /// The `location` cell of a result file.
    pub fn cell(place: Option<&Place>) -> String {
        place.map(Place::to_string).unwrap_or_default()
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Turns a library's error into a [`Problem`] that says what was being done.
pub trait Context<T> {
    fn or_trouble(self, doing: impl Display) -> Result<T>;
    fn or_mistake(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_trouble(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Problem::trouble(format!("{doing}: {error}")))
    }

    fn or_mistake(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Problem::mistake(format!("{doing}: {error}")))
    }
}
