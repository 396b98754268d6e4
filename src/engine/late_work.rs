//! What the calls of each scene have been seen to cause after their replies. All copies of a service share it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

#[derive(Default)]
pub struct LateWork {
    /// How long the service has gone on working.
    lingers: RefCell<HashMap<usize, Duration>>,
    /// Whether background work has ever come, of the scenes in which it has been waited for.
    has_background_work: RefCell<HashMap<usize, bool>>,
}

impl LateWork {
    pub(super) fn linger(&self, scene: usize) -> Duration {
        self.lingers.borrow().get(&scene).copied().unwrap_or_default()
    }

    pub(super) fn note_linger(&self, scene: usize, time: Duration) {
        let longest = self.linger(scene).max(time);
        self.lingers.borrow_mut().insert(scene, longest);
    }

    pub(super) fn note_background_work(&self, scene: usize, has_come: bool) {
        *self.has_background_work.borrow_mut().entry(scene).or_default() |= has_come;
    }

    /// `controls` are the scenes in which its calls have run alone.
    pub(super) fn may_have_background_work(&self, scene: usize, controls: &[usize]) -> bool {
        let known = self.has_background_work.borrow();
        known.get(&scene) == Some(&true) || controls.iter().any(|control| known.get(control) != Some(&false))
    }
}
