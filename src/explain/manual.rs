//! The errors that `lab` knows. They are read from `docs/errors.md`, so the page and the command cannot differ.

use std::sync::LazyLock;

use itertools::Itertools;

use crate::problem::{Problem, Result};

const PAGE: &str = include_str!("../../docs/errors.md");

pub struct KnownError {
    /// Its code, or a word for an error of a driver's own, which has none.
    pub key: &'static str,
    pub code: Option<i64>,
    /// The one in use, and then those of other versions.
    pub names: Vec<&'static str>,
    pub meaning: &'static str,
    pub run_again: &'static str,
    /// For an error that is as common outside a transaction.
    pub outside_a_transaction: Option<&'static str>,
    /// The likeliest first.
    pub causes: Vec<LikelyCause>,
}

pub struct LikelyCause {
    pub cause: &'static str,
    pub remedy: &'static str,
    pub scenarios: Vec<&'static str>,
    /// The command that shows it in the user's own code.
    pub command: Option<&'static str>,
}

pub struct Label {
    pub name: &'static str,
    pub meaning: &'static str,
    pub run_again: &'static str,
}

/// The rows of the table under a heading.
fn table<const N: usize>(heading: &str) -> impl Iterator<Item = [&'static str; N]> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect("the page has this heading");
    let rows = section.lines().filter_map(|line| line.strip_prefix('|')?.strip_suffix('|')).skip(2);
    rows.map(|row| row.split('|').map(str::trim).collect_array().expect("every row has all its cells"))
}

fn quoted(cell: &'static str) -> Vec<&'static str> {
    cell.split('`').skip(1).step_by(2).collect()
}

pub static LABELS: LazyLock<Vec<Label>> = LazyLock::new(|| {
    let label =
        |[name, meaning, run_again]: [&'static str; 3]| Some(Label { name: quoted(name).first()?, meaning, run_again });
    table("What to run again").filter_map(label).collect()
});

pub static ERRORS: LazyLock<Vec<KnownError>> = LazyLock::new(|| {
    let error = |[code, names, meaning, run_again]: [&'static str; 4]| {
        let causes = table::<4>("Causes").filter(|[codes, ..]| codes.split(", ").contains(&code));
        let cause = |[_, cause, remedy, shown_by]: [&'static str; 4]| {
            let (commands, scenarios): (Vec<_>, _) =
                quoted(shown_by).into_iter().partition(|it| it.starts_with("lab "));
            LikelyCause { cause, remedy, scenarios, command: commands.first().copied() }
        };
        let outside_a_transaction =
            table("Outside a transaction").find(|[key, _]| *key == code).map(|[_, advice]| advice);
        let names = quoted(names);
        let causes = causes.map(cause).collect();
        KnownError { key: code, code: code.parse().ok(), names, meaning, run_again, outside_a_transaction, causes }
    };
    table("Codes").map(error).collect()
});

pub fn with_code(code: i64) -> Option<&'static KnownError> {
    ERRORS.iter().find(|error| error.code == Some(code))
}

pub fn code_named(name: &str) -> Result<i64> {
    let names = || ERRORS.iter().flat_map(|error| error.names.iter().filter_map(|name| Some((*name, error.code?))));
    let found = names().find(|(each, _)| each.eq_ignore_ascii_case(name)).map(|(_, code)| code);
    found.ok_or_else(|| Problem::unknown("lab", "error", name, &names().map(|(name, _)| name).collect_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::catalog;

    #[test]
    fn every_error_has_a_cause_and_the_page_and_the_scenarios_know_of_each_other() {
        for error in ERRORS.iter() {
            assert!(!error.names.is_empty() && !error.causes.is_empty(), "{:?}", error.code);
            for name in error.causes.iter().flat_map(|it| &it.scenarios) {
                catalog::open(name).unwrap();
            }
        }
        for scenario in catalog::all().into_iter().map(Result::unwrap) {
            assert!(scenario.description.codes.iter().all(|code| with_code(*code).is_some()), "{}", scenario.name);
        }
        assert!([50, 91, 189, 225, 246, 262, 11600, 11602, 13388].into_iter().all(|code| with_code(code).is_some()));
    }
}
