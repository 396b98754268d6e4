//! Runs an operation, classifies an error, reads serverStatus and the oplog.

mod args;
mod bulk;
mod commands;
mod failure;
pub mod fields;
pub mod filter;
mod hello;
mod methods;
mod operation;
pub mod oplog;
mod options;
mod reach;
mod reads;
mod reply;
mod sharding;
pub mod status;
pub mod value;
mod watch;
mod writes;

use std::time::Duration;

use bson::Document;
use mongodb::Client;

pub use args::{Args, Fields};
pub use failure::{Failure, FailureKind, TRANSIENT, UNKNOWN_COMMIT, WRITE_CONFLICT};
pub use hello::{Hello, Role};
pub use methods::{METHODS, MadeUp, Method, Owner};
pub use operation::{Connection, Operation};
pub use options::{TRANSACTION_OPTIONS, transaction_options};
pub use reach::Reach;
pub use reads::LARGEST_RESULT;
pub use reply::{Change, Cursor, Output};
pub use sharding::shard_names;
pub use watch::{CommitState, TransactionCounts, Watch};

/// The driver does not tell its version; a test holds this to `Cargo.lock`.
pub const DRIVER_VERSION: &str = "3.11.0";

/// Runs one of `lab`'s own commands on the `admin` database, and waits at most `limit` for it.
pub async fn admin(client: &Client, command: Document, limit: Duration) -> Result<Document, Failure> {
    let database = client.database("admin");
    answered(limit, async move { database.run_command(command).await }).await
}

/// Waits at most `limit` for a call to the driver.
pub async fn answered<T: 'static>(
    limit: Duration,
    call: impl Future<Output = mongodb::error::Result<T>> + 'static,
) -> Result<T, Failure> {
    let no_answer = || std::io::Error::other(format!("no answer within {}", crate::text::span(limit))).into();
    crate::wait::within(limit, call).await.unwrap_or_else(|| Err(no_answer())).map_err(Failure::from)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_driver_version_is_the_locked_one() {
        let entry = format!("name = \"mongodb\"\nversion = \"{}\"", super::DRIVER_VERSION);
        assert!(include_str!("../../Cargo.lock").contains(&entry));
    }
}
