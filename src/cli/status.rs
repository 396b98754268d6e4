//! `lab status`

use super::{Exit, Invocation, console};
use crate::cluster::{self, Home};
use crate::problem::Result;
use crate::report::{Block, Table};

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let mut blocks = Vec::new();
    for cluster in cluster::inspect(&Home::find()?, invocation.common.own_spec("status")?.allows_docker()).await? {
        let is_healthy =
            cluster.members.iter().all(|(_, role)| role.is_some_and(|role| role != crate::mongo::Role::Other));
        let row = |(address, role): (String, Option<_>)| {
            vec![address, role.map_or("no answer".to_owned(), |it: crate::mongo::Role| it.to_string())]
        };
        blocks.push(Block::Text(vec![format!("MongoDB {}, {}", cluster.version, cluster.words), cluster.uri]));
        blocks.push(Block::Table(Table::new(["member", "state"], cluster.members.into_iter().map(row))));
        blocks
            .extend((!is_healthy).then(|| Block::line("Unless a run's fault is at work, `lab up` makes it healthy.")));
    }
    blocks.extend(blocks.is_empty().then(|| Block::line("No cluster is up. `lab up` starts one.")));
    console::blocks(&blocks).map(|()| Exit::Held)
}
