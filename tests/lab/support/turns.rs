//! Limits how many tests use servers at once.

use std::cell::OnceCell;
use std::sync::{Condvar, Mutex};

/// How much of the machine a test takes.
#[derive(Clone, Copy)]
pub enum Weight {
    /// It mostly waits, for a program or for members.
    Light = 1,
    /// It may run a load, or depend on how fast a cluster is.
    Heavy = 3,
}

const ROOM: usize = 6;
/// The weight in use, the tickets given out, and the ticket whose turn it is.
static STATE: Mutex<[usize; 3]> = Mutex::new([0; 3]);
static CHANGED: Condvar = Condvar::new();

struct Turn(usize);

impl Drop for Turn {
    fn drop(&mut self) {
        STATE.lock().unwrap()[0] -= self.0;
        CHANGED.notify_all();
    }
}

/// Waits for room, which the test then keeps until its thread ends.
pub fn take(weight: Weight) {
    thread_local!(static TURN: OnceCell<Turn> = const { OnceCell::new() });
    let wait = || {
        let mut state = STATE.lock().unwrap();
        let weight = weight as usize;
        let ticket = state[1];
        state[1] += 1;
        let mut state = CHANGED.wait_while(state, |[used, _, next]| *next != ticket || *used + weight > ROOM).unwrap();
        state[0] += weight;
        state[2] = ticket + 1;
        CHANGED.notify_all();
        Turn(weight)
    };
    TURN.with(|turn| _ = turn.get_or_init(wait));
}
