//! The findings of a run of `lab api` 0.1.0, which saved no severity, location or body. They are told from their trials.

use itertools::Itertools;

use super::told::{causes, mark, what};
use super::{Block, Table, app, race};
use crate::problem::Result;
use crate::results::{AppTrial, Difference, Finding, PairRow, RaceRow, RaceStep, SavedRun, Step};
use crate::text::shortened;

const MOST_LISTED: usize = 12;

/// A table of the causes, and the blocks that tell them.
pub fn blocks(run: &SavedRun, findings: &[Finding]) -> Result<(Block, Vec<Block>)> {
    let saved = Saved {
        faults: run.all()?,
        steps: run.steps()?,
        pairs: run.all()?,
        schedules: run.all()?,
        race_steps: run.all()?,
        differences: run.all()?,
    };
    let causes = causes(findings);
    let row = |cause: &Vec<&Finding>| {
        let more = if cause.len() > 1 { format!(" (and {} more)", cause.len() - 1) } else { String::new() };
        vec![cause[0].finding.clone(), what(cause[0]) + &more, gist(cause[0], &saved.differences)]
    };
    let table = Table::new(["finding", "where", "what differs"], causes.iter().map(row));
    Ok((Block::Table(table), causes.iter().flat_map(|cause| saved.tell(cause)).collect()))
}

/// What differs, without the order or the calls that it is held against.
fn gist(finding: &Finding, differences: &[Difference]) -> String {
    let first = differences.iter().find(|it| it.finding == finding.finding);
    shortened(
        &first.map_or(finding.detail.clone(), |it| {
            Difference { document: shortened(&it.document, 28), ..it.clone() }.to_string()
        }),
        80,
    )
}

struct Saved {
    faults: Vec<AppTrial>,
    steps: Vec<Step>,
    pairs: Vec<PairRow>,
    schedules: Vec<RaceRow>,
    race_steps: Vec<RaceStep>,
    differences: Vec<Difference>,
}

impl Saved {
    /// The simplest trial of the first finding, and the routes of the others.
    fn tell(&self, cause: &[&Finding]) -> Vec<Block> {
        let first = cause[0];
        let id = &cause[0].finding;
        let mut headline = mark(first).on(format!("{id}: {}", what(first)));
        headline.details.extend(
            cause[1..].iter().take(MOST_LISTED).map(|it| format!("the same cause in {}: {}", it.finding, what(it))),
        );
        headline.details.extend(
            cause
                .get(MOST_LISTED + 1..)
                .filter(|it| !it.is_empty())
                .map(|it| format!("and in {} more, in findings.csv", it.len())),
        );
        let differences =
            |trial| self.differences.iter().filter(|it| it.trial == trial && it.finding == *id).cloned().collect_vec();
        let mut blocks = vec![Block::Anchor(format!("cause-{}", first.cause))];
        let repeat = format!("repeat it: add --only {id}");
        let of_faults = || self.faults.iter().filter(|it| it.finding == *id);
        let with_steps = self.schedules.iter().filter(|it| it.finding == *id).find_map(|row| {
            let steps = self
                .race_steps
                .iter()
                .filter(|it| (it.trial, &it.schedule) == (row.trial, &row.schedule))
                .cloned()
                .collect_vec();
            (!steps.is_empty() && row.cause.is_some() != first.remedy.is_empty()).then_some((row, steps))
        });
        if let Some(trial) = of_faults().find(|it| it.detail == first.detail).or(of_faults().next()) {
            let routes = of_faults().map(|it| &it.route).unique().collect_vec();
            if routes.len() > 1 {
                headline.details.push(format!("on {}", routes.iter().join(", ")));
            }
            let remedy = (!first.remedy.is_empty()).then(|| format!("remedy: {}", first.remedy));
            blocks.extend([
                Block::Marks(vec![headline]),
                app::around_the_fault(&self.steps, trial.trial),
                Block::PageTable(app::differences_table(&differences(trial.trial), "with no fault")),
                Block::Text(
                    [format!("it {}: {}", trial.answer, trial.detail)]
                        .into_iter()
                        .chain(remedy)
                        .chain([repeat])
                        .collect(),
                ),
            ]);
        } else if let Some((row, steps)) = with_steps {
            let requests =
                self.pairs.iter().filter(|pair| pair.trial == row.trial).flat_map(|pair| [&pair.first, &pair.second]);
            headline.details.extend((1..).zip(requests).map(|(number, line)| format!("request {number}: {line}")));
            blocks.push(Block::Marks(vec![headline]));
            blocks.extend(race::story(row, &steps, &differences(row.trial), [repeat]));
        } else {
            blocks.extend([Block::Marks(vec![headline]), Block::Text(vec![first.detail.clone(), repeat])]);
        }
        blocks
    }
}
