//! The hooks that `lab` loads into the Node and Python processes of a test suite, and its side of their protocol.
//!
//! A hook reports each request that a test sends to an app in its own process, pauses there if it is told to, serves
//! trials, and marks each command with the request that sent it. It neither plans nor judges.

mod install;
mod pause;
mod protocol;
mod switch;

pub use install::{Hooks, Listener, Settings};
pub use pause::Pause;
pub use protocol::{Channel, Opening, Sender, Serving, Test};
pub use switch::Switch;
