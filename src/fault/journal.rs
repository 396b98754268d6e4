//! What must be undone is written down before it is done, so that a later command can undo it.

use std::cell::RefCell;
use std::rc::Rc;

use bson::{Bson, Document, doc};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::cluster::{Claim, Deployment, PATIENCE, QUICK};
use crate::mongo::{self, FailureKind};
use crate::problem::{Context, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    /// Members are down. Taking over a cluster revives them, so this only says that there is work to do.
    Revive,
    /// A command that is safe to repeat, for the member at an address.
    Send {
        to: String,
        command: Document,
    },
    /// The sessions of the connections with this `appName`.
    EndSessions(String),
    DropDatabase(String),
}

pub struct Journal {
    pub deployment: Rc<Deployment>,
    entries: RefCell<Vec<Undo>>,
}

impl Journal {
    pub fn new(deployment: Rc<Deployment>) -> Self {
        Self { deployment, entries: RefCell::default() }
    }

    pub fn note(&self, undo: Undo) -> Result<()> {
        let mut entries = self.entries.borrow_mut();
        if entries.contains(&undo) {
            return Ok(());
        }
        entries.push(undo);
        self.deployment.claim.save_journal(&entries)
    }

    pub(super) fn note_command(&self, member: usize, command: Document) -> Result<()> {
        self.note(Undo::Send { to: self.deployment.nodes[member].address.clone(), command })
    }

    /// Sets a parameter of the servers that hold data, until the journal is restored.
    pub async fn set_parameter(&self, name: &str, value: impl Into<Bson> + Copy) -> Result<()> {
        for node in self.deployment.data_nodes() {
            let doing = format!("cannot set {name} on {}", node.address);
            let was = node.command(doc! { "getParameter": 1, name: 1 }).await.or_trouble(&doing)?;
            self.note(Undo::Send {
                to: node.address.clone(),
                command: doc! { "setParameter": 1, name: was.get(name) },
            })?;
            node.command(doc! { "setParameter": 1, name: value.into() }).await.or_trouble(&doing)?;
        }
        Ok(())
    }

    /// Notes the undo of a raw command that changes a server's settings behind the faults' backs.
    pub async fn record_undo(&self, command: &Document) -> Result<()> {
        if !matches!(command.keys().next().map(String::as_str), Some("configureFailPoint" | "setParameter")) {
            return Ok(());
        }
        let entries = self.deployment.entries().into_iter().map(|member| (member, &self.deployment.nodes[member]));
        for (member, node) in entries.filter(|(_, node)| node.down.get().is_none()) {
            if let Some(name) = command.get("configureFailPoint") {
                self.note_command(member, doc! { "configureFailPoint": name, "mode": "off" })?;
                continue;
            }
            for name in command.keys().skip(1) {
                let reply = node.command(doc! { "getParameter": 1, name: 1 }).await.unwrap_or_default();
                reply
                    .get(name)
                    .map(|was| self.note_command(member, doc! { "setParameter": 1, name: was }))
                    .transpose()?;
            }
        }
        Ok(())
    }

    /// Undoes everything but the databases, which the checks still need.
    pub async fn restore(&self) -> Result<()> {
        let entries = self.entries.borrow().clone();
        undo(&self.deployment, entries.into_iter().filter(|entry| !matches!(entry, Undo::DropDatabase(_)))).await
    }

    pub async fn close(&self) -> Result<()> {
        self.entries.take();
        replay(&self.deployment, &self.deployment.claim).await
    }
}

/// Undoes what a claim's journal holds, and empties it.
pub async fn replay(deployment: &Deployment, claim: &Claim) -> Result<()> {
    undo(deployment, claim.journal::<Undo>()?.into_iter()).await?;
    claim.save_journal(&[] as &[Undo])
}

async fn undo(deployment: &Deployment, entries: impl DoubleEndedIterator<Item = Undo>) -> Result<()> {
    // The latest first, so that a setting ends with the value that it had at the start; and the
    // databases last, because an open transaction blocks `dropDatabase`.
    let mut entries: Vec<Undo> = entries.rev().collect();
    entries.sort_by_key(|entry| match entry {
        Undo::Revive | Undo::Send { .. } => 0,
        Undo::EndSessions(_) => 1,
        Undo::DropDatabase(_) => 2,
    });
    for entry in entries {
        match entry {
            Undo::Revive => {}
            Undo::Send { to, command } => {
                let Some(node) = deployment.nodes.iter().find(|node| node.address == to) else { continue };
                match node.command(command).await {
                    // A server that refuses the undo refused the fault too.
                    Err(failure) if failure.kind != FailureKind::Server => {
                        Err(failure).or_trouble(format!("cannot restore {to}"))?
                    }
                    _ => {}
                }
            }
            Undo::EndSessions(app_name) => end_sessions(deployment, doc! { "appName": app_name }).await?,
            Undo::DropDatabase(name) => drop_database(deployment, &name).await?,
        }
    }
    Ok(())
}

/// Ends the open transactions and running operations that `$currentOp` lists for `filter`.
pub async fn end_sessions(deployment: &Deployment, mut filter: Document) -> Result<()> {
    filter.insert("lsid", doc! { "$exists": true });
    deployment.await_decisions().await?;
    let current = doc! { "idleSessions": true, "localOps": deployment.is_sharded };
    let pipeline = [
        doc! { "$currentOp": current },
        doc! { "$match": filter },
        doc! { "$project": { "_id": 0, "id": "$lsid.id" } },
    ];
    for node in deployment.data_nodes() {
        let ended = crate::wait::until(3 * QUICK, async || {
            let admin = node.client.database("admin");
            let pipeline = pipeline.clone();
            let list =
                async move { admin.aggregate(pipeline).await?.map_ok(Bson::Document).try_collect::<Vec<_>>().await };
            match mongo::answered(QUICK, list).await {
                Ok(sessions) if !sessions.is_empty() => {
                    node.command(doc! { "killSessions": sessions }).await.err().map(Err)
                }
                listed => Some(listed.map(drop)),
            }
        });
        // A member that is out of reach or changing its role has lost its transactions anyway.
        if let Some(Err(failure)) = ended.await
            && !failure.leaves_doubt()
            && !failure.is_unauthorized()
        {
            return Err(failure).or_trouble(format!("cannot end the transactions left open on {}", node.address));
        }
    }
    Ok(())
}

async fn drop_database(deployment: &Deployment, name: &str) -> Result<()> {
    let attempt = async || {
        let database = deployment.client.database(name);
        match mongo::answered(PATIENCE, async move { database.drop().await }).await {
            // `readWrite` may not drop a database, but one without collections is gone all the same.
            Err(failure) if failure.is_unauthorized() => {
                let database = deployment.client.database(name);
                let drop_each = async move {
                    for collection in database.list_collection_names().await? {
                        database.collection::<Document>(&collection).drop().await?;
                    }
                    Ok(())
                };
                // A user who may not even do that cannot have created anything.
                mongo::answered(PATIENCE, drop_each)
                    .await
                    .or_else(|failure| if failure.is_unauthorized() { Ok(()) } else { Err(failure) })
            }
            dropped => dropped,
        }
    };
    // The client may not have heard of a failover yet.
    match crate::wait::until(3 * QUICK, async || attempt().await.ok()).await {
        Some(()) => Ok(()),
        None => attempt().await.or_trouble(format!("cannot drop the database {name}")),
    }
}
