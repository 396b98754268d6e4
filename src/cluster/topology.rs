//! Which servers a cluster has.

use std::fmt::{self, Display};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::text::counted;

pub const MOST_SHARDS: usize = 16;
pub const SET_SIZES: [usize; 3] = [1, 3, 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// With none, it is one replica set.
    pub shards: usize,
    /// Of that set, or of each shard.
    pub members: usize,
}

/// What one server is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Router,
    Config,
    /// Of the replica set, or of the shard, with this index.
    Member(usize),
}

/// The least that a scenario asks of its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub shards: usize,
    pub members: usize,
    /// Relays between the members.
    pub links: bool,
}

impl Default for Topology {
    fn default() -> Self {
        Self { shards: 0, members: 3 }
    }
}

impl Topology {
    /// What the flags say, and else the default or what is needed, whichever is more.
    pub fn choose(shards: Option<usize>, members: Option<usize>, needs: Needs) -> Self {
        let shards = shards.unwrap_or(needs.shards);
        Self { shards, members: members.unwrap_or(needs.members.max(if shards == 0 { 3 } else { 1 })) }
    }

    pub fn has(self, needs: Needs) -> bool {
        self.shards >= needs.shards && self.members >= needs.members
    }

    /// Of each server, by its index.
    pub fn parts(self) -> Vec<Part> {
        let members = (0..self.shards.max(1)).flat_map(|set| vec![Part::Member(set); self.members]);
        [Part::Router, Part::Config].into_iter().filter(|_| self.shards > 0).chain(members).collect()
    }

    /// The servers' data and journals, with the room that an index build insists on.
    pub fn data_size(self) -> ByteSize {
        ByteSize::mib(512 * self.parts().into_iter().filter(|part| *part != Part::Router).count().max(2) as u64)
    }
}

impl Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let members = counted(self.members as u64, "member");
        if self.shards == 0 {
            f.write_str(&members)
        } else {
            write!(f, "{} of {members}", counted(self.shards as u64, "shard"))
        }
    }
}

impl Display for Part {
    /// In a sharded cluster.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Router => f.write_str("router"),
            Self::Config => f.write_str("config"),
            Self::Member(shard) => write!(f, "shard-{}", shard + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_come_before_needs_and_needs_before_defaults() {
        let chosen = |shards, members, needs: (usize, usize)| {
            Topology::choose(shards, members, Needs { shards: needs.0, members: needs.1, links: false }).to_string()
        };
        assert_eq!(chosen(None, None, (0, 1)), "3 members");
        assert_eq!(chosen(None, None, (2, 0)), "2 shards of 1 member");
        assert_eq!(chosen(Some(3), None, (2, 3)), "3 shards of 3 members");
        assert_eq!(chosen(None, Some(5), (0, 3)), "5 members");
    }
}
