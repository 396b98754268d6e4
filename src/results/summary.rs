//! A row of `summary.csv`.

use std::ops::{Index, IndexMut};

use csv::StringRecord;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::Verdict;
use super::cell::{guarded, unguarded};
use crate::problem::{Place, Problem, Result};

pub const FILE: &str = "summary.csv";
pub const PARAM_PREFIX: &str = "param_";
pub const RATE_TO: &str = "rate_to";
pub const RTT: &str = "rtt_ms";
pub const MEMBER_RTT: &str = "member_rtt_ms";

macro_rules! figures {
    ($($variant:ident = ($name:literal, $decimals:literal),)*) => {
        /// A measured column of `summary.csv`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
        pub enum Figure { $($variant,)* }

        impl Figure {
            pub const ALL: &[Figure] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn decimals(self) -> usize {
                match self { $(Self::$variant => $decimals,)* }
            }
        }
    };
}

// No column has three decimals, which a spreadsheet could take for a group of thousands.
figures! {
    Requests = ("requests", 0),
    Committed = ("committed", 0),
    Rejected = ("rejected", 0),
    Failed = ("failed", 0),
    Unknown = ("unknown", 0),
    Attempts = ("attempts", 0),
    CommitRetries = ("commit_retries", 0),
    Seconds = ("seconds", 4),
    CommitsPerS = ("commits_per_s", 2),
    P50 = ("p50_ms", 4),
    P95 = ("p95_ms", 4),
    P99 = ("p99_ms", 4),
    Max = ("max_ms", 4),
    ClientCpu = ("client_cpu_ms", 1),
    ServerStarted = ("server_started", 0),
    ServerCommitted = ("server_committed", 0),
    ServerAborted = ("server_aborted", 0),
    ServerWriteConflicts = ("server_write_conflicts", 0),
    Duplicated = ("duplicated", 0),
    Lost = ("lost", 0),
    Schedules = ("schedules", 0),
    SwitchesCovered = ("switches_covered", 0),
    ServerTwoPhase = ("server_two_phase", 0),
    MeasuredRtt = ("measured_rtt_ms", 2),
    MeasuredMemberRtt = ("measured_member_rtt_ms", 2),
    Duration = ("duration_s", 4),
    Calls = ("calls", 0),
    Samples = ("latency_samples", 0),
    RejectedP50 = ("rejected_p50_ms", 4),
    RejectedP99 = ("rejected_p99_ms", 4),
    LongestGap = ("longest_gap_ms", 1),
    SearchSeconds = ("search_seconds", 4),
    Workers = ("workers", 0),
}

impl Figure {
    pub fn is_of_each_type(self) -> bool {
        self <= Self::Max
    }

    /// For a percentile of committed requests: its percent, and the samples that it needs. With fewer, no
    /// sample bounds it from above with 95% confidence.
    pub fn percentile(self) -> Option<(f64, u64)> {
        match self {
            Self::P50 => Some((50.0, 5)),
            Self::P95 => Some((95.0, 59)),
            Self::P99 => Some((99.0, 299)),
            Self::Max => Some((100.0, 0)),
            _ => None,
        }
    }
}

/// A value for each figure that was measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures([Option<f64>; Figure::ALL.len()]);

impl Default for Figures {
    fn default() -> Self {
        Self([None; _])
    }
}

/// The cell of a search that left no schedule out, which stands for infinitely many switches.
pub const ALL: &str = "all";

/// The number in a cell that `lab` wrote.
pub fn parse_cell(cell: &str) -> Option<f64> {
    if cell == ALL { Some(f64::INFINITY) } else { cell.parse().ok() }
}

/// What sets a trial apart from the others of its run, the repeat aside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variant {
    /// Empty for a script.
    pub strategy: String,
    pub clients: Option<u32>,
    pub rate: Option<f64>,
    /// The end of a ramp, which begins at `rate`.
    pub rate_to: Option<f64>,
    /// Empty unless the row is of one type in a mix.
    pub request_type: String,
    pub rtt_ms: Option<f64>,
    pub member_rtt_ms: Option<f64>,
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub run: String,
    pub scenario: String,
    pub trial: u32,
    pub repeat: u32,
    pub variant: Variant,
    pub server_version: String,
    pub verdict: Verdict,
    pub figures: Figures,
}

impl Variant {
    /// Every setting but the strategy, by name.
    pub fn settings(&self) -> Vec<(String, String)> {
        let flags = self.flags().into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_string())));
        // A parameter may have the name of a flag.
        let params = self.params.iter().map(|(name, value)| {
            if self.flags().iter().any(|flag| flag.0.eq_ignore_ascii_case(name)) {
                (format!("{PARAM_PREFIX}{name}"), value.clone())
            } else {
                (name.clone(), value.clone())
            }
        });
        flags.chain(params).collect()
    }

    /// The settings that are numbers, by their columns.
    fn flags(&self) -> [(&'static str, Option<f64>); 5] {
        let clients = self.clients.map(f64::from);
        [
            ("clients", clients),
            ("rate", self.rate),
            (RATE_TO, self.rate_to),
            (RTT, self.rtt_ms),
            (MEMBER_RTT, self.member_rtt_ms),
        ]
    }

    /// A spreadsheet may have changed the letter case of the name.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings().into_iter().find(|(each, _)| each.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The names of the settings in which `variants` differ.
    pub fn varying<'a>(variants: impl Iterator<Item = &'a Variant> + Clone) -> Vec<String> {
        let Some(first) = variants.clone().next() else { return Vec::new() };
        let mut names: Vec<String> = Vec::new();
        for (name, _) in variants.clone().flat_map(Variant::settings) {
            if !names.iter().any(|each| each.eq_ignore_ascii_case(&name)) {
                names.push(name);
            }
        }
        names.retain(|name| variants.clone().any(|variant| variant.setting(name) != first.setting(name)));
        names
    }

    /// "loop clients=8": the strategy, the settings named, and in brackets the type in a mix.
    pub fn name(&self, settings: &[String]) -> String {
        let settings = settings.iter().filter_map(|name| Some(format!("{name}={}", self.setting(name)?)));
        let strategy = Some(self.strategy.clone()).filter(|strategy| !strategy.is_empty());
        let request_type = (!self.request_type.is_empty()).then(|| format!("({})", self.request_type));
        strategy.into_iter().chain(settings).chain(request_type).collect::<Vec<_>>().join(" ")
    }
}

impl Summary {
    pub fn header(params: &[String]) -> Vec<String> {
        let fixed = ["run", "scenario", "trial", "repeat", "strategy", "clients", "rate", "server_version", "verdict"];
        let fixed = fixed
            .into_iter()
            .chain(Figure::ALL.iter().map(|figure| figure.name()))
            .chain([RATE_TO, RTT, MEMBER_RTT])
            .map(str::to_owned);
        fixed.chain(params.iter().map(|name| format!("{PARAM_PREFIX}{name}"))).collect()
    }

    pub fn cells(&self) -> Vec<String> {
        let Variant { strategy, clients, rate, rate_to, rtt_ms, member_rtt_ms, params, .. } = &self.variant;
        let more = [rate_to, rtt_ms, member_rtt_ms].map(|value| value.map(|it| it.to_string()).unwrap_or_default());
        let fixed = [
            self.run.clone(),
            self.scenario.clone(),
            self.trial.to_string(),
            self.repeat.to_string(),
            strategy.clone(),
            clients.map(|clients| clients.to_string()).unwrap_or_default(),
            rate.map(|rate| rate.to_string()).unwrap_or_default(),
            self.server_version.clone(),
            self.verdict.to_string(),
        ];
        let figures = Figure::ALL.iter().map(|&figure| self.cell(figure));
        let params = params.iter().map(|(_, value)| value.clone());
        fixed.into_iter().chain(figures).chain(more).chain(params).map(|text| guarded(&text).into_owned()).collect()
    }

    pub fn cell(&self, figure: Figure) -> String {
        let cell =
            |value: f64| if value.is_infinite() { ALL.to_owned() } else { format!("{value:.*}", figure.decimals()) };
        self[figure].map(cell).unwrap_or_default()
    }

    /// Whether it has too few samples for this percentile. Where they were not counted, every commit is one.
    pub fn is_thin(&self, figure: Figure) -> bool {
        let samples = self[Figure::Samples].or(self[Figure::Committed]);
        samples.zip(figure.percentile()).is_some_and(|(samples, (_, needed))| samples < needed as f64)
    }

    /// Whether the trial ran to its end, so that its figures can stand beside others.
    pub fn is_whole(&self) -> bool {
        self.verdict < Verdict::Error
    }
}

/// Reads a run's own `summary.csv`, exactly as it was written.
pub(super) fn parse(text: &str, file: &str) -> Result<Vec<Summary>> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().cloned().unwrap_or_default();
    let row = |(row, line): (csv::Result<StringRecord>, usize)| {
        row.map_err(Into::into).and_then(|row| read_row(&header, &row)).map_err(|error| {
            Problem::mistake(format!("this is not the summary that lab saved: {error}"))
                .help("if a spreadsheet has saved it again, give `lab compare` the file and not the run")
                .at(Place::new(file, line))
        })
    };
    reader.records().zip(2..).map(row).collect()
}

fn read_row(header: &StringRecord, row: &StringRecord) -> Result<Summary, Box<dyn std::error::Error>> {
    let cells = || header.iter().zip(row.iter().map(unguarded));
    let cell = |name: &str| cells().find(|(column, _)| *column == name).map(|(_, cell)| cell);
    let text = |name: &str| cell(name).map(str::to_owned).ok_or(format!("the column `{name}` is missing"));
    // A run from an earlier release lacks the columns that came later.
    let number = |name: &str| {
        let parse = |cell: &str| parse_cell(cell).ok_or_else(|| format!("`{cell}` in the column {name} is no number"));
        cell(name).filter(|cell| !cell.is_empty()).map(parse).transpose()
    };
    let params = cells().filter_map(|(name, value)| Some((name.strip_prefix(PARAM_PREFIX)?.into(), value.into())));
    let mut summary = Summary {
        run: text("run")?,
        scenario: text("scenario")?,
        trial: text("trial")?.parse()?,
        repeat: text("repeat")?.parse()?,
        variant: Variant {
            strategy: text("strategy")?,
            clients: number("clients")?.map(|clients| clients as u32),
            rate: number("rate")?,
            rate_to: number(RATE_TO)?,
            request_type: String::new(),
            rtt_ms: number(RTT)?,
            member_rtt_ms: number(MEMBER_RTT)?,
            params: params.collect(),
        },
        server_version: text("server_version")?,
        verdict: Verdict::deserialize(StrDeserializer::<Error>::new(&text("verdict")?))?,
        figures: Default::default(),
    };
    for &figure in Figure::ALL {
        summary[figure] = number(figure.name())?;
    }
    Ok(summary)
}

impl Index<Figure> for Summary {
    type Output = Option<f64>;

    fn index(&self, figure: Figure) -> &Option<f64> {
        &self.figures.0[figure as usize]
    }
}

impl IndexMut<Figure> for Summary {
    fn index_mut(&mut self, figure: Figure) -> &mut Option<f64> {
        &mut self.figures.0[figure as usize]
    }
}

#[cfg(test)]
impl Summary {
    /// Of a trial that has held, with no figures yet.
    pub fn made(repeat: u32, variant: Variant) -> Self {
        Self {
            run: Default::default(),
            scenario: Default::default(),
            trial: 0,
            repeat,
            variant,
            server_version: Default::default(),
            verdict: Verdict::Held,
            figures: Default::default(),
        }
    }
}
