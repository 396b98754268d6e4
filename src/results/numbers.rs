//! Numbers as spreadsheets write them.

use std::sync::LazyLock;

use regex::Regex;

/// The decimal mark of a file. The other one, if it occurs, groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn read(self, cell: &str) -> Option<f64> {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^-?(\d*|[1-9]\d{0,2}([,\s'’]\d{3})+)(\.\d*)?([eE][+-]?\d+)?$").expect("a valid pattern")
        });
        let swapped = |each| match (self, each) {
            (Self::Comma, ',') => '.',
            (Self::Comma, '.') => ',',
            _ => each,
        };
        let text: String = cell.chars().map(swapped).collect();
        let bare = text.replace(|each: char| each.is_whitespace() || ",'’".contains(each), "");
        bare.parse().ok().filter(|number: &f64| number.is_finite() && NUMBER.is_match(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::Mark::*;

    #[test]
    fn a_cell_has_only_the_readings_that_its_marks_allow() {
        for (cell, point, comma) in [
            ("8.1234", Some(8.1234), None),
            ("8,5", None, Some(8.5)),
            ("1,200", Some(1200.0), Some(1.2)),
            ("0,125", None, Some(0.125)),
            ("1.200,5", None, Some(1200.5)),
            ("1\u{202f}200,5", None, Some(1200.5)),
            ("1,2E+03", None, Some(1200.0)),
            ("12 ms", None, None),
            ("NaN", None, None),
        ] {
            assert_eq!((Point.read(cell), Comma.read(cell)), (point, comma), "{cell}");
        }
    }
}
