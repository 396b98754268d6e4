//! One member of the cluster, as a script meets it.

use bson::doc;

use crate::cluster::{Deployment, PATIENCE, QUICK};
use crate::fault::NodeRole;
use crate::mongo::{self, Role};
use crate::problem::{Problem, Result};

/// The member that has `role` now, in a shard or else in the one replica set.
pub async fn find(deployment: &Deployment, role: NodeRole, shard: Option<usize>) -> Result<usize> {
    let sets = deployment.data_sets();
    if shard.is_none() && sets.len() > 1 {
        return Err(Problem::inconclusive(format!("each of the {} shards has a {role}", sets.len()))
            .help(format!("name one, as in lab.shards[0].member(\"{role}\")")));
    }
    let behind_router = || Problem::inconclusive("lab does not reach the members behind the mongos of --uri");
    Ok(role.among(sets.get(shard.unwrap_or(0)).ok_or_else(behind_router)?, deployment).await?[0])
}

pub async fn is_primary(deployment: &Deployment, member: usize) -> bool {
    deployment.nodes[member].hello().await.is_some_and(|hello| hello.role == Role::Primary)
}

pub async fn step_up(deployment: &Deployment, member: usize) -> Result<()> {
    deployment.require_faults("stepUp")?;
    let mut refusal = None;
    let won = crate::wait::until(PATIENCE / 3, async || {
        // It is refused until a majority can vote for this member.
        refusal = mongo::admin(&deployment.nodes[member].client, doc! { "replSetStepUp": 1 }, QUICK).await.err();
        is_primary(deployment, member).await.then_some(())
    });
    won.await.ok_or_else(|| {
        let why = refusal.map(|failure| format!(": {failure}")).unwrap_or_default();
        Problem::inconclusive(format!("{} did not win an election{why}", deployment.name_of(member)))
    })
}
