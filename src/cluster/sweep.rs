//! Clears up after `lab` commands that were killed.

use super::deployment::destroy;
use super::home::{self, read_record};
use super::record::{Lifetime, Record};
use super::{Claim, Deployment, Home, kept};
use crate::notice::User;
use crate::problem::{Kind, Result};

/// Removes abandoned throwaway clusters, and gives `undo` each kept one that has something left to undo.
pub async fn sweep(home: &Home, user: &User, undo: impl AsyncFn(&Deployment) -> Result<()>) -> Result<()> {
    if home.cluster_folders().is_empty() {
        return Ok(());
    }
    let _one_at_a_time = home::lock(&home.folder("clusters")?.join("sweep.lock"), "a clean-up to finish", user).await?;
    for claim in home.cluster_folders().iter().filter_map(|folder| Claim::if_free(folder)) {
        let folder = claim.folder.clone();
        match sweep_one(claim, user, &undo).await {
            Err(problem) if problem.kind == Kind::Interrupted => return Err(problem),
            // It must not keep every later command from running.
            Err(problem) => user.say(format!("cannot clear up {} yet: {problem}", folder.display())),
            Ok(()) => {}
        }
    }
    Ok(())
}

async fn sweep_one(claim: Claim, user: &User, undo: &impl AsyncFn(&Deployment) -> Result<()>) -> Result<()> {
    match read_record(&claim.folder) {
        Some(Record::Own(cluster)) if cluster.life == Lifetime::Throwaway => {
            user.say("removing a cluster that an earlier lab command left behind");
            destroy(&*cluster.members(&claim.folder).await?, &claim).await
        }
        Some(Record::Own(cluster)) if claim.has_journal() => {
            if cluster.life == Lifetime::Compose && cluster.members(&claim.folder).await?.state(0).await.is_err() {
                return claim.delete();
            }
            undo(&kept::revive(*cluster, claim, user).await?).await
        }
        Some(Record::External { .. }) if !claim.has_journal() => claim.delete(),
        _ => Ok(()),
    }
}
