//! Lets requests that share a key take turns.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct Queues(RefCell<HashMap<String, Arc<Mutex<()>>>>);

pub struct Turn<'a> {
    queues: &'a Queues,
    keys: Vec<String>,
    held: Vec<OwnedMutexGuard<()>>,
}

impl Queues {
    /// Everybody takes keys in one order, so nobody can deadlock.
    pub async fn turn(&self, mut keys: Vec<String>) -> Turn<'_> {
        keys.sort();
        keys.dedup();
        let mut turn = Turn { queues: self, keys, held: Vec::new() };
        for key in &turn.keys {
            let queue = self.0.borrow_mut().entry(key.clone()).or_default().clone();
            turn.held.push(queue.lock_owned().await);
        }
        turn
    }
}

impl Drop for Turn<'_> {
    /// Forgets the keys that nobody waits for, so that memory does not grow with the run.
    fn drop(&mut self) {
        self.held.clear();
        let mut queues = self.queues.0.borrow_mut();
        for key in &self.keys {
            if queues.get(key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
                queues.remove(key);
            }
        }
    }
}
