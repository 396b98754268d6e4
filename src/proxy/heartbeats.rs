//! Says when a driver's monitor gets its next heartbeat.
//!
//! A driver that has lost a connection sends nothing more until its monitor has checked the server. PyMongo's monitor is
//! waiting for a heartbeat then, and looks up from that only every half second. So a loss brings the heartbeats forward.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// One that comes before the driver has noticed the loss does not help, so others follow, at pauses that double.
const FIRST_PAUSE: Duration = Duration::from_millis(3);
/// By then every driver has checked by itself.
const LONGEST_HURRY: Duration = Duration::from_millis(500);

/// Of one member.
#[derive(Default)]
pub struct Heartbeats {
    last_loss: Cell<Option<Instant>>,
    has_lost: Notify,
}

impl Heartbeats {
    pub fn note_a_loss(&self) {
        self.last_loss.set(Some(Instant::now()));
        self.has_lost.notify_waiters();
    }

    /// Waits until one is due. `usual` is the pause that the monitor has asked for.
    pub async fn next(&self, usual: Duration) {
        let since_the_loss = self.last_loss.get().map(|time| time.elapsed()).filter(|time| *time < LONGEST_HURRY);
        let pause = since_the_loss.map_or(usual, |time| time.max(FIRST_PAUSE));
        if tokio::time::timeout(pause, self.has_lost.notified()).await.is_ok() {
            tokio::time::sleep(FIRST_PAUSE).await;
        }
    }
}
