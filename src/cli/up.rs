//! `lab up`

use super::reaper::Reaper;
use super::{Exit, Session, console};
use crate::cluster::{self, Home};
use crate::problem::Result;

pub async fn run(session: &Session) -> Result<Exit> {
    let wish = session.common.own_wish("up")?;
    crate::machine::require_files(256)?;
    session.catch_signals()?;
    let _reaper = Reaper::start()?;
    let deployment = cluster::keep(&wish, &Home::find()?, &session.user).await?;
    session.user.say(format!("up: MongoDB {}, {}", deployment.version, deployment.words));
    console::out(&(deployment.uri().unwrap_or_default() + "\n")).map(|()| Exit::Held)
}
