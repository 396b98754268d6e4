//! Gets a deployment that earlier commands have left nothing on.

use crate::cluster::{self, ClusterSpec, Deployment, Home};
use crate::fault::replay;
use crate::notice::User;
use crate::problem::Result;

/// Removes the servers of `lab` commands that were killed, and undoes their faults on kept clusters.
pub async fn sweep(home: &Home, user: &User) -> Result<()> {
    cluster::sweep(home, user, async |deployment| recover(deployment, home, user).await).await
}

pub async fn acquire(spec: &ClusterSpec, home: &Home, user: &User) -> Result<Deployment> {
    let deployment = cluster::acquire(spec, home, user).await?;
    // The command that this one waited for may have been killed in the meantime.
    match recover(&deployment, home, user).await {
        Ok(()) => Ok(deployment),
        Err(problem) => deployment.release().await.and(Err(problem)),
    }
}

/// Removes a throwaway cluster. A kept one that lost a member gets it back, and then loses its faults.
pub async fn release(deployment: &Deployment, home: &Home, user: &User) -> Result<()> {
    if deployment.is_own() && !deployment.is_throwaway() && deployment.claim.has_journal() {
        deployment.revive().await?;
        recover(deployment, home, user).await?;
    }
    deployment.release().await
}

async fn recover(deployment: &Deployment, home: &Home, user: &User) -> Result<()> {
    let abandoned = cluster::abandoned_on(deployment, home);
    for claim in [&deployment.claim].into_iter().chain(&abandoned).filter(|claim| claim.has_journal()) {
        user.say("undoing what an earlier lab command left on the cluster");
        replay(deployment, claim).await?;
    }
    Ok(())
}
