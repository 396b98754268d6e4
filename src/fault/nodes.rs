//! Members by their role.

use crate::cluster::Deployment;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Nodes {
    Primary,
    Secondary,
    Secondaries,
    All,
}

impl Nodes {
    /// The members that have the role now, of those that are up.
    pub async fn resolve(self, deployment: &Deployment) -> Result<Vec<usize>> {
        let up = (0..deployment.nodes.len()).filter(|&member| deployment.nodes[member].down.get().is_none());
        let mut members: Vec<usize> = up.collect();
        match self {
            Self::All => {}
            Self::Primary => members = deployment.primary().await.into_iter().collect(),
            Self::Secondary | Self::Secondaries => {
                let hellos = deployment.hellos().await;
                members
                    .retain(|&member| hellos[member].as_ref().is_some_and(|it| it.role != crate::mongo::Role::Primary));
                members.truncate(if self == Self::Secondary { 1 } else { usize::MAX });
            }
        }
        if members.is_empty() {
            return Err(Problem::inconclusive(format!("no member that is up has the role `{self}`")));
        }
        Ok(members)
    }
}
