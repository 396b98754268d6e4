//! All that a run of `lab api`, `lab app` or `lab race` has found and covered, and the verdict that follows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::{Findings, Only, Policy, Run, Stop};
use crate::coverage::{Coverage, GapCause};
use crate::problem::{Problem, Result};
use crate::results::{
    GAP, GapRow, IS_WHOLE, LOOKED_FOR, Meta, NotTried, RouteFacts, Routes, RunKind, Verdict, save_route_table,
};
use crate::saving::RunLog;

pub struct RunRecord {
    pub log: RunLog,
    /// Several races may add to them side by side.
    pub findings: Rc<RefCell<Findings>>,
    pub coverage: Coverage,
    /// What a program is known by, once that is known. `lab api` has none.
    pub program: Option<Routes>,
    /// Only `lab api` has any.
    pub routes: BTreeMap<String, RouteFacts>,
    command: RunKind,
}

impl RunRecord {
    pub fn start(results: &Path, meta: Meta, policy: Policy) -> Result<Self> {
        let command = meta.kind;
        let log = RunLog::start(results, meta, &[])?;
        Ok(Self {
            log,
            findings: Rc::new(Findings::new(policy).into()),
            coverage: Coverage::default(),
            program: None,
            routes: BTreeMap::new(),
            command,
        })
    }

    /// Saves the findings and the coverage. Gives what has cut the run short.
    pub fn close(&mut self, worked: Run<()>) -> Result<()> {
        let stopped = match worked {
            Err(Stop::OutOfTime) => {
                self.coverage.run_out_of_time();
                Ok(())
            }
            worked => worked.map_err(Stop::into_problem),
        };
        let findings = self.findings.borrow();
        findings.save(&self.log.writer);
        self.log.raise(findings.verdict());
        for row in self.coverage.rows() {
            self.log.writer.add(&row);
        }
        for (gap, text) in self.coverage.gaps_in_words() {
            let accepted = gap.cause.can_be_accepted() && findings.policy.accepts(&gap.id());
            // A problem that has ended the run is the reason for what is left.
            let has_its_reason = gap.cause == GapCause::Unfinished && stopped.is_err();
            if !accepted && !has_its_reason {
                self.log.doubt(text.clone());
            }
            self.log.writer.add(&NotTried { text });
            self.log.writer.add(&GapRow { gap: gap.id(), routes: gap.routes, reason: gap.reason, accepted });
        }
        for text in self.coverage.left_out_in_words() {
            self.log.writer.add(&NotTried { text });
        }
        self.log.set(IS_WHOLE, self.coverage.is_whole());
        self.log.set(LOOKED_FOR, if stopped.is_ok() { self.looked_for() } else { Vec::new() });
        stopped.and(self.save_routes()).and(self.require_the_wanted_finding())
    }

    /// Reads back all that has been saved.
    fn save_routes(&self) -> Result<()> {
        if self.command == RunKind::Api {
            save_route_table(&self.log.writer, &self.routes)?;
        }
        Ok(())
    }

    /// The accepted entries that this run would have met, were they still true.
    fn looked_for(&self) -> Vec<String> {
        let findings = self.findings.borrow();
        let policy = &findings.policy;
        let own = policy.accepted.iter().filter(|entry| entry.is_of(self.command, self.program.as_ref()));
        let would_show = |routes: Routes| self.coverage.would_show(&routes) && !findings.may_hide_one(&routes);
        // A route's gap may show in any of its pairs.
        let has_done_all = self.coverage.gaps().iter().all(|gap| gap.cause.can_be_accepted());
        let looked_for = own.filter(|entry| has_done_all || !entry.id.starts_with(GAP)).filter(|entry| {
            let routes = self.program.clone().or(entry.what.as_deref().map(Routes::parse));
            policy.can_give(&entry.id) && would_show(routes.unwrap_or_else(Routes::whole_service))
        });
        looked_for.map(|entry| entry.id.clone()).collect()
    }

    /// An id with a typing mistake must not pass for a finding that is fixed.
    fn require_the_wanted_finding(&self) -> Result<()> {
        let findings = self.findings.borrow();
        match &findings.policy.only {
            Some(Only { id, routes: None }) if !findings.has(id) && self.log.verdict() == Verdict::Held => {
                Err(Problem::mistake(format!("{id} is no finding of this run, of a saved run or of lab.toml"))
                    .help("the ids are in a run's findings.csv; if this one is fixed, run without --only"))
            }
            _ => Ok(()),
        }
    }
}
