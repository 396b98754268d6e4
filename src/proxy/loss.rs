//! Drivers resend a command that got no reply. The resends are lost as well, so that the error reaches the program.

use std::time::{Duration, Instant};

use super::Command;
use crate::mongo::value::raw_integer;
use crate::results::AppFault;
use crate::trace::step::Request;

/// A driver's `maxTimeMS` is what is left of its timeout less a round trip, so it may send once more after that.
const MARGIN: Duration = Duration::from_millis(250);

pub struct Loss {
    pub fault: AppFault,
    command: Key,
    until: Instant,
    /// Without a timeout, a driver sends a read or a commit only once more.
    resends: u32,
}

/// A session, the number of a write or a transaction, and for a read its identity.
#[derive(PartialEq)]
struct Key(Option<Vec<u8>>, Option<i64>, Option<u64>, bool);

fn key(command: &Command, request: &Request) -> Key {
    let number = command.transaction().map(|(_, number)| number);
    let session = command.session().filter(|_| number.is_some()).map(<[u8]>::to_vec);
    Key(session, number, number.is_none().then_some(request.identity), command.is_commit())
}

impl Loss {
    /// No loss lasts longer than `longest`. There is none if the driver does not send such a command again.
    pub fn after(fault: AppFault, command: &Command, request: &Request, longest: Duration) -> Option<Self> {
        let (lasts, resends) = match raw_integer(command.body, "maxTimeMS") {
            _ if command.is_write() => (command.transaction().map(|_| longest)?, u32::MAX),
            0 => (longest, 1),
            millis => (longest.min(Duration::from_millis(millis) + MARGIN), u32::MAX),
        };
        Some(Self { fault, command: key(command, request), until: Instant::now() + lasts, resends })
    }

    pub fn takes(&mut self, command: &Command, request: &Request) -> bool {
        let is_lost = self.resends > 0 && Instant::now() < self.until && key(command, request) == self.command;
        self.resends -= u32::from(is_lost);
        is_lost
    }
}
