//! `lab up`

use super::reaper::Reaper;
use super::{Exit, Invocation, console};
use crate::cluster::{self, Home};
use crate::problem::Result;

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let spec = invocation.common.own_spec("up")?;
    crate::machine::require_files(256)?;
    invocation.catch_signals()?;
    let _reaper = Reaper::start()?;
    let deployment = cluster::keep(&spec, &Home::find()?, &invocation.user).await?;
    invocation.user.say(format!("up: MongoDB {}, {}", deployment.version, deployment.words));
    console::out(&(deployment.uri().unwrap_or_default() + "\n")).map(|()| Exit::Held)
}
