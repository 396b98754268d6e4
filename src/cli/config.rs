//! `lab.toml`: flags under their long names, in a table for each command, and the accepted findings.
//!
//! No option is defined here. Each key becomes a flag, which is then checked like any other.

use std::ffi::OsString;
use std::ops::Range;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use itertools::Itertools;
use toml_edit::{Document, Item, Key, TableLike, Value};

use super::program;
use crate::engine::Accepted;
use crate::problem::{Context, Place, Problem, Result};

pub const FILE: &str = "lab.toml";
pub const COMMANDS: [&str; 3] = ["api", "app", "race"];
pub const ACCEPT: &str = "accept";
/// The key for what stands after `--`.
const PROGRAM: &str = "program";
const ENTRY_KEYS: [&str; 4] = ["finding", "what", "why", "command"];

pub struct Config {
    text: String,
    document: Document<String>,
}

/// One key, as words of a command line.
struct Setting<'a> {
    arg: &'a Arg,
    words: Vec<String>,
}

/// `None` if there is no such file.
pub fn read_text() -> Result<Option<String>> {
    match std::fs::read_to_string(FILE) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read
            .or_mistake(format!("cannot read {FILE}"))
            .map(Some)
            .map_err(|problem| problem.help("it must be a text file in UTF-8")),
    }
}

impl Config {
    pub fn read() -> Result<Option<Self>> {
        read_text()?.map(Self::parse).transpose()
    }

    fn parse(text: String) -> Result<Self> {
        match Document::parse(text.clone()) {
            Ok(document) => Ok(Self { text, document }),
            Err(error) => Err(Problem::mistake(format!("{FILE} is not valid TOML: {}", error.message().trim()))
                .at(place(&text, error.span()))),
        }
    }

    fn blame(&self, span: Option<Range<usize>>, problem: Problem) -> Problem {
        problem.at(place(&self.text, span))
    }

    /// The keys of a table, each of which must be among `known`.
    fn entries<'a>(&self, table: &'a dyn TableLike, owner: &str, known: &[&str]) -> Result<Vec<(&'a Key, &'a Item)>> {
        let entries = table.iter().filter_map(|(name, _)| table.get_key_value(name)).collect_vec();
        match entries.iter().find(|(key, _)| !known.contains(&key.get())) {
            Some((key, _)) => Err(self.blame(key.span(), Problem::unknown(owner, "key", key.get(), known))),
            None => Ok(entries),
        }
    }

    pub fn accepted(&self) -> Result<Vec<Accepted>> {
        let Some(item) = self.document.get(ACCEPT) else { return Ok(Vec::new()) };
        let wrong = |span, text: &str| self.blame(span, Problem::mistake(text));
        let tables = item
            .as_array_of_tables()
            .ok_or_else(|| wrong(item.span(), "each accepted finding is a table of its own, under [[accept]]"))?;
        let entry = |table: &toml_edit::Table| {
            if let Some((key, _)) =
                self.entries(table, "[[accept]]", &ENTRY_KEYS)?.into_iter().find(|(_, item)| !item.is_str())
            {
                return Err(wrong(key.span(), &format!("`{}` must be text in quotes", key.get())));
            }
            let text = |key| table.get(key).and_then(Item::as_str);
            let span = |key| table.get(key).and_then(Item::span).or(table.span());
            let id = program::finding_or_gap(text("finding").unwrap_or_default())
                .map_err(|form| wrong(span("finding"), &format!("[[accept]] needs a `finding`: {form}")))?;
            let command = text("command").map(|name| {
                name.parse()
                    .ok()
                    .filter(|_| COMMANDS.contains(&name))
                    .ok_or_else(|| wrong(span("command"), "`command` is api, app or race"))
            });
            Ok(Accepted { id, what: text("what").map(String::from), command: command.transpose()? })
        };
        tables.iter().map(entry).collect()
    }

    /// `typed`, with what the file says for its command. A flag that was typed, or is set by its variable, wins.
    pub fn complete(&self, mut cli: Command, typed: Vec<OsString>) -> Result<Vec<OsString>> {
        cli.build();
        let matches = cli.clone().ignore_errors(true).get_matches_from(&typed);
        let mut flags = Vec::new();
        let mut program = Vec::new();
        for (key, item) in self.entries(self.document.as_table(), FILE, &[&COMMANDS[..], &[ACCEPT]].concat())? {
            let Some(command) = cli.find_subcommand(key.get()) else { continue };
            let table = item.as_table_like().ok_or_else(|| {
                self.blame(key.span(), Problem::mistake(format!("`{0}` must be a table, under [{0}]", key.get())))
            })?;
            let settings = self.settings(table, command)?;
            let Some(given) = matches.subcommand_matches(key.get()) else { continue };
            let is_given = |arg: &Arg| {
                given.value_source(arg.get_id().as_str()).is_some_and(|source| source != ValueSource::DefaultValue)
            };
            let conflicts = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
            let is_overruled = |own: &Arg| {
                command
                    .get_arguments()
                    .filter(|it| !is_help(it) && is_given(it))
                    .any(|it| it == own || conflicts(it, own) || conflicts(own, it))
            };
            for Setting { arg, words } in settings.into_iter().filter(|setting| !is_overruled(setting.arg)) {
                if arg.is_positional() { program = words } else { flags.extend(words) }
            }
        }
        let end = typed.iter().position(|word| word == "--").unwrap_or(typed.len());
        let dashes = (end == typed.len() && !program.is_empty()).then(|| "--".to_owned());
        let flags = flags.into_iter().map(Into::into);
        let program = dashes.into_iter().chain(program).map(Into::into);
        Ok(typed[..end].iter().cloned().chain(flags).chain(typed[end..].iter().cloned()).chain(program).collect())
    }

    fn settings<'a>(&self, table: &dyn TableLike, command: &'a Command) -> Result<Vec<Setting<'a>>> {
        let args = command.get_arguments().filter(|arg| !is_help(arg) && arg.get_long() != Some(ACCEPT)).collect_vec();
        let names = args.iter().map(|arg| arg.get_long().unwrap_or(PROGRAM)).collect_vec();
        let setting = |(key, item): (&Key, &Item)| {
            let arg = args[names.iter().position(|name| *name == key.get()).unwrap_or_default()];
            let words = words(arg, item)
                .map_err(|why| self.blame(key.span(), Problem::mistake(format!("`{}` {why}", key.get()))))?;
            Ok(Setting { arg, words })
        };
        self.entries(table, &format!("[{}]", command.get_name()), &names)?.into_iter().map(setting).collect()
    }
}

fn is_help(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Help | ArgAction::Version)
}

/// An error completes a sentence that begins with the key.
fn words(arg: &Arg, item: &Item) -> Result<Vec<String>, String> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    let takes_many = matches!(arg.get_action(), ArgAction::Append);
    if !arg.get_action().takes_values() {
        return item
            .as_bool()
            .map(|is_on| Vec::from_iter(is_on.then_some(flag)))
            .ok_or("must be true or false".to_owned());
    }
    let is_a_number = arg
        .get_value_names()
        .is_some_and(|names| names.iter().any(|name| name.starts_with('N') && !name.starts_with("NAME")));
    let text = |value: &Value| {
        value.as_str().map(String::from).or(value.as_integer().filter(|_| is_a_number).map(|number| number.to_string()))
    };
    let values: Option<Vec<String>> = match item.as_value() {
        Some(Value::Array(values)) if takes_many => values.iter().map(text).collect(),
        _ if arg.is_positional() => None,
        value => value.and_then(text).map(|text| vec![text]),
    };
    let values = values.ok_or(if arg.is_positional() {
        r#"must be a list of words, as in ["pytest", "tests"]"#
    } else if takes_many {
        "must be text in quotes, or a list of such"
    } else if is_a_number {
        "must be a whole number"
    } else {
        "must be text in quotes"
    })?;
    if arg.is_positional() {
        return Ok(values);
    }
    let alone = Command::new("lab").no_binary_name(true).arg(
        Arg::new("it")
            .long("it")
            .value_parser(arg.get_value_parser().clone())
            .value_delimiter(arg.get_value_delimiter()),
    );
    let word = |value: &String| match alone.clone().try_get_matches_from([format!("--it={value}")]) {
        Ok(_) => Ok(format!("{flag}={value}")),
        Err(error) => {
            let possible = arg.get_possible_values().iter().map(|it| it.get_name()).join(", ");
            Err(format!(
                "cannot be `{value}`: {}",
                std::error::Error::source(&error).map_or(format!("it takes {possible}"), ToString::to_string)
            ))
        }
    };
    values.iter().map(word).collect()
}

fn place(text: &str, span: Option<Range<usize>>) -> Place {
    let line = text.as_bytes()[..span.map_or(0, |span| span.start.min(text.len()))]
        .iter()
        .filter(|byte| **byte == b'\n')
        .count();
    Place {
        excerpt: text.trim_start_matches('\u{feff}').lines().nth(line).map(String::from),
        ..Place::new(FILE, line + 1)
    }
}
