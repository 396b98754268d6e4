//! Decides `check` and `expectError`.

use bson::Bson;

use crate::mongo::value::{Style, equal, render};
use crate::mongo::{Args, Failure, Fields, TRANSIENT, UNKNOWN_COMMIT};
use crate::problem::{Problem, Result};

/// The most characters of a value that are saved.
pub const LONGEST_VALUE: usize = 2000;

pub struct Assertion {
    pub held: bool,
    pub expected: String,
    pub actual: String,
}

impl Assertion {
    pub fn of_value(actual: &Bson, expected: &Bson) -> Self {
        let held = equal(actual, expected);
        let text = |value| render(value, Style::Json, LONGEST_VALUE);
        // Both may be cut off before the point at which they part.
        match first_difference(actual, expected).filter(|_| !held && text(actual) == text(expected)) {
            Some((at, actual, expected)) => {
                let inner = Self::of_value(actual, expected);
                Self {
                    held,
                    expected: format!("at {at}: {}", inner.expected),
                    actual: format!("at {at}: {}", inner.actual),
                }
            }
            None => Self { held, expected: text(expected), actual: text(actual) },
        }
    }

    pub fn of_error(mut expected: Fields, actual: Option<&Failure>) -> Result<Self> {
        let wants_no_label = expected.is_null("label");
        let label = expected.choice("label", &[TRANSIENT, UNKNOWN_COMMIT])?;
        let kind = expected.choice("kind", &["server", "network", "client"])?;
        let codes = expected.take("code")?.map(|code| if let Bson::Array(_) = code { code } else { vec![code].into() });
        let codes: Option<Vec<i64>> = Args::new("expectError", codes.into_iter().collect()).optional("code")?;
        if codes.is_none() && label.is_none() && kind.is_none() {
            return Err(Problem::mistake("expectError needs a code, a label or a kind"));
        }
        let held = actual.is_some_and(|failure| {
            codes.as_ref().is_none_or(|codes| failure.code.is_some_and(|code| codes.contains(&code.into())))
                && label.as_ref().is_none_or(|label| failure.has_label(label))
                && kind.as_ref().is_none_or(|kind| *kind == failure.kind.to_string())
                && !(wants_no_label && (failure.has_label(TRANSIENT) || failure.has_label(UNKNOWN_COMMIT)))
        });
        let codes = codes.map(|codes| codes.iter().map(i64::to_string).collect::<Vec<_>>().join(" or "));
        let parts = [
            Some(kind.map_or("error".to_owned(), |kind| format!("a {kind} error"))),
            codes,
            label.map(|label| format!("with {label}")).or(wants_no_label.then(|| "with no retry label".to_owned())),
        ];
        let expected = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Ok(Self { held, expected, actual: actual.map_or("no error".to_owned(), Failure::brief) })
    }
}

fn first_difference<'a>(a: &'a Bson, b: &'a Bson) -> Option<(String, &'a Bson, &'a Bson)> {
    const MISSING: &Bson = &Bson::Undefined;
    let pairs: Box<dyn Iterator<Item = _>> = match (a, b) {
        (Bson::Array(a), Bson::Array(b)) => {
            Box::new((0..a.len().max(b.len())).map(|at| (at.to_string(), a.get(at), b.get(at))))
        }
        (Bson::Document(a), Bson::Document(b)) => {
            Box::new(a.keys().chain(b.keys()).map(|key| (key.clone(), a.get(key), b.get(key))))
        }
        _ => return None,
    };
    pairs.map(|(at, a, b)| (at, a.unwrap_or(MISSING), b.unwrap_or(MISSING))).find(|(_, a, b)| !equal(a, b))
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;

    #[test]
    fn every_part_of_an_expected_error_must_match() {
        let conflict = Failure::in_reply(&doc! { "ok": 0, "code": 112, "errorLabels": [TRANSIENT] });
        let held = |expected: Document, actual: Option<&Failure>| {
            Assertion::of_error(Fields::new("", expected, &["code", "label", "kind"]).unwrap(), actual)
                .map(|it| it.held)
                .ok()
        };
        assert_eq!(
            held(doc! { "code": [251, 112], "label": TRANSIENT, "kind": "server" }, conflict.as_ref()),
            Some(true)
        );
        for wrong in [
            doc! { "code": 251 },
            doc! { "label": UNKNOWN_COMMIT },
            doc! { "kind": "network" },
            doc! { "code": 112, "label": null },
        ] {
            assert_eq!(held(wrong, conflict.as_ref()), Some(false));
        }
        assert_eq!(held(doc! { "code": 112 }, None), Some(false));
        assert_eq!(held(doc! { "label": null }, conflict.as_ref()), None);
    }

    #[test]
    fn long_values_are_shown_where_they_differ() {
        let numbers = |last: i32| Bson::Array((0..2000).chain([last]).map(Bson::from).collect());
        let judgement = Assertion::of_value(&numbers(1), &numbers(2));
        assert_eq!((judgement.actual.as_str(), judgement.expected.as_str()), ("at 2000: 1", "at 2000: 2"));
    }
}
