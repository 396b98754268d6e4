//! The hooks that `lab` loads into the user's Node and Python processes, and its side of their protocol.
//!
//! A hook says which line of the user's code has sent each command. In a test suite, it also reports each request that
//! a test sends to an app in its own process, pauses there if it is told to, serves trials, and marks each command with
//! the request that sent it. It neither plans nor judges.

mod install;
mod locator;
mod pause;
mod protocol;
mod switch;
mod test_names;

pub use install::{Hooks, Listener, Settings, remove_those_of};
pub use locator::Locator;
pub use pause::Pause;
pub use protocol::{Channel, Opening, Sender, Serving, Test};
pub use switch::Switch;
pub use test_names::TestNames;
