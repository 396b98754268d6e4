//! A topology of replica sets and routers, with one bring-up over both back ends.

mod acquire;
mod agreement;
mod bring_up;
mod child;
mod conda;
mod conda_packages;
mod deployment;
mod diagnosis;
mod distance;
pub mod docker;
mod external;
mod home;
pub mod install;
mod kept;
mod process;
mod record;
mod sampler;
mod spec;
mod sweep;
mod topology;
mod uri;
mod waiting;

use async_trait::async_trait;

use self::child::Child;
pub use acquire::{acquire, keep, throwaway};
pub use deployment::{Deployment, Down, Node, PATIENCE, QUICK, connect};
pub use distance::Distance;
pub use external::abandoned_on;
pub use home::{Claim, Home};
pub use kept::{Removal, inspect, remove_kept};
pub use process::mongos_beside;
pub use record::free_ports;
pub use sampler::Sampler;
pub use spec::{Backend, ClusterSpec, Pull, Version};
pub use sweep::sweep;
pub use topology::{MOST_SHARDS, Needs, Part, SET_SIZES, Topology};
pub use uri::{options_for_a_trial, parse as parse_uri};
pub use waiting::Waiting;

use crate::problem::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Running or paused.
    Alive,
    /// The exit code as a shell gives it: 128 and the signal's number for a signal.
    Stopped(Option<i64>),
}

/// The servers of a cluster, by their index in its topology.
#[async_trait(?Send)]
pub trait Members {
    fn count(&self) -> usize;
    /// Prepares everything that [`Members::start`] needs.
    async fn create(&self) -> Result<()>;
    /// Starts a member on whatever data it has.
    async fn start(&self, member: usize) -> Result<()>;
    async fn kill(&self, member: usize) -> Result<()>;
    async fn pause(&self, member: usize) -> Result<()>;
    /// Does nothing to a member that is not paused.
    async fn resume(&self, member: usize) -> Result<()>;
    async fn state(&self, member: usize) -> Result<State>;
    /// The release of the Linux kernel that the members run on, which in Docker need not be this machine's.
    fn kernel(&self) -> String;
    /// A mark at or shortly before the present end of a member's log.
    fn log_mark(&self, member: usize) -> u64;
    async fn log(&self, member: usize, from_mark: u64) -> Result<String>;
    /// Removes whatever exists of the cluster.
    async fn remove(&self) -> Result<()>;
}
