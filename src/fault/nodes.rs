//! Members by their role, or one by one.

use bson::Bson;
use itertools::Itertools;

use crate::cluster::Deployment;
use crate::mongo::value::integer;
use crate::mongo::{Args, Role};
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum NodeRole {
    Primary,
    Secondary,
    Secondaries,
    All,
}

pub enum Nodes {
    /// In every shard.
    Role(NodeRole),
    Members(Vec<usize>),
}

/// Members that are up.
pub struct Chosen {
    pub members: Vec<usize>,
    /// As a timeline shows them.
    pub name: String,
}

impl NodeRole {
    /// The members of one replica set that are up, and have the role now.
    pub async fn among(self, set: &[usize], deployment: &Deployment) -> Result<Vec<usize>> {
        let up = set.iter().copied().filter(|&member| deployment.nodes[member].down.get().is_none());
        let mut members = Vec::new();
        match self {
            Self::All => members.extend(up),
            Self::Primary => members.extend(deployment.primary(set).await),
            Self::Secondary | Self::Secondaries => {
                for member in up {
                    let hello = deployment.nodes[member].hello().await;
                    members.extend(hello.filter(|it| it.role != Role::Primary).map(|_| member));
                }
                members.truncate(if self == Self::Secondary { 1 } else { usize::MAX });
            }
        }
        if members.is_empty() { Err(self.nobody()) } else { Ok(members) }
    }

    pub fn nobody(self) -> Problem {
        Problem::inconclusive(format!("no member that is up has the role `{self}`"))
    }
}

impl Nodes {
    pub(super) fn parse(args: &mut Args) -> Result<Self> {
        let member = |value: &Bson| usize::try_from(integer(value.as_document()?.get("member")?)?).ok();
        let members = match args.required("nodes")? {
            Bson::Array(values) => values.iter().map(member).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()),
            value @ Bson::Document(_) => member(&value).map(|member| vec![member]),
            role => return Args::new(args.call, vec![role]).word("role").map(Self::Role),
        };
        let wrong =
            || Problem::mistake(format!("{}: `nodes` must be a role, a member, or an array of members", args.call));
        members.map(|all| Self::Members(all.into_iter().unique().collect())).ok_or_else(wrong)
    }

    pub(super) async fn resolve(self, deployment: &Deployment) -> Result<Chosen> {
        match self {
            Self::Role(role) => {
                let mut members = Vec::new();
                for set in deployment.data_sets() {
                    members.extend(role.among(&set, deployment).await?);
                }
                if members.is_empty() { Err(role.nobody()) } else { Ok(Chosen { members, name: role.to_string() }) }
            }
            Self::Members(members) => {
                let is_up =
                    |member: &usize| deployment.nodes.get(*member).is_some_and(|node| node.down.get().is_none());
                if !members.iter().all(is_up) {
                    return Err(
                        Problem::mistake("a fault needs members that are up").help("undo their pause or kill first")
                    );
                }
                let names = members.iter().map(|&member| deployment.name_of(member)).collect_vec();
                Ok(Chosen { members, name: crate::text::listed(&names) })
            }
        }
    }
}
