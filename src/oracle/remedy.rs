//! The cause of a finding, and what is to blame for it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Judgement;
use crate::results::{Cause, Difference, Location};
use crate::trace::Trace;

/// A cause that the trace shows.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub cause: Cause,
    /// Names the collection, the fields and the command.
    pub evidence: String,
    /// The collection and the fields to blame. Findings that share these and the cause have one fix.
    pub culprit: (String, BTreeSet<String>),
    /// The place in the trace of the command to change.
    pub step: Option<usize>,
}

impl Judgement {
    pub fn cause(&self) -> Option<Cause> {
        self.remedy.as_ref().map(|remedy| remedy.cause)
    }

    /// An ODM's `save` has no filter, operator or option that the user could change.
    pub fn fit_remedy_to_source(&mut self, trace: &Trace) {
        let Some(remedy) = &mut self.remedy else { return };
        let source = remedy.step.and_then(|at| trace.steps[at].source.as_ref()).filter(|it| !it.location.is_near);
        if source.is_some_and(|it| it.text.contains(".save")) {
            remedy.cause = match remedy.cause {
                Cause::StaleValue | Cause::WrittenBackWhole => Cause::StaleSave,
                Cause::UpsertAfterDelete => Cause::SaveAfterDelete,
                other => other,
            };
        }
    }

    /// The collection and the fields of the unique index that its remedy asks for.
    pub fn advised_index(&self) -> Option<&(String, BTreeSet<String>)> {
        self.remedy.as_ref().filter(|it| it.cause == Cause::NoUniqueIndex).map(|it| &it.culprit)
    }

    /// For where that index would refuse data that the user's own runs store.
    pub fn advise_without_an_index(&mut self) {
        if let Some(remedy) = &mut self.remedy {
            remedy.cause = Cause::CheckBeforeInsert;
        }
    }

    /// Findings that have the same have one fix.
    pub fn culprit(&self, location: Option<&Location>) -> String {
        let cause = self.cause().map_or(self.outcome.to_string(), |cause| cause.to_string());
        match location {
            Some(location) if !location.is_near => format!("{cause} {location}"),
            Some(location) => format!("{} {location}", self.culprit_in_the_data()),
            None => self.culprit_in_the_data(),
        }
    }

    fn culprit_in_the_data(&self) -> String {
        let field = |it: &Difference| format!("{}:{}", it.collection, crate::data::without_indexes(&it.field));
        match &self.remedy {
            Some(Remedy { cause, culprit: (collection, fields), .. }) if !collection.is_empty() => {
                format!("{cause} {collection}:{}", fields.iter().join(","))
            }
            _ if self.differences.is_empty() => format!("{} {}", self.outcome, self.detail),
            _ => format!("{} {}", self.outcome, self.differences.iter().map(field).sorted().dedup().join(",")),
        }
    }
}
