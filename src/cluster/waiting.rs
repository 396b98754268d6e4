//! Asks the server whether an operation is held up.

use bson::{Bson, Document, doc};
use futures_util::TryStreamExt;

use super::{Deployment, QUICK};
use crate::mongo::{self, value::integer};
use crate::problem::{Problem, Result};

/// What `$currentOp` shows of an operation that has had to wait.
#[derive(Clone, Copy)]
pub struct Waiting {
    /// For a lock, or for a prepared transaction.
    is_queued: bool,
    /// A write that meets an open transaction tries again and again, and waits for no lock.
    conflicts: i64,
}

impl Waiting {
    /// Any operation may wait for a moment, and one conflict may have been counted just after it was over.
    pub fn goes_on_since(self, earlier: Self) -> bool {
        self.is_queued && earlier.is_queued || self.conflicts >= earlier.conflicts + 2
    }
}

impl Deployment {
    /// `session` is the `id` of the operation's session.
    pub async fn waiting(&self, session: &Bson) -> Result<Option<Waiting>> {
        // An index is built by a thread of the server's own, which keeps only a copy of the command.
        let is_ours = doc! { "$or": [{ "lsid.id": session }, { "command.lsid.id": session }] };
        let is_queued = doc! { "$or": ["$waitingForLock", { "$gt": ["$prepareReadConflicts", 0] }] };
        let pipeline = [
            doc! { "$currentOp": { "allUsers": true } },
            doc! { "$match": is_ours },
            doc! { "$project": { "queued": is_queued, "writeConflicts": 1 } },
        ];
        // A router would ask every shard, and wait for one that is down.
        let mut clients = vec![&self.client];
        if !self.shard_clients.is_empty() {
            clients = self.data_nodes().filter(|node| node.down.get().is_none()).map(|node| &node.client).collect();
        }
        let mut operations = Vec::new();
        for client in clients {
            operations.extend(current(client, pipeline.clone()).await?);
        }
        let is_queued = operations.iter().any(|it| it.get_bool("queued").is_ok_and(|queued| queued));
        let conflicts = operations.iter().filter_map(|it| integer(it.get("writeConflicts")?)).sum();
        Ok((is_queued || conflicts > 0).then_some(Waiting { is_queued, conflicts }))
    }
}

async fn current(client: &mongodb::Client, pipeline: [Document; 3]) -> Result<Vec<Document>> {
    let admin = client.database("admin");
    match mongo::answered(QUICK, async move { admin.aggregate(pipeline).await?.try_collect().await }).await {
        Err(failure) if failure.is_unauthorized() => {
            let problem = Problem::inconclusive(
                "to see whether a call is blocked, lab reads $currentOp, which this user may not",
            );
            Err(problem.help("the role clusterMonitor allows it"))
        }
        Err(failure) if !failure.leaves_doubt() => {
            Err(Problem::inconclusive(format!("cannot read $currentOp: {failure}")))
        }
        found => Ok(found.unwrap_or_default()),
    }
}
