//! A file for each fault, with its undo and its proof that it fired.

mod context;
mod fail_command;
mod fail_point;
mod firings;
mod journal;
mod kill;
mod links;
mod lose_replies;
mod nodes;
mod pause;
mod set_parameter;
mod spec;
mod step_down;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio::sync::Mutex;

pub use context::FaultContext;
pub use journal::{Journal, Undo, end_sessions, replay};
pub use lose_replies::ReplyLosses;
pub use nodes::NodeRole;
pub use spec::{FAULTS, FaultSpec, Requires};

use self::fail_command::FailCommand;
use self::nodes::{Chosen, Nodes};
use self::spec::When;

use crate::problem::{Context, Place, Problem, Result};
use crate::results::{FAULT_LANE, Step, StepOutcome};

#[async_trait(?Send)]
pub trait Fault {
    /// As a timeline shows it.
    fn describe(&self) -> String;

    /// What has to come first, and is not yet the fault.
    async fn prepare(&self, _context: &FaultContext) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, context: &FaultContext) -> Result<()>;
    /// Must cope with a `prepare` or an `apply` that failed half-way.
    async fn undo(&self, context: &FaultContext) -> Result<()>;

    /// Asked after `undo`. A fault that acts at once has fired when `apply` succeeds.
    fn has_fired(&self) -> bool {
        true
    }

    /// Asks the servers whether it has fired. A member that is paused or killed cannot be asked afterwards.
    async fn look(&self, _context: &FaultContext) {}
}

/// The faults of one trial.
pub struct Faults {
    pub context: FaultContext,
    made: RefCell<Vec<Rc<Injected>>>,
    /// Held while a fault is applied or undone.
    busy: Arc<Mutex<()>>,
    /// The server has room for one. With it, the number by which to undo it.
    fail_command: RefCell<Option<(Rc<FailCommand>, usize)>>,
}

struct Injected {
    fault: Rc<dyn Fault>,
    began: Cell<Instant>,
    place: Option<Place>,
    is_applied: Cell<bool>,
    is_undone: Cell<bool>,
}

impl Faults {
    pub fn new(context: FaultContext) -> Self {
        Self { context, made: RefCell::default(), busy: Arc::default(), fail_command: RefCell::default() }
    }

    /// Runs `work` to its end even if the caller stops waiting, so that no fault is left half made.
    async fn surely<T: 'static>(&self, work: impl Future<Output = Result<T>> + 'static) -> Result<T> {
        let turn = self.busy.clone().lock_owned().await;
        tokio::task::spawn_local(async move { (work.await, turn).0 }).await.or_trouble("a fault failed")?
    }

    /// Returns the number by which to undo it.
    async fn inject(self: &Rc<Self>, fault: Rc<dyn Fault>, place: Option<Place>) -> Result<usize> {
        let faults = self.clone();
        self.surely(async move {
            let made = Rc::new(Injected {
                fault,
                began: Instant::now().into(),
                place,
                is_applied: Default::default(),
                is_undone: Default::default(),
            });
            let number = faults.made.borrow().len();
            faults.made.borrow_mut().push(made.clone());
            faults.context.active.borrow_mut().push(made.fault.clone());
            made.fault.prepare(&faults.context).await?;
            made.began.set(Instant::now());
            made.fault.apply(&faults.context).await?;
            made.is_applied.set(true);
            Ok(number)
        })
        .await
    }

    /// Does nothing the second time.
    pub async fn undo(self: &Rc<Self>, number: usize) -> Result<()> {
        let faults = self.clone();
        let made = self.made.borrow()[number].clone();
        self.surely(async move { if made.is_undone.replace(true) { Ok(()) } else { made.undo(&faults.context).await } })
            .await
    }

    pub async fn has_fired(&self, number: usize) -> bool {
        let fault = self.made.borrow()[number].fault.clone();
        fault.look(&self.context).await;
        fault.has_fired()
    }

    /// Undoes every fault, the latest first, whether or not one of them fails.
    pub async fn undo_all(self: &Rc<Self>) -> Result<()> {
        let mut result = Ok(());
        drop(self.busy.lock().await);
        let count = self.made.borrow().len();
        for number in (0..count).rev() {
            result = result.and(self.undo(number).await);
        }
        result
    }

    /// Whether any fault has taken effect so far.
    pub fn any(&self) -> bool {
        self.made.borrow().iter().any(|made| made.is_applied.get())
    }
}

impl Injected {
    async fn undo(&self, context: &FaultContext) -> Result<()> {
        let ended = Instant::now();
        let undone = self.fault.undo(context).await;
        context.active.borrow_mut().retain(|fault| !Rc::ptr_eq(fault, &self.fault));
        let what = self.fault.describe();
        let outcome = match (self.is_applied.get(), self.fault.has_fired()) {
            (false, _) => StepOutcome::Error,
            (true, true) => StepOutcome::Ok,
            (true, false) => {
                let reason = Problem::inconclusive(format!("a fault never fired: {what}")).at(self.place.clone());
                context.log.doubt(reason.to_string());
                StepOutcome::Unfinished
            }
        };
        let step = context.log.step(FAULT_LANE, what, self.began.get()..ended, self.place.as_ref());
        context.log.writer.add(&Step { outcome, ..step });
        undone
    }
}
