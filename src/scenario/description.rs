//! What a scenario exports, checked against `lab.d.ts`.

use std::time::Duration;

use bson::{Bson, Document};
use itertools::Itertools;

use strum::VariantNames;

use super::mix::Mix;
use super::sources::Sources;
use crate::cluster::{MOST_SHARDS, Needs, SET_SIZES};
use crate::load::Strategy;
use crate::mongo::value::{Style, number, render};
use crate::mongo::{Fields, TRANSACTION_OPTIONS, transaction_options};
use crate::problem::{Place, Problem, Result};
use crate::script::Hook;

/// Those that are hooks too may be either a value or a function.
const VALUES: &[&str] = &["about", "codes", "params", "proxy", "cluster", "load", "mix", "actors", "serializable"];
const FUNCTIONS: &[&str] = Hook::VARIANTS;
/// For each kind of scenario: what it must export, and what it may besides the exports of every kind.
const KINDS: [(&[&str], &[&str]); 4] = [
    (&["script"], &[]),
    (&["actors"], &["verify", "serializable"]),
    (&["mix"], &["load", "meanwhile", "verify"]),
    (&["load", "request", "transaction"], &["keys", "meanwhile", "verify"]),
];
const LOAD_OPTIONS: [&str; 7] = ["strategy", "clients", "requests", "duration", "rate", "deadline", "rtt"];

pub struct Description {
    pub about: String,
    pub codes: Vec<i64>,
    pub params: Vec<Param>,
    pub uses_proxy: bool,
    pub needs: Needs,
    pub mix: Mix,
    /// In a race: whether results are held against those of the actors one after another.
    pub is_serializable: bool,
    exports: Vec<String>,
}

#[derive(Clone)]
pub struct Param {
    pub name: String,
    /// At least one, and all of one type.
    pub values: Vec<Bson>,
}

/// What `load` gives.
pub struct LoadDefaults {
    pub strategies: Option<Vec<Strategy>>,
    pub clients: Option<u64>,
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    pub rate: Option<f64>,
    pub deadline: Option<Duration>,
    pub round_trips: Vec<Duration>,
    /// Of each transaction. They have been checked.
    pub options: Document,
}

/// The names that a module exports, from what the prelude's `describe` returned.
pub fn export_names(described: &Document) -> Vec<String> {
    described.values().filter_map(Bson::as_document).flat_map(Document::keys).cloned().collect()
}

/// Whether these are a helper's exports, so that a list of scenarios should leave the file out.
pub fn is_helper(exports: &[String]) -> bool {
    !exports.iter().any(|name| ["about", "script", "load", "mix", "actors"].contains(&name.as_str()))
}

impl Description {
    pub fn read(mut described: Document, sources: &Sources) -> Result<Self> {
        let exports = export_names(&described);
        let functions = described.get_document("functions").cloned().unwrap_or_default();
        for name in &exports {
            let kind = functions.get_str(name).ok();
            check_export(name, kind).map_err(|problem| problem.at(sources.find_export(name)))?;
        }
        let first_line = || Place::new(&sources.entry, 1);
        check_shape(&exports)
            .map_err(|(name, problem)| problem.at(sources.find_export(name).unwrap_or_else(first_line)))?;

        let values = described.get_document_mut("values").map(std::mem::take).unwrap_or_default();
        let mut values = Fields::new("the scenario", values, VALUES)?;
        let at = |name| move |problem: Problem| problem.at(sources.find_export(name));
        let params: Document = values.take("params").map_err(at("params"))?.unwrap_or_default();
        let param =
            |(name, default): (String, Bson)| Param::new(&name, default).map_err(|it| it.at(sources.find_word(&name)));
        let is_serializable = values.take("serializable").map_err(at("serializable"))?.unwrap_or(true);
        if !is_serializable && !exports.iter().any(|name| name == "verify") {
            return Err(at("serializable")(Problem::mistake(
                "with `serializable = false` only `verify` judges, and there is none",
            )));
        }
        Ok(Self {
            is_serializable,
            about: values.take("about").map_err(at("about"))?.unwrap_or_default(),
            codes: values.take("codes").map_err(at("codes"))?.unwrap_or_default(),
            uses_proxy: values.take("proxy").map_err(at("proxy"))?.unwrap_or(false),
            mix: values
                .take("mix")
                .and_then(|mix| mix.map(Mix::read).transpose())
                .map_err(at("mix"))?
                .unwrap_or_default(),
            needs: values.take("cluster").and_then(needs).map_err(at("cluster"))?,
            params: params.into_iter().map(param).collect::<Result<_>>()?,
            exports,
        })
    }

    pub fn has(&self, hook: Hook) -> bool {
        hook == Hook::Keys && self.mix.has_keys || self.exports.iter().any(|name| name == <&str>::from(hook))
    }
}

fn needs(cluster: Option<Document>) -> Result<Needs> {
    let mut fields = Fields::new("cluster", cluster.unwrap_or_default(), &["shards", "members", "links"])?;
    let mut count = |name| fields.take::<u64>(name).map(|count| count.map(|count| count as usize));
    let shards = count("shards")?.unwrap_or(0);
    let members = count("members")?;
    if shards > MOST_SHARDS || members.is_some_and(|members| !SET_SIZES.contains(&members)) {
        return Err(Problem::mistake(format!(
            "a cluster has at most {MOST_SHARDS} shards, and 1, 3 or 5 members in each"
        )));
    }
    Ok(Needs { shards, members: members.unwrap_or(0), links: fields.take("links")?.unwrap_or(false) })
}

/// `function` is the name of the export's constructor, if it is a function.
fn check_export(name: &str, function: Option<&str>) -> Result<()> {
    match function {
        _ if !VALUES.contains(&name) && !FUNCTIONS.contains(&name) => {
            let known: Vec<&str> = VALUES.iter().chain(FUNCTIONS).copied().unique().collect();
            let problem = Problem::unknown("a scenario", "export", name, &known);
            let help = problem.help.clone().unwrap_or_default();
            Err(problem.help(format!("{help} Code to share belongs in a file of its own.")))
        }
        Some(_) if !FUNCTIONS.contains(&name) => Err(Problem::mistake(format!("`{name}` must not be a function"))),
        None if !VALUES.contains(&name) => Err(Problem::mistake(format!("`{name}` must be a function"))),
        Some("Function" | "AsyncFunction") | None => Ok(()),
        Some(_) => Err(Problem::mistake(format!("`{name}` must not be a generator"))),
    }
}

/// An error comes with the export that it is about.
fn check_shape(exports: &[String]) -> Result<(), (&'static str, Problem)> {
    let has = |name: &&str| exports.iter().any(|each| each == name);
    let help = "a scenario exports `about`, and either `script`, or `actors`, or `load` with `request` and `transaction`, or `load` with `mix`";
    let (needed, allowed) = KINDS.into_iter().find(|(needed, _)| has(&needed[0])).unwrap_or(KINDS[3]);
    let of_any_kind = KINDS.iter().flat_map(|(needed, allowed)| needed.iter().chain(*allowed));
    if let Some(extra) = of_any_kind.filter(|name| !needed.contains(name) && !allowed.contains(name)).copied().find(has)
    {
        let message =
            format!("`{extra}` belongs to another kind of scenario, and would never run beside `{}`", needed[0]);
        return Err((extra, Problem::mistake(message).help(help)));
    }
    match ["about"].iter().chain(needed).find(|name| !has(name)) {
        Some(missing) => Err(("about", Problem::mistake(format!("this file does not export `{missing}`")).help(help))),
        None => Ok(()),
    }
}

fn type_of(value: &Bson) -> Option<&'static str> {
    match value {
        Bson::String(_) => Some("text"),
        Bson::Boolean(_) => Some("true or false"),
        Bson::Int32(_) | Bson::Double(_) => number(value).filter(|number| number.is_finite()).map(|_| "a number"),
        _ => None,
    }
}

impl Param {
    fn new(name: &str, default: Bson) -> Result<Self> {
        let values = if let Bson::Array(values) = default { values } else { vec![default] };
        let kind = values.first().and_then(type_of);
        if kind.is_none() || values.iter().any(|value| type_of(value) != kind) {
            return Err(Problem::mistake(format!(
                "the parameter `{name}` must be a number, a string or a boolean, or an array of one of these"
            )));
        }
        Ok(Self { name: name.to_owned(), values })
    }

    /// A value from the command line, of the default's type.
    pub fn parse(&self, text: &str) -> Result<Bson> {
        let number = || text.trim().replace('_', "").parse::<f64>().ok().filter(|number| number.is_finite());
        let value = match &self.values[0] {
            Bson::String(_) => Some(text.into()),
            Bson::Boolean(_) => text.trim().parse().ok().map(Bson::Boolean),
            _ => number().map(|number| {
                if f64::from(number as i32) == number { Bson::Int32(number as i32) } else { number.into() }
            }),
        };
        let kind = type_of(&self.values[0]).unwrap_or_default();
        value.ok_or_else(|| Problem::mistake(format!("the parameter `{}` must be {kind}, not `{text}`", self.name)))
    }

    /// A value as the command line and `summary.csv` have it.
    pub fn text(value: &Bson) -> String {
        value.as_str().map_or_else(|| render(value, Style::Json, 400), str::to_owned)
    }
}

impl LoadDefaults {
    pub fn read(value: Bson) -> Result<Self> {
        let checked = |options: Document| {
            transaction_options(&mut Fields::new("load", options.clone(), &TRANSACTION_OPTIONS)?).map(|_| options)
        };
        let Bson::Document(fields) = value else {
            return Err(Problem::mistake("`load` must be, or return, an object"));
        };
        let mut fields = Fields::new("load", fields, &[&LOAD_OPTIONS[..], &TRANSACTION_OPTIONS].concat())?;
        let strategies: Option<Vec<String>> = fields.take("strategy")?;
        Ok(Self {
            strategies: strategies.map(|names| names.iter().map(|name| Strategy::parse(name)).collect()).transpose()?,
            clients: fields.take("clients")?,
            requests: fields.take("requests")?,
            duration: fields.take("duration")?,
            rate: fields.take("rate")?,
            deadline: fields.take("deadline")?,
            round_trips: fields.take("rtt")?.unwrap_or_default(),
            options: checked(fields.rest())?,
        })
    }
}
