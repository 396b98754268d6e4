//! The steps of a finding: those that matter, or all of them.

use itertools::Itertools;

use super::block::{StepRow, Steps};
use crate::results::{FindingStep, Role, StepKind};
use crate::text::{counted, with_short_ids};

/// Of those that matter, so many are shown on each side of the command to change.
const MOST_STEPS: usize = 10;
const RESENT: &str = ", also when the driver resends it";

fn actors(steps: &[FindingStep]) -> Vec<String> {
    steps.iter().map(|step| step.actor.clone()).sorted().dedup().collect()
}

fn row(step: &FindingStep, text: String, actors: &[String]) -> StepRow {
    StepRow {
        actor: actors.iter().position(|name| *name == step.actor).unwrap_or_default(),
        text,
        location: step.location.as_ref().map(ToString::to_string).unwrap_or_default(),
        is_blamed: step.role == Role::Blamed,
        is_folded: false,
    }
}

pub fn whole(steps: &[FindingStep]) -> Steps {
    let actors = actors(steps);
    let text = |it: &FindingStep| {
        let resent = if it.role == Role::Resend { "the driver resends " } else { "" };
        if it.result.is_empty() { it.command.clone() } else { format!("{resent}{} → {}", it.command, it.result) }
    };
    Steps { rows: steps.iter().map(|step| row(step, text(step), &actors)).collect(), actors }
}

/// The step that has met their fault tells of them.
fn without_resends(steps: &[FindingStep]) -> Vec<FindingStep> {
    let mut all: Vec<FindingStep> = Vec::new();
    for step in steps {
        if step.role != Role::Resend {
            all.push(step.clone());
        } else if let Some(first) = all.iter_mut().rfind(|it| it.actor == step.actor && it.result == step.result)
            && !first.brief.ends_with(RESENT)
        {
            first.brief += RESENT;
        }
    }
    all
}

/// Between two steps that matter, each actor's others are one line.
pub fn folded(steps: &[FindingStep]) -> Steps {
    let actors = actors(steps);
    let steps = without_resends(steps);
    let steps = steps.iter().collect_vec();
    let matters = |step: &&FindingStep| step.role != Role::None && step.kind != StepKind::End;
    let mattering = steps.iter().positions(matters).collect_vec();
    let blamed = mattering.iter().position(|at| steps[*at].role == Role::Blamed).unwrap_or_default();
    let shown = mattering.iter().skip(blamed.saturating_sub(MOST_STEPS)).take(2 * MOST_STEPS + 1).collect_vec();
    let is_shown = |(at, step): &(usize, &&FindingStep)| step.kind == StepKind::End || shown.contains(&at);
    let mut rows = Vec::new();
    for (is_shown, run) in &steps.iter().enumerate().chunk_by(is_shown) {
        let run = run.map(|(_, step)| *step).collect_vec();
        if is_shown {
            rows.extend(run.iter().map(|step| row(step, with_short_ids(&step.brief), &actors)));
            continue;
        }
        for (actor, name) in actors.iter().enumerate() {
            let own = run.iter().filter(|step| step.actor == *name);
            let (reads, others): (Vec<&&FindingStep>, Vec<_>) = own.partition(|step| step.kind == StepKind::Read);
            let noun = if others.iter().all(|step| step.kind.is_write()) { "write" } else { "other command" };
            let counts = [(reads.len(), "read"), (others.len(), noun)].into_iter().filter(|(count, _)| *count > 0);
            let counts = counts.map(|(count, noun)| counted(count as u64, noun)).join(", ");
            if !counts.is_empty() {
                let text = format!("… {counts}");
                rows.push(StepRow { actor, text, location: String::new(), is_blamed: false, is_folded: true });
            }
        }
    }
    Steps { actors, rows }
}
