//! `lab status`

use super::{Exit, Invocation, console};
use crate::cluster::{self, Home, Part};
use crate::mongo::Role;
use crate::problem::Result;
use crate::report::{Block, Table};

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let mut blocks = Vec::new();
    for cluster in cluster::inspect(&Home::find()?, invocation.common.own_spec("status")?.allows_docker()).await? {
        let is_healthy = cluster.members.iter().all(|(_, _, role)| role.is_some_and(|role| role != Role::Other));
        let row = |(address, part, role): (String, Option<Part>, Option<Role>)| {
            let part = part.map(|part| part.to_string()).unwrap_or_default();
            vec![address, part, role.map_or("no answer".to_owned(), |role| role.to_string())]
        };
        blocks.push(Block::Text(vec![format!("MongoDB {}, {}", cluster.version, cluster.words), cluster.uri]));
        blocks.push(Block::Table(Table::new(["member", "of", "state"], cluster.members.into_iter().map(row)).tidy()));
        if !is_healthy {
            blocks.push(Block::line("Unless a run's fault is at work, `lab up` makes it healthy."));
        }
    }
    if blocks.is_empty() {
        blocks.push(Block::line("No cluster is up. `lab up` starts one."));
    }
    console::blocks(&blocks).map(|()| Exit::Held)
}
