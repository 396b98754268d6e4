//! `--require`: a check on a column of `summary.csv`.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use crate::problem::{Problem, Result};
use crate::results::{Figure, Summary};
use crate::trial::TrialLog;

/// Each with the orderings that satisfy it. The longer ones come first, since `<=` starts with `<`.
const OPERATORS: [(&str, &[Ordering]); 7] = {
    use Ordering::*;
    [
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("==", &[Equal]),
        ("!=", &[Less, Greater]),
        ("<", &[Less]),
        (">", &[Greater]),
        ("=", &[Equal]),
    ]
};

#[derive(Clone, Debug)]
pub struct Requirement {
    figure: Figure,
    operator: (&'static str, &'static [Ordering]),
    bound: f64,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Problem::mistake(format!("--require cannot read `{text}`"))
                .help("write a column, one of < <= > >= == !=, and a number, in quotes: 'p99_ms<200'")
        };
        let (operator, (column, bound)) =
            OPERATORS.iter().find_map(|it| Some((*it, text.split_once(it.0)?))).ok_or_else(wrong)?;
        let names: Vec<&str> = Figure::ALL.iter().map(|figure| figure.name()).collect();
        let index = names.iter().position(|name| *name == column.trim());
        let index = index.ok_or_else(|| Problem::unknown("summary.csv", "measured column", column.trim(), &names))?;
        let bound = bound.trim().parse().ok().filter(|bound: &f64| bound.is_finite()).ok_or_else(wrong)?;
        Ok(Self { figure: Figure::ALL[index], operator, bound })
    }

    pub fn check(&self, summary: &Summary, log: &TrialLog) -> Result<()> {
        // The cell as it is saved, so that the file bears the verdict out.
        let cell = summary.cell(self.figure);
        let Some(ordering) = crate::results::parse_cell(&cell).and_then(|value| value.partial_cmp(&self.bound)) else {
            log.doubt(format!("--require '{self}' met an empty cell: {} was not measured", self.figure.name()));
            return Ok(());
        };
        log.check(
            &self.to_string(),
            self.operator.1.contains(&ordering),
            format!("{} {}", self.operator.0, self.bound),
            cell,
            None,
        )
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.figure.name(), self.operator.0, self.bound)
    }
}
