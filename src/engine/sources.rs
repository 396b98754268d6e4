//! Carries the lines of source from the one repeat that has located its commands to the trial that is judged.
//!
//! Locating slows a program down, so the repeat decides nothing.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use crate::trace::Trace;
use crate::trace::step::{Fate, SourceLine, Step};

/// By actor and shape, in the order of the commands.
pub struct Sources(HashMap<(usize, u64), Vec<Option<Rc<SourceLine>>>>);

fn key(step: &Step) -> (usize, u64) {
    (step.actor, step.request.shape)
}

/// How often a driver sends a lost command again is a matter of time.
fn is_the_programs(step: &Step) -> bool {
    !matches!(step.fate, Fate::Again(_))
}

impl Sources {
    pub fn of(located: &Trace) -> Self {
        let steps = located.steps.iter().filter(|step| is_the_programs(step));
        Self(steps.map(|step| (key(step), step.source.clone())).into_group_map())
    }

    /// A step gets none where commands of its shape come from several lines, and the two trials differ in them.
    pub fn put_on(&self, trace: &mut Trace) {
        let steps = trace.steps.iter_mut().filter(|step| is_the_programs(step));
        for (key, steps) in steps.into_group_map_by(|step| key(step)) {
            let Some(sources) = self.0.get(&key) else { continue };
            let is_in_step = sources.len() == steps.len();
            let has_one_line = sources.iter().map(|it| it.as_ref().map(|it| &it.location)).all_equal();
            for (at, step) in steps.into_iter().enumerate().filter(|_| is_in_step || has_one_line) {
                step.source = sources.get(at).unwrap_or(&sources[0]).clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Location;
    use crate::trace::step::Edit;

    fn reads(lines: &[Option<usize>]) -> Trace {
        let source =
            |line| SourceLine { location: Location { file: "a".into(), line, is_near: false }, text: String::new() };
        let read = |line: &Option<usize>| Step {
            source: line.map(|line| source(line).into()),
            ..Step::made(0, "app.a", Edit::None, Vec::new())
        };
        Trace { steps: lines.iter().map(read).collect(), ..Trace::default() }
    }

    fn carried(located: &[usize], count: usize) -> Vec<Option<usize>> {
        let mut trace = reads(&vec![None; count]);
        Sources::of(&reads(&located.iter().copied().map(Some).collect_vec())).put_on(&mut trace);
        trace.steps.iter().map(|step| step.source.as_ref().map(|it| it.location.line)).collect()
    }

    #[test]
    fn a_line_is_carried_over_only_where_it_is_sure() {
        assert_eq!(carried(&[3, 7], 2), [Some(3), Some(7)]);
        assert_eq!(carried(&[3, 3], 3), [Some(3); 3]);
        assert_eq!(carried(&[3, 7], 1), [None]);
    }
}
