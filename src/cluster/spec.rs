//! The cluster that the flags ask for.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;

use super::{Needs, Topology};
use crate::machine::version_numbers;
use crate::problem::{self, Problem};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// Docker if its engine answers and the image is there or can be pulled, else processes
    #[default]
    Auto,
    Docker,
    Process,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Pull {
    #[default]
    Missing,
    Never,
}

/// A release series such as 8.0, or one release such as 8.0.23.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(String);

/// What is `None` was not asked for, so a running cluster fits whatever it has.
#[derive(Clone, Default)]
pub struct ClusterSpec {
    pub backend: Backend,
    pub version: Option<Version>,
    pub image: Option<String>,
    pub pull: Pull,
    pub mongod: Option<PathBuf>,
    pub cache: Option<ByteSize>,
    pub uri: Option<String>,
    pub allow_faults: bool,
    pub shards: Option<usize>,
    pub members: Option<usize>,
    pub needs: Needs,
}

impl ClusterSpec {
    pub const LEAST_CACHE: ByteSize = ByteSize::mib(256);

    pub fn version(&self) -> Version {
        self.version.clone().unwrap_or_else(|| Version("8.0".to_owned()))
    }

    pub fn image(&self) -> String {
        self.image.clone().unwrap_or_else(|| format!("mongo:{}", self.version()))
    }

    pub fn allows_docker(&self) -> bool {
        self.backend != Backend::Process && self.mongod.is_none() && !self.needs.links
    }

    pub fn topology(&self) -> Topology {
        Topology::choose(self.shards, self.members, self.needs)
    }

    /// The same for `subject`, which has `needs`. An error says why the flags rule those out.
    pub fn needing(&self, needs: Needs, subject: &str) -> problem::Result<Self> {
        let spec = Self { needs, ..self.clone() };
        let without_links = match &self.uri {
            Some(_) => Some("--uri"),
            None if self.mongod.is_some() || self.backend == Backend::Process => None,
            None if self.backend == Backend::Docker => Some("--backend docker"),
            // Only the image says which server is meant.
            None => (self.image.is_some() && self.version.is_none()).then_some("--image"),
        };
        match without_links.filter(|_| needs.links) {
            Some(flag) => Err(Problem::inconclusive(format!(
                "{subject} needs links between the members, and only lab's own local processes have those"
            ))
            .help(format!("run it without {flag} (or its variable)"))),
            None if self.uri.is_some() && (self.shards.is_some() || self.members.is_some()) => Err(Problem::mistake(
                "--shards and --members are for a cluster that lab starts, and --uri (or LAB_URI) names another",
            )),
            None if !spec.topology().has(needs) => {
                let least = Topology::choose(None, Some(needs.members.max(1)), needs);
                Err(Problem::mistake(format!(
                    "{subject} needs at least {least}, and the flags ask for {}",
                    spec.topology()
                )))
            }
            None if needs.links && spec.topology().parts().len() == 1 => {
                Err(Problem::mistake(format!("{subject} needs links between members, and the flags ask for only one")))
            }
            None => Ok(spec),
        }
    }
}

impl Version {
    pub fn fits(&self, release: &str) -> bool {
        version_numbers(release).starts_with(&version_numbers(&self.0))
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.split('.').all(|part| part.parse::<u16>().is_ok()) && !text.contains('+');
        if !is_plain || text.split('.').count() > 3 {
            return Err("a version looks like 8.0 or 8.0.23");
        }
        Ok(Self(if text.contains('.') { text.to_owned() } else { format!("{text}.0") }))
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
