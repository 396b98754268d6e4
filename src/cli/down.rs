//! `lab down`

use super::{Exit, Invocation, console};
use crate::cluster::{self, Home, Removal};
use crate::problem::Result;
use crate::report::Block;

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let in_docker = invocation.common.own_spec("down")?.allows_docker();
    invocation.catch_signals()?;
    let line = |removal| match removal {
        Removal::Removed(words) => format!("Removed {words}, with their data."),
        Removal::LeftToCompose => {
            "The Docker Compose cluster is not lab's to remove: use `docker compose down -v`.".to_owned()
        }
    };
    let mut lines: Vec<String> =
        cluster::remove_kept(&Home::find()?, in_docker, &invocation.user).await?.into_iter().map(line).collect();
    if lines.is_empty() {
        lines.push("No cluster is up.".to_owned());
    }
    console::blocks(&[Block::Text(lines)]).map(|()| Exit::Held)
}
