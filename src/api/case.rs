//! The requests of one route that send the same commands. A few of them stand for all.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::sample::Sample;
use crate::oracle::Seen;
use crate::trace::step::Step;

const MOST_SAMPLES: usize = 2;
const MOST_OF_OTHER_FIELDS: usize = 5;

#[derive(Default)]
pub struct Case {
    pub samples: Vec<Rc<Sample>>,
    /// They only meet the first sample. A service that saves whole documents sends the same for a name as for an email.
    pub of_other_fields: Vec<Rc<Sample>>,
    /// Those that each of these has changed.
    fields: BTreeSet<BTreeSet<String>>,
}

impl Case {
    /// False if it is like those that are kept.
    pub fn add(&mut self, sample: &Rc<Sample>, steps: &[Step], seen: &Seen) -> bool {
        let writes = steps.iter().filter(|step| step.has_written()).flat_map(|step| &step.request.statements);
        let fields: BTreeSet<_> = writes.flat_map(|statement| seen.changed_by(statement)).collect();
        if self.samples.len() < MOST_SAMPLES {
            self.samples.push(sample.clone());
        } else if self.of_other_fields.len() < MOST_OF_OTHER_FIELDS && !self.fields.contains(&fields) {
            self.of_other_fields.push(sample.clone());
        } else {
            return false;
        }
        self.fields.insert(fields);
        true
    }
}
