//! Reads a `summary.csv`, as `lab` wrote it or as a spreadsheet saved it again.

use std::collections::HashSet;
use std::path::Path;

use bytesize::ByteSize;
use csv::StringRecord;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::cell::unguarded;
use super::numbers::Mark;
use super::summary::{ALL, MEMBER_RTT, PARAM_PREFIX, RATE_TO, RTT, parse_cell};
use super::{Figure, Summary, Variant, Verdict};
use crate::problem::{Context, Place, Problem, Result};

const LARGEST: ByteSize = ByteSize::mib(16);
const REQUIRED: [&str; 3] = ["strategy", "requests", "committed"];
const MOST_TITLE_ROWS: usize = 50;
const TOTALS: [&str; 6] = ["total", "totals", "sum", "average", "mean", "median"];

pub fn read_summary(path: &Path) -> Result<Vec<Summary>> {
    parse(&read_text(path)?, &path.display().to_string())
}

fn read_text(path: &Path) -> Result<String> {
    let doing = format!("cannot read {}", path.display());
    if path.metadata().or_mistake(&doing)?.len() > LARGEST.0 {
        return Err(Problem::mistake(format!("{} is larger than the limit of {LARGEST}", path.display())));
    }
    std::fs::read_to_string(path).or_mistake(doing).map_err(|problem| problem.help("it must be a CSV file in UTF-8"))
}

fn parse(text: &str, file: &str) -> Result<Vec<Summary>> {
    let sheet = Sheet::find(text, file)?;
    let mut rows = match (sheet.read(Mark::Point), sheet.read(Mark::Comma)) {
        // With commas between the cells, a bare point is what `lab` itself writes.
        (Ok(point), Ok(comma)) if point == comma || sheet.delimiter == b',' && !sheet.has_inner_commas() => point,
        (Ok(point), Ok(comma)) => {
            let row = point.iter().zip(&comma).position(|(a, b)| a != b).unwrap_or_default();
            return Err(Problem::mistake("ambiguous numbers: a mark before three digits may be decimal or thousands")
                .help("save the sheet without thousands separators, or with four decimals")
                .at(sheet.place(&sheet.rows[row])));
        }
        (Ok(rows), Err(_)) | (Err(_), Ok(rows)) => rows,
        // The reading that got further is the likelier one.
        (Err(point), Err(comma)) => return Err(if comma.0 > point.0 { comma.1 } else { point.1 }),
    };
    let mut trials = HashSet::new();
    let mut repeats = HashSet::new();
    for (row, cells) in rows.iter().zip(&sheet.rows) {
        let problem = if !trials.insert((&row.run, row.trial)) {
            Problem::mistake(format!("trial {} of one run has two rows", row.trial))
                .help("a copied row would count as another repeat; remove it")
        } else if !row.variant.strategy.is_empty()
            && !sheet.cell(cells, "repeat").is_empty()
            && !repeats.insert((&row.run, row.repeat, &row.variant.strategy, row.variant.settings()))
        {
            Problem::mistake(format!("repeat {} of one variant has two rows", row.repeat))
                .help("a column that told them apart, such as clients or a param_, may have been removed or renamed")
        } else {
            continue;
        };
        return Err(problem.at(sheet.place(cells)));
    }
    rows.sort_by(|a, b| (&a.run, a.trial).cmp(&(&b.run, b.trial)));
    Ok(rows)
}

/// `Commits Per S` is `commits_per_s`. The name of a parameter stays as it is.
fn column_name(typed: &str) -> String {
    match typed.split_at_checked(PARAM_PREFIX.len()) {
        Some((start, name)) if start.to_lowercase().replace(' ', "_") == PARAM_PREFIX => {
            format!("{PARAM_PREFIX}{name}")
        }
        _ => typed
            .to_lowercase()
            .replace('/', " per ")
            .split(|each: char| !each.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_"),
    }
}

struct Sheet<'a> {
    text: &'a str,
    file: &'a str,
    delimiter: u8,
    header: StringRecord,
    rows: Vec<StringRecord>,
}

impl<'a> Sheet<'a> {
    /// Finds the header below any title rows, and with it the delimiter.
    fn find(text: &'a str, file: &'a str) -> Result<Self> {
        let is_header = |row: &StringRecord| {
            row.iter().filter(|cell| Summary::header(&[]).contains(&column_name(cell))).count() >= REQUIRED.len()
        };
        for delimiter in [b',', b';', b'\t'] {
            let mut reader = csv::ReaderBuilder::new();
            reader.has_headers(false).flexible(true).delimiter(delimiter).trim(csv::Trim::All);
            let mut rows = reader.from_reader(text.as_bytes()).into_records().flatten();
            let Some(header) = rows.by_ref().take(MOST_TITLE_ROWS).find(is_header) else { continue };
            let rows = rows.filter(|row| row.iter().any(|cell| !cell.is_empty()) && *row != header).collect();
            let position = header.position().cloned();
            let mut header: StringRecord = header.iter().map(column_name).collect();
            header.set_position(position);
            let sheet = Self { text, file, delimiter, header, rows };
            return sheet.check_header().map_err(|problem| problem.at(sheet.place(&sheet.header))).map(|()| sheet);
        }
        Err(Problem::mistake("this is not a summary.csv: no row names its columns")
            .help("the header needs strategy, requests and committed")
            .at(Place::new(file, 1)))
    }

    fn check_header(&self) -> Result<()> {
        let count = |name: &str| self.header.iter().filter(|each| each.eq_ignore_ascii_case(name)).count();
        if let Some(name) = REQUIRED.iter().find(|name| count(name) == 0) {
            return Err(Problem::mistake(format!("the column `{name}` is missing")));
        }
        let params: Vec<String> = self.params().map(|(_, name)| name.to_owned()).collect();
        match Summary::header(&params).iter().find(|name| count(name) > 1) {
            Some(name) => Err(Problem::mistake(format!("two columns are named `{name}`"))),
            None => Ok(()),
        }
    }

    fn params(&self) -> impl Iterator<Item = (usize, &str)> {
        self.header.iter().enumerate().filter_map(|(index, name)| {
            let (prefix, param) = name.split_at_checked(PARAM_PREFIX.len())?;
            prefix.eq_ignore_ascii_case(PARAM_PREFIX).then_some((index, param))
        })
    }

    fn place(&self, row: &StringRecord) -> Place {
        // A record's position is where the previous one ended, before any line ends between them.
        let start = row.position().map_or(0, |position| position.byte() as usize);
        let rest = self.text[start..].trim_start_matches(['\r', '\n']);
        let line = self.text[..self.text.len() - rest.len()].matches('\n').count() + 1;
        Place { excerpt: rest.lines().next().map(str::to_owned), ..Place::new(self.file, line) }
    }

    fn cell<'r>(&self, row: &'r StringRecord, column: &str) -> &'r str {
        let index = self.header.iter().position(|name| name.eq_ignore_ascii_case(column));
        unguarded(index.and_then(|index| row.get(index)).unwrap_or_default())
    }

    fn has_inner_commas(&self) -> bool {
        self.rows.iter().any(|row| Figure::ALL.iter().any(|figure| self.cell(row, figure.name()).contains(',')))
    }

    /// An error comes with the number of cells that were read before it.
    fn read(&self, mark: Mark) -> Result<Vec<Summary>, (usize, Problem)> {
        let mut cells = 0;
        let rows = self.rows.iter().zip(1..).map(|(row, position)| {
            self.read_row(row, position, mark, &mut cells).map_err(|problem| problem.at(self.place(row)))
        });
        rows.collect::<Result<_>>().map_err(|problem| (cells, problem))
    }

    fn read_row(&self, row: &StringRecord, position: u32, mark: Mark, cells: &mut usize) -> Result<Summary> {
        if row.len() < self.header.len() || row.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(Problem::mistake(format!(
                "this row has {} cells for {} columns",
                row.len(),
                self.header.len()
            )));
        }
        let is_total = |column| {
            let mut words = self.cell(row, column).split(|each: char| !each.is_alphanumeric() && each != '-');
            words.any(|word| TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word)))
        };
        if self.cell(row, "strategy").is_empty() && !self.cell(row, "requests").is_empty() || is_total("strategy") {
            return Err(Problem::mistake("this row has figures but no strategy, so it is not a trial")
                .help("remove it if it adds up or averages the others"));
        }
        let mut number = |column: &str, whole: bool| {
            *cells += 1;
            let cell = self.cell(row, column);
            match mark.read(cell).filter(|number| *number >= 0.0 && (!whole || number.fract() == 0.0)) {
                None if !cell.is_empty() => Err(Problem::mistake(format!(
                    "`{cell}` in the column {column} is not {}, written like the others in this file",
                    if whole { "a count" } else { "a number" }
                ))),
                number => Ok(number),
            }
        };
        let mut summary = Summary {
            run: self.cell(row, "run").to_owned(),
            scenario: self.cell(row, "scenario").to_owned(),
            trial: number("trial", true)?.map_or(position, |trial| trial as u32),
            repeat: number("repeat", true)?.map_or(1, |repeat| repeat as u32),
            variant: Variant {
                strategy: self.cell(row, "strategy").to_lowercase(),
                clients: number("clients", true)?.map(|clients| clients as u32),
                rate: number("rate", false)?,
                rate_to: number(RATE_TO, false)?,
                request_type: String::new(),
                rtt_ms: number(RTT, false)?,
                member_rtt_ms: number(MEMBER_RTT, false)?,
                params: self.params().map(|(at, name)| (name.to_owned(), param(unguarded(&row[at]), mark))).collect(),
            },
            server_version: self.cell(row, "server_version").to_owned(),
            verdict: verdict(self.cell(row, "verdict"))?,
            figures: Default::default(),
        };
        for &figure in Figure::ALL {
            let is_all = figure == Figure::SwitchesCovered && self.cell(row, figure.name()).eq_ignore_ascii_case(ALL);
            summary[figure] = if is_all { parse_cell(ALL) } else { number(figure.name(), figure.decimals() == 0)? };
        }
        check_sense(&summary).map(|()| summary)
    }
}

/// A parameter as `lab` writes it, where a spreadsheet has made `TRUE` or `1,5` of it.
fn param(cell: &str, mark: Mark) -> String {
    match mark.read(cell) {
        // `1.10` may be text, such as a version.
        Some(_) if mark == Mark::Point && cell.parse::<f64>().is_ok() => cell.to_owned(),
        Some(number) if cell.contains(|each: char| !each.is_ascii_digit()) => number.to_string(),
        _ if cell.to_lowercase().parse::<bool>().is_ok() => cell.to_lowercase(),
        _ => cell.to_owned(),
    }
}

fn verdict(cell: &str) -> Result<Verdict> {
    if cell.is_empty() {
        return Ok(Verdict::Held);
    }
    Verdict::deserialize(StrDeserializer::<Error>::new(&cell.to_lowercase())).or_mistake("the column verdict")
}

/// Catches a sheet that was opened with the wrong decimal mark, and saved with its numbers changed.
fn check_sense(row: &Summary) -> Result<()> {
    use Figure::*;
    let help = "a spreadsheet may have taken decimal points for thousands; start again from the original file";
    for (lesser, greater) in [(Committed, Requests), (P50, P95), (P95, P99), (P50, P99)] {
        if row[lesser].zip(row[greater]).is_some_and(|(lesser, greater)| lesser > greater) {
            return Err(Problem::mistake(format!("{} is greater than {}", lesser.name(), greater.name())).help(help));
        }
    }
    match (row[CommitsPerS], row[Seconds], row[Committed]) {
        (Some(rate), Some(seconds), Some(committed)) if rate * seconds > 99.0 * committed.max(1.0) => {
            Err(Problem::mistake("commits_per_s and seconds do not fit the number committed").help(help))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "trial,strategy,requests,committed,p50_ms,param_skew\n1,loop,1200,1100,8.125,1.5\n";

    #[test]
    fn a_sheet_saved_in_another_locale_reads_the_same() {
        let saved = "\u{feff}My results;;\r\n;;\r\nP50_MS;Strategy;Committed;REQUESTS;param_skew;notes;Trial\r\n\
                     \r\n8,125;LOOP;1.100;1.200;1,5;fine;1\r\n;;;;;;\r\n";
        assert_eq!(parse(saved, "a").unwrap(), parse(CLEAN, "a").unwrap());
        assert_eq!(parse(CLEAN, "a").unwrap()[0][Figure::P50], Some(8.125));
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (text, cause, line) in [
            ("strategy;requests;committed;p50_ms\nloop;9;9;8,125\n", "ambiguous", 2),
            ("strategy;requests;committed;p50_ms\r\nloop;9;9;8,5\r\n\r\ncb;9;9;8.5\r\n", "`8.5`", 4),
            ("strategy,requests,committed,p50_ms\nloop,9,9,8,5\n", "5 cells for 4", 2),
            ("strategy,requests,committed,p50_ms\nloop,9,9,08-Jan\n", "`08-Jan`", 2),
            ("strategy,requests,committed,Committed\nloop,9,9,8\n", "two columns", 1),
            ("trial,strategy,requests,committed\n1,loop,9,9\n1,loop,9,9\n", "two rows", 3),
            ("strategy;requests;committed;seconds;commits_per_s\nloop;90;90;15231;5909\n", "do not fit", 2),
            ("repeat,strategy,requests,committed\n1,loop,9,9\n1,loop,9,9\n", "repeat 1 of one variant", 3),
            ("title\ntrial,strategy,committed\n1,loop,9\n", "`requests` is missing", 2),
        ] {
            let problem = parse(text, "a").unwrap_err();
            assert!(problem.message.contains(cause), "{problem}");
            assert_eq!(problem.place.unwrap().line, line, "{cause}");
        }
    }
}
