//! A comparison for other programs to read.

use serde::Serialize;
use serde_json::Value;

use crate::compare::{CheckRow, Comparison, Side};
use crate::results::{Status, guarded};
use crate::text::printable;

const COLUMNS: [&str; 9] =
    ["variant", "metric", "baseline_run", "run", "baseline", "value", "change_percent", "p_value", "verdict"];

#[derive(Serialize)]
pub struct Row {
    variant: String,
    metric: String,
    baseline_run: String,
    run: String,
    baseline: Value,
    value: Value,
    change_percent: Value,
    p_value: Option<f64>,
    verdict: String,
}

fn rounded(value: Option<f64>) -> Value {
    value.map(|value| (value * 1e4).round() / 1e4).into()
}

/// The figures of loads, and the checks of runs that have no figures.
pub fn rows(sides: &[Side], comparison: &Comparison, checks: &[CheckRow]) -> Vec<Row> {
    let figures = comparison.differences.iter().map(|difference| Row {
        variant: match &difference.against {
            against if *against == difference.variant => against.clone(),
            against => format!("{} against {against}", difference.variant),
        },
        metric: difference.metric.name().to_owned(),
        baseline_run: sides[0].id.clone(),
        run: sides[difference.side].id.clone(),
        baseline: rounded(difference.baseline.map(|estimate| estimate.median)),
        value: rounded(difference.value.map(|estimate| estimate.median)),
        change_percent: rounded(difference.change_percent()),
        p_value: difference.p_value,
        verdict: difference.finding.to_string(),
    });
    let check = |(row, side): (&CheckRow, usize)| {
        let [baseline, value] = [0, side].map(|side| match &row.cells[side] {
            Some((Status::Observed, actual)) => serde_json::from_str(actual).unwrap_or_else(|_| actual.as_str().into()),
            Some((status, _)) => status.to_string().into(),
            None => Value::Null,
        });
        let change =
            baseline.as_f64().zip(value.as_f64()).map(|(baseline, value)| 100.0 * (value - baseline) / baseline.abs());
        Row {
            variant: row.variant.clone(),
            metric: row.name.clone(),
            baseline_run: sides[0].id.clone(),
            run: sides[side].id.clone(),
            change_percent: rounded(change),
            p_value: None,
            verdict: row.finding(side).to_string(),
            baseline,
            value,
        }
    };
    let checks =
        checks.iter().filter(|_| !sides[0].is_load()).flat_map(|row| (1..sides.len()).map(move |side| (row, side)));
    figures.chain(checks.map(check)).collect()
}

pub fn json(rows: &[Row]) -> String {
    let text = serde_json::to_string_pretty(rows).expect("rows are plain data");
    // JSON leaves alone some characters that a terminal acts on.
    let is_active =
        |each: char| !each.is_ascii() && printable(each.encode_utf8(&mut [0; 4])).is_ascii() || each == '\x7f';
    text.chars()
        .map(|each| if is_active(each) { format!("\\u{:04x}", each as u32) } else { each.into() })
        .collect::<String>()
        + "\n"
}

pub fn csv(rows: &[Row]) -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => guarded(&printable(text)).into_owned(),
        other => printable(&other.to_string()),
    };
    let records = rows.iter().map(|row| serde_json::json!(row)).map(|row| COLUMNS.map(|column| cell(&row[column])));
    for record in [COLUMNS.map(str::to_owned)].into_iter().chain(records) {
        table.write_record(record).expect("memory takes any write");
    }
    String::from_utf8(table.into_inner().expect("memory takes any write")).expect("the cells are text")
}
