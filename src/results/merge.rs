//! Makes one run of the parts of `lab api --part`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::records::*;
use super::writer::{META_FILE, OUTPUT_FOLDER};
use super::{Meta, Record, RunWriter, SavedRun, Summary, Verdict, by_cause};
use crate::problem::{Context, Problem, Result};

/// A CI system puts each download in a folder of its own, with the path that it was uploaded from.
const DEEPEST: usize = 5;

/// The runs in a folder or below it.
pub fn runs_below(folder: &Path) -> Vec<PathBuf> {
    fn below(folder: &Path, depth: usize) -> Vec<PathBuf> {
        if folder.join(META_FILE).exists() {
            return vec![folder.to_owned()];
        }
        let inner = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).sorted();
        inner.filter(|_| depth < DEEPEST).flat_map(|path| below(&path, depth + 1)).collect()
    }
    below(folder, 0)
}

/// In their order.
fn checked(runs: Vec<SavedRun>) -> Result<Vec<SavedRun>> {
    let mut parts = BTreeMap::<usize, SavedRun>::new();
    let at = |run: &SavedRun| run.folder.display().to_string();
    let part = |run: &SavedRun| {
        run.meta
            .setting("part")?
            .split('/')
            .map(|number| number.parse::<usize>().ok())
            .collect_tuple()
            .and_then(|(a, b)| a.zip(b))
    };
    for run in runs {
        let Some((number, count)) = part(&run) else {
            return Err(Problem::mistake(format!("{} is no part: it was not made by `lab api --part`", at(&run))));
        };
        if let Some(other) = parts.values().next() {
            // A part that ended before it had a plan says why.
            let differs =
                |name: &&str| [&run, other].map(|it| it.meta.setting(name)).into_iter().flatten().unique().count() > 1;
            let how = match ["command", "faults", "work"].into_iter().find(differs) {
                _ if part(other).is_some_and(|(_, own)| own != count) => Some("they are of different numbers of parts"),
                _ if (&run.meta.versions.lab, &run.meta.versions.server)
                    != (&other.meta.versions.lab, &other.meta.versions.server) =>
                {
                    Some("their versions differ")
                }
                Some("work") => Some("their routes and pairs differ, so they have not divided the same work"),
                name => name.map(|_| "their commands differ"),
            };
            how.map_or(Ok(()), |how| {
                Err(Problem::mistake(format!("{} and {} are not parts of one run: {how}", at(other), at(&run))))
            })?;
        }
        if let Some(other) = parts.get(&number) {
            return Err(Problem::mistake(format!(
                "part {number}/{count} is there twice: {} and {}",
                at(other),
                at(&run)
            )));
        }
        parts.insert(number, run);
    }
    let count = parts.values().next().and_then(part).map_or(1, |(_, count)| count);
    match (1..=count).find(|number| !parts.contains_key(number)) {
        Some(number) => Err(Problem::mistake(format!("part {number}/{count} is missing"))),
        None => Ok(parts.into_values().collect()),
    }
}

/// Gives the new run's folder and its verdict.
pub fn merge(runs: Vec<SavedRun>, results: &Path) -> Result<(PathBuf, Verdict)> {
    let parts = checked(runs)?;
    let metas = || parts.iter().map(|part| &part.meta);
    let mut meta = Meta {
        started: metas().map(|it| it.started).min().unwrap_or_default(),
        finished: Some(metas().map(|it| it.finished.unwrap_or(it.started)).max().unwrap_or_default()),
        verdict: metas().map(|it| it.verdict).max().unwrap_or(Verdict::Held),
        warnings: metas().flat_map(|it| it.warnings.clone()).unique().collect(),
        reasons: metas()
            .flat_map(|it| &it.reasons)
            .unique_by(|it| &it.text)
            .map(|it| super::Reason { trial: None, text: it.text.clone() })
            .collect(),
        ..parts[0].meta.clone()
    };
    meta.settings.shift_remove("part");
    meta.settings
        .insert("is-whole".to_owned(), metas().all(|it| it.setting("is-whole").as_deref() == Some("true")).into());
    RunWriter::check(results)?;
    let writer = RunWriter::create(results, &mut meta, &[])?;
    let mut offset = 0;
    for (number, part) in (1..).zip(&parts) {
        let mut last = 0;
        let mut moved = |trial: u32| {
            last = last.max(trial);
            trial + offset
        };
        for it in &part.trials {
            writer.add_summary(&Summary { trial: moved(it.trial), run: meta.id.clone(), ..it.clone() });
        }
        part.each(|it: AppTrial| writer.add(&AppTrial { trial: moved(it.trial), ..it }))?;
        part.each(|it: Step| writer.add(&Step { trial: moved(it.trial), ..it }))?;
        part.each(|it: PairRow| writer.add(&PairRow { trial: moved(it.trial), ..it }))?;
        part.each(|it: RaceRow| writer.add(&RaceRow { trial: moved(it.trial), ..it }))?;
        part.each(|it: RaceStep| writer.add(&RaceStep { trial: moved(it.trial), ..it }))?;
        part.each(|it: Difference| writer.add(&Difference { trial: moved(it.trial), ..it }))?;
        part.each(|it: Check| writer.add(&it))?;
        part.each(|it: NotTried| writer.add(&it))?;
        offset += last;
        for path in part.folder.join(OUTPUT_FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let name = format!("part-{number}-{}", path.file_stem().unwrap_or_default().to_string_lossy());
            writer
                .create_output(&name)?
                .append(&std::fs::read(&path).or_mistake(format!("cannot read {}", path.display()))?);
        }
    }
    for finding in findings(&parts)?.iter() {
        writer.add(finding);
    }
    for route in routes(&parts)?.iter() {
        writer.add(route);
    }
    writer.save_meta(&meta).map(|()| (writer.folder().to_owned(), meta.verdict))
}

fn all<R: Record>(parts: &[SavedRun]) -> Result<Vec<R>> {
    parts.iter().map(SavedRun::all).flatten_ok().collect()
}

fn findings(parts: &[SavedRun]) -> Result<Vec<Finding>> {
    let faults = all::<AppTrial>(parts)?.into_iter().map(|it| ((it.finding, it.detail), it.culprit));
    let schedules = all::<RaceRow>(parts)?.into_iter().map(|it| ((it.finding, it.detail), it.culprit));
    let culprits: HashMap<_, _> = faults.chain(schedules).rev().collect();
    let mut findings: IndexMap<String, Finding> = IndexMap::new();
    for finding in all::<Finding>(parts)? {
        findings.entry(finding.finding.clone()).and_modify(|known| known.trials += finding.trials).or_insert(finding);
    }
    let blamed = |it: Finding| {
        let culprit = culprits.get(&(it.finding.clone(), it.detail.clone())).unwrap_or(&it.finding).clone();
        (it, culprit)
    };
    Ok(by_cause(findings.into_values().map(blamed).collect()))
}

fn routes(parts: &[SavedRun]) -> Result<Vec<RouteRow>> {
    let faults = all::<AppTrial>(parts)?;
    let findings = all::<Finding>(parts)?;
    let joined = |(route, rows): (String, Vec<RouteRow>)| {
        let of_faults = faults.iter().filter(|it| it.route == route && !it.finding.is_empty()).map(|it| &it.finding);
        let of_pairs = findings.iter().filter(|it| it.routes().contains(route.as_str())).map(|it| &it.finding);
        let sum = |figure: fn(&RouteRow) -> u64| rows.iter().map(figure).sum();
        RouteRow {
            requests: rows[0].requests,
            faults: sum(|it| it.faults),
            pairs: sum(|it| it.pairs),
            schedules: sum(|it| it.schedules),
            findings: of_faults.chain(of_pairs).unique().count() as u64,
            not_tried: rows.iter().map(|it| &it.not_tried).filter(|it| !it.is_empty()).unique().join("; "),
            route,
        }
    };
    Ok(all::<RouteRow>(parts)?
        .into_iter()
        .into_group_map_by(|it| it.route.clone())
        .into_iter()
        .sorted_by_key(|it| it.0.clone())
        .map(joined)
        .collect())
}
