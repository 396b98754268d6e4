//! `lab list`

use super::{Exit, console};
use crate::problem::Result;
use crate::report::{Block, Table};
use crate::scenario::{Scenario, catalog};

/// Lists the scenarios in ./scenarios and the built-in ones
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lab list --code 251")]
pub struct Args {
    /// Only those that explain this error, by its code or its name
    #[arg(long, value_name = "CODE", value_parser = code)]
    code: Option<i64>,
}

fn code(text: &str) -> Result<i64, String> {
    text.parse().or_else(|_| crate::explain::code_named(text).map_err(|problem| problem.to_string()))
}

pub fn run(args: &Args) -> Result<Exit> {
    let scenarios = catalog::all()
        .into_iter()
        .filter_map(|found| found.inspect_err(|it| console::warning(&format!("left out: {it}"))).ok());
    let scenarios: Vec<Scenario> = scenarios.collect();
    let codes = |scenarios: &[&Scenario]| {
        let codes: std::collections::BTreeSet<_> =
            scenarios.iter().flat_map(|scenario| &scenario.description.codes).collect();
        codes.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let row = |scenario: &Scenario| {
        vec![
            scenario.name.clone(),
            scenario.kind().to_string(),
            codes(&[scenario]).join(" "),
            scenario.description.about.clone(),
        ]
    };
    let rows = scenarios
        .iter()
        .filter(|scenario| args.code.is_none_or(|code| scenario.description.codes.contains(&code)))
        .map(row);
    let table = Table::new(["scenario", "kind", "codes", "about"], rows);
    if let (Some(code), true) = (args.code, table.rows.is_empty()) {
        let known = crate::text::listed(&codes(&scenarios.iter().collect::<Vec<_>>()));
        return console::blocks(&[Block::line(format!("No scenario explains {code}. They explain {known}."))])
            .map(|()| Exit::Held);
    }
    console::blocks(&[Block::Table(table)]).map(|()| Exit::Held)
}
