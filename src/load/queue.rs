//! Lets requests that share a key take turns, whichever threads they are on.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// An instance of the service, and a key.
type Key = (u32, String);
type ByKey = HashMap<Key, Arc<Mutex<()>>>;

#[derive(Clone, Default)]
pub struct Queues(Arc<std::sync::Mutex<ByKey>>);

pub struct Turn<'a> {
    queues: &'a Queues,
    keys: Vec<Key>,
    held: Vec<OwnedMutexGuard<()>>,
}

impl Queues {
    fn by_key(&self) -> MutexGuard<'_, ByKey> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Everybody takes keys in one order, so nobody can deadlock. Instances do not know of each other.
    pub async fn turn(&self, instance: u32, mut keys: Vec<String>) -> Turn<'_> {
        keys.sort();
        keys.dedup();
        let mut turn =
            Turn { queues: self, keys: keys.into_iter().map(|key| (instance, key)).collect(), held: Vec::new() };
        for key in &turn.keys {
            let queue = self.by_key().entry(key.clone()).or_default().clone();
            turn.held.push(queue.lock_owned().await);
        }
        turn
    }
}

impl Drop for Turn<'_> {
    /// Forgets the keys that nobody waits for, so that memory does not grow with the run.
    fn drop(&mut self) {
        self.held.clear();
        let mut queues = self.queues.by_key();
        for key in &self.keys {
            if queues.get(key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
                queues.remove(key);
            }
        }
    }
}
