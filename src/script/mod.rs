//! Answers the calls of the functions that run once in a trial: their sessions, their background calls,
//! their faults and their timeline. It knows no JavaScript.

mod background;
mod call;
mod context;
mod host;
mod lab;
mod members;
mod server_log;
mod session;
mod sessions;
mod timeline;
mod waits;

pub use call::{Answer, Anywhere, Call, Hook, Host, Lab, SessionCall, SessionId, SessionVerb};
pub use context::TrialContext;
pub use host::{ScriptHost, Work};
pub use lab::ScriptResources;
pub use waits::{DEFAULT_WAIT, Waits};
