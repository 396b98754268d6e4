//! `--require`: a check on one figure of a trial, or of one type in its mix.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use itertools::Itertools;

use super::{Figure, Metric, Summary, parse_cell};
use crate::problem::{Problem, Result};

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
    pub of_type: Option<String>,
    pub measure: Measure,
    operator: (&'static str, &'static [Ordering]),
    pub bound: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Column(Figure),
    Share(Metric),
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Column(figure) => figure.name(),
            Self::Share(metric) => metric.name(),
        }
    }

    /// As it is saved, so that the file bears the verdict out.
    fn cell(self, row: &Summary) -> String {
        match self {
            Self::Column(figure) => row.cell(figure),
            Self::Share(metric) => {
                metric.of(row).map(|value| ((value * 1e6).round() / 1e6).to_string()).unwrap_or_default()
            }
        }
    }
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Problem::mistake(format!("--require cannot read `{text}`"))
                .help("write a column, one of < <= > >= == !=, and a number, in quotes: 'p99_ms<200'")
        };
        let (operator, (name, bound)) =
            OPERATORS.iter().find_map(|it| Some((*it, text.split_once(it.0)?))).ok_or_else(wrong)?;
        let (of_type, name) =
            name.trim().rsplit_once('.').map_or((None, name.trim()), |(of_type, name)| (Some(of_type), name));
        let columns = Figure::ALL.iter().filter(|figure| of_type.is_none() || figure.is_of_each_type());
        let shares = Metric::ALL.into_iter().filter(|metric| metric.figure().is_none());
        let measures = columns.copied().map(Measure::Column).chain(shares.map(Measure::Share)).collect_vec();
        let measure = measures.iter().copied().find(|measure| measure.name() == name).ok_or_else(|| {
            let file = if of_type.is_some() { "types.csv" } else { "summary.csv" };
            Problem::unknown(file, "measured column", name, &measures.iter().map(|it| it.name()).collect_vec())
        })?;
        let bound = bound.trim().parse().ok().filter(|bound: &f64| bound.is_finite()).ok_or_else(wrong)?;
        Ok(Self { of_type: of_type.map(str::to_owned), measure, operator, bound })
    }

    /// At most this share of the requests may fail or be unknown.
    pub fn few_failures(of_type: Option<&str>, percent: f64) -> Self {
        let of_type = of_type.map(str::to_owned);
        let measure = Measure::Share(Metric::Failed);
        Self { of_type, measure, operator: OPERATORS[0], bound: percent }
    }

    pub fn is_on_failures(&self) -> bool {
        let names = [Metric::Failed.name(), Metric::NotCommitted.name(), Figure::Failed.name()];
        names.contains(&self.measure.name())
    }

    /// The percent of the requests that it lets fail or be unknown, if that is what it bounds.
    pub fn allowed_failures(&self) -> Option<f64> {
        let is_share = matches!(self.measure, Measure::Share(metric) if metric.is_share());
        (is_share && !self.operator.1.contains(&Ordering::Greater)).then_some(self.bound)
    }

    fn row<'a>(&self, rows: &'a [Summary]) -> Option<&'a Summary> {
        rows.iter().find(|row| row.variant.request_type == self.of_type.as_deref().unwrap_or_default())
    }

    /// A short trial may draw none of a rare type.
    pub fn has_no_requests(&self, rows: &[Summary]) -> bool {
        self.row(rows).is_some_and(|row| row[Figure::Requests] == Some(0.0))
    }

    /// The percent and the samples needed, if it is an upper bound on a percentile.
    pub fn percentile(&self) -> Option<(f64, u64)> {
        let Measure::Column(figure) = self.measure else { return None };
        figure.percentile().filter(|_| !self.operator.1.contains(&Ordering::Greater))
    }

    /// "pay.p99_ms"
    pub fn subject(&self) -> String {
        self.of_type.iter().map(String::as_str).chain([self.measure.name()]).join(".")
    }

    /// Whether it holds, and the value. There is none if that was not measured. `rows` are those of one trial.
    pub fn judge(&self, rows: &[Summary]) -> Option<(bool, String)> {
        let cell = self.measure.cell(self.row(rows)?);
        Some((self.operator.1.contains(&parse_cell(&cell)?.partial_cmp(&self.bound)?), cell))
    }

    /// "< 200"
    pub fn expected(&self) -> String {
        format!("{} {}", self.operator.0, self.bound)
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.subject(), self.operator.0, self.bound)
    }
}
