//! Makes one run of the parts of `lab api --part`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use super::records::*;
use super::writer::{META_FILE, OUTPUT_FOLDER};
use super::{IS_WHOLE, LOOKED_FOR, RouteFacts, SEVERITY, WorkKind};
use super::{Meta, Record, RunWriter, SavedRun, Summary, Verdict, by_cause, save_route_table, summary};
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

/// The merged run would lack what a table has lost, and could pass for one with no finding.
fn require_whole_tables(part: &SavedRun) -> Result<()> {
    let damaged = |file: &str, lack: String| {
        Problem::mistake(format!("{} is damaged: it lacks {lack}", part.folder.join(file).display()))
            .help("get that part's folder again, or run the part again")
    };
    for file in [summary::FILE, Finding::FILE, AppTrial::FILE, RaceRow::FILE, CoverageRow::FILE, GapRow::FILE] {
        if part.folder.join(file).metadata().is_ok_and(|it| it.len() == 0) {
            return Err(damaged(file, "even its header".to_owned()));
        }
    }
    if part.meta.is_cut_short() || part.meta.verdict == Verdict::Interrupted {
        return Ok(());
    }
    let faults = part.all::<AppTrial>()?.into_iter().map(|it| (it.trial, it.finding));
    let schedules = part.all::<RaceRow>()?.into_iter().map(|it| (it.trial, it.finding));
    let trials: HashSet<u32> = part.trials.iter().map(|it| it.trial).collect();
    let findings: HashSet<String> = part.all::<Finding>()?.into_iter().map(|it| it.finding).collect();
    for (trial, finding) in faults.chain(schedules) {
        if !trials.contains(&trial) {
            return Err(damaged(summary::FILE, format!("trial {trial}")));
        }
        if !finding.is_empty() && !findings.contains(&finding) {
            return Err(damaged(Finding::FILE, finding));
        }
    }
    if part.has_coverage() && part.all::<CoverageRow>()?.is_empty() {
        return Err(damaged(CoverageRow::FILE, "all its rows".to_owned()));
    }
    Ok(())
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
        require_whole_tables(&run)?;
        if let Some(other) = parts.values().next() {
            // A part that ended before it had a plan says why.
            let differs =
                |name: &&str| [&run, other].map(|it| it.meta.setting(name)).into_iter().flatten().unique().count() > 1;
            let how = match ["command", "faults", SEVERITY, "work"].into_iter().find(differs) {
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
    meta.settings.insert(IS_WHOLE.to_owned(), metas().all(|it| it.setting(IS_WHOLE).as_deref() == Some("true")).into());
    // A part has looked for whatever it knows of no reason to have missed.
    if let Some(serde_json::Value::Array(ids)) = meta.settings.get_mut(LOOKED_FOR) {
        ids.retain(|id| metas().all(|it| it.setting_values(LOOKED_FOR).iter().any(|own| id == own)));
    }
    RunWriter::check(results)?;
    let writer = RunWriter::create(results, &mut meta, &[])?;
    let mut offset = 0;
    let mut offsets = Vec::new();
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
        part.each(|it: Check| writer.add(&Check { trial: if it.trial == 0 { 0 } else { moved(it.trial) }, ..it }))?;
        part.each(|it: NotTried| writer.add(&it))?;
        offsets.push(offset);
        offset += last;
        for path in part.folder.join(OUTPUT_FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let name = format!("part-{number}-{}", path.file_stem().unwrap_or_default().to_string_lossy());
            writer
                .create_output(&name)?
                .append(&std::fs::read(&path).or_mistake(format!("cannot read {}", path.display()))?);
        }
    }
    save_findings(&parts, &offsets, &writer)?;
    for row in coverage(&parts)? {
        writer.add(&row);
    }
    for gap in all::<GapRow>(&parts)?.into_iter().unique_by(|it| it.gap.clone()) {
        writer.add(&gap);
    }
    let mut routes: BTreeMap<String, RouteFacts> = BTreeMap::new();
    for row in all::<RouteRow>(&parts)? {
        let facts = routes.entry(row.route).or_default();
        *facts = RouteFacts { requests: row.requests, twice: row.twice.max(facts.twice) };
    }
    save_route_table(&writer, &routes)?;
    writer.save_meta(&meta).map(|()| (writer.folder().to_owned(), meta.verdict))
}

fn all<R: Record>(parts: &[SavedRun]) -> Result<Vec<R>> {
    parts.iter().map(SavedRun::all_if_saved).flatten_ok().collect()
}

/// `offsets` are what has been added to the numbers of each part's trials.
fn save_findings(parts: &[SavedRun], offsets: &[u32], writer: &RunWriter) -> Result<()> {
    // In a run of release 0.1.0, only its trials have a finding's culprit.
    let faults = all::<AppTrial>(parts)?.into_iter().map(|it| ((it.finding, it.detail), it.culprit));
    let schedules = all::<RaceRow>(parts)?.into_iter().map(|it| ((it.finding, it.detail), it.culprit));
    let culprits: HashMap<_, _> = faults.chain(schedules).rev().collect();
    // Each with the part that speaks for it.
    let mut findings: IndexMap<String, (usize, Finding)> = IndexMap::new();
    for (at, part) in parts.iter().enumerate() {
        for mut finding in part.all_if_saved::<Finding>()? {
            let id = finding.finding.clone();
            finding.trial = finding.trial.map(|trial| trial + offsets[at]);
            if finding.culprit.is_empty() {
                finding.culprit = culprits.get(&(id.clone(), finding.detail.clone())).unwrap_or(&id).clone();
            }
            let trials = finding.trials + findings.get(&id).map_or(0, |(_, known)| known.trials);
            if findings.get(&id).is_none_or(|(_, known)| finding.weight() > known.weight()) {
                findings.insert(id.clone(), (at, finding));
            }
            findings[&id].1.trials = trials;
        }
    }
    for (at, part) in parts.iter().enumerate() {
        let speaks_for = |id: &String| findings.get(id).is_some_and(|(speaker, _)| *speaker == at);
        for request in part.all_if_saved::<FindingRequest>()?.iter().filter(|it| speaks_for(&it.finding)) {
            writer.add(request);
        }
        for step in part.all_if_saved::<FindingStep>()?.iter().filter(|it| speaks_for(&it.finding)) {
            writer.add(step);
        }
    }
    for finding in by_cause(findings.into_values().map(|(_, finding)| finding).collect()) {
        writer.add(&finding);
    }
    Ok(())
}

/// The parts share no work but the recording of the suite, which each of them makes.
fn coverage(parts: &[SavedRun]) -> Result<Vec<CoverageRow>> {
    let (suites, others): (Vec<_>, Vec<_>) =
        all::<CoverageRow>(parts)?.into_iter().partition(|row| row.kind == WorkKind::Suite);
    Ok(suites.into_iter().max_by_key(|row| row.state).into_iter().chain(others).collect())
}
