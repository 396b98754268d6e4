//! Drivers resend a command that got no reply. The resends are lost as well, so that the error reaches the program.
//!
//! A driver without a timeout resends once. One with a timeout, and Go's with any deadline, resends until the time is up.

use std::time::{Duration, Instant};

use super::Command;
use crate::mongo::value::raw_integer;
use crate::results::AppFault;
use crate::trace::step::Request;

/// A driver's `maxTimeMS` is what is left of its timeout less a round trip, so it may send once more after that.
const MARGIN: Duration = Duration::from_millis(250);
/// Go's driver resends at once, which would be thousands of times. So its losses come at pauses that double.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Loss {
    pub fault: AppFault,
    command: Key,
    session: Option<Vec<u8>>,
    resends: Resends,
    until: Instant,
    /// `until` is where `lab` stops waiting, and not where the driver does.
    is_cut_short: bool,
    lost: u32,
}

#[derive(Clone, Copy)]
enum Resends {
    /// What follows is the program's own retry, or that of `withTransaction`.
    One,
    /// A read has no number to know it by. Its resends keep its session, while a program's own retry mostly gets another,
    /// since a driver drops a session of its own that has lost a connection.
    InItsSession,
    All,
}

/// What becomes of a command that follows a loss.
#[derive(Clone, Copy, PartialEq)]
pub enum Resend {
    /// Its connection closes after the pause.
    Lost { pause: Duration },
    /// It passes, so the error will not reach the program.
    Outlasts,
}

/// How long resends are lost.
#[derive(Clone, Copy)]
pub struct Patience {
    /// For a driver whose timeout is too long to wait for.
    pub least: Duration,
    /// The longest timeout that is waited for.
    pub most: Duration,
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
    /// There is none if the driver does not send such a command again.
    pub fn after(fault: AppFault, command: &Command, request: &Request, patience: Patience) -> Option<Self> {
        if command.is_write() && command.transaction().is_none() {
            return None;
        }
        let timeout = Duration::from_millis(raw_integer(command.body, "maxTimeMS"));
        // Go's driver does not tell its deadline in a read that opens a cursor.
        let may_have_a_timeout = !timeout.is_zero() || command.is_from_go && !command.is_commit();
        let resends = if command.is_write() || command.is_commit() && may_have_a_timeout {
            Resends::All
        } else if may_have_a_timeout {
            Resends::InItsSession
        } else {
            Resends::One
        };
        let (lasts, is_cut_short) = if timeout.is_zero() {
            (patience.most.max(patience.least), true)
        } else if timeout <= patience.most {
            (timeout + MARGIN, false)
        } else {
            (patience.least, true)
        };
        Some(Self {
            fault,
            command: key(command, request),
            session: command.session().map(<[u8]>::to_vec),
            resends,
            until: Instant::now() + lasts,
            is_cut_short,
            lost: 0,
        })
    }

    /// `None` if it is no resend of the driver's.
    pub fn meets(&mut self, command: &Command, request: &Request) -> Option<Resend> {
        let is_a_resend = match self.resends {
            Resends::One => self.lost == 0,
            Resends::InItsSession => self.lost == 0 || self.session.as_deref() == command.session(),
            Resends::All => true,
        };
        if !is_a_resend || key(command, request) != self.command {
            return None;
        }
        if Instant::now() >= self.until {
            return self.is_cut_short.then_some(Resend::Outlasts);
        }
        self.lost += 1;
        Some(Resend::Lost { pause: pause(self.lost) })
    }
}

/// The first resend, which most drivers stop at, is lost at once.
fn pause(resend: u32) -> Duration {
    match resend.checked_sub(2) {
        None => Duration::ZERO,
        Some(doublings) => FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_PAUSE),
    }
}
