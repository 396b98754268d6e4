//! The flags that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use crate::cluster::{Backend, ClusterSpec, MOST_SHARDS, Needs, Pull, SET_SIZES, Version};
use crate::problem::{Problem, Result};
use crate::results::ResultsFolder;

/// With longer ones, members could not keep a primary.
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(2);
const LONGEST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Results and cluster")]
pub struct Common {
    /// The folder of saved runs
    #[arg(long, global = true, env = "LAB_RESULTS", value_name = "DIR", default_value = "results")]
    pub results: PathBuf,
    /// How to run the members; auto is Docker if its engine answers and has or can pull the image
    #[arg(long, global = true, env = "LAB_BACKEND", value_enum, default_value_t)]
    backend: Backend,
    /// The server's version; a list makes one run for each [default: 8.0]
    #[arg(long, global = true, env = "LAB_MONGO", value_name = "LIST", value_delimiter = ',')]
    mongo: Vec<Version>,
    /// The Docker image [default: mongo:VERSION]
    #[arg(long, global = true, env = "LAB_IMAGE", value_name = "NAME")]
    image: Option<String>,
    /// Whether to pull an image that is missing
    #[arg(long, global = true, env = "LAB_PULL", value_enum, default_value_t)]
    pull: Pull,
    /// This binary, whatever its version; implies processes
    #[arg(long, global = true, env = "LAB_MONGOD", value_name = "PATH")]
    mongod: Option<std::ffi::OsString>,
    /// The WiredTiger cache of each member [default: 256MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = cache)]
    cache: Option<ByteSize>,
    /// A sharded cluster: a config server, this many shards and a mongos
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=MOST_SHARDS as i64))]
    shards: Option<u8>,
    /// In each replica set or shard: 1, 3 or 5 [default: 3, and 1 in a shard]
    #[arg(long, global = true, value_name = "N", value_parser = members)]
    members: Option<usize>,
    /// A deployment that lab did not start, for `lab run` and `lab doctor`
    #[arg(long, global = true, env = "LAB_URI", hide_env_values = true)]
    uri: Option<String>,
    /// With --uri: lets a scenario reach beyond lab's own databases
    #[arg(long, global = true)]
    allow_faults: bool,
}

impl Common {
    pub fn results_folder(&self) -> ResultsFolder<'_> {
        ResultsFolder(&self.results)
    }

    /// One for each version. A variable that is set to nothing counts as not set.
    pub fn specs(&self) -> Result<Vec<ClusterSpec>> {
        let spec = ClusterSpec {
            backend: self.backend,
            version: None,
            image: self.image.clone().filter(|image| !image.is_empty()),
            pull: self.pull,
            mongod: self.mongod.clone().filter(|path| !path.is_empty()).map(PathBuf::from),
            cache: self.cache,
            uri: self.uri.clone().filter(|uri| !uri.is_empty()),
            allow_faults: self.allow_faults,
            shards: self.shards.map(usize::from),
            members: self.members,
            needs: Needs::default(),
        };
        let fixed = [
            ("--uri", spec.uri.is_some()),
            ("--mongod", spec.mongod.is_some()),
            ("--image", spec.image.is_some() && spec.allows_docker()),
        ];
        if let Some((flag, _)) = fixed.iter().find(|(_, is_given)| *is_given && self.mongo.len() > 1) {
            return Err(Problem::mistake(format!(
                "--mongo lists several versions, but {flag} (or its variable) is one server"
            )));
        }
        let versions = self.mongo.iter().cloned().map(Some).chain(self.mongo.is_empty().then_some(None));
        Ok(versions.map(|version| ClusterSpec { version, ..spec.clone() }).collect())
    }

    /// For a command that deals with one cluster of `lab`'s own.
    pub fn own_spec(&self, command: &str) -> Result<ClusterSpec> {
        // LAB_URI may well be set to the cluster of `lab up`; only the flag is a request.
        if self.uri.is_some() && self.uri != std::env::var("LAB_URI").ok() {
            return Err(Problem::mistake(format!(
                "lab {command} does not take --uri: it uses only a cluster that lab starts"
            )));
        }
        match &self.specs()?[..] {
            [spec] => Ok(ClusterSpec { uri: None, ..spec.clone() }),
            _ => Err(Problem::mistake(format!("lab {command} takes one version, not a list"))),
        }
    }

    /// Those of the flags that choose the server, as they would be typed.
    pub fn server_flags(&self) -> Vec<(&'static str, String)> {
        let flags = [
            ("--backend", (self.backend != Backend::Auto).then(|| format!("{:?}", self.backend).to_lowercase())),
            ("--mongo", self.mongo.first().map(Version::to_string)),
            ("--image", self.image.clone()),
            ("--mongod", self.mongod.as_ref().map(|path| path.to_string_lossy().into_owned())),
            ("--cache", self.cache.map(|cache| cache.0.to_string())),
            ("--shards", self.shards.map(|shards| shards.to_string())),
            ("--members", self.members.map(|members| members.to_string())),
        ];
        let is_from_variable = |flag: &str, value: &String| {
            std::env::var(format!("LAB_{}", flag[2..].to_uppercase())).as_ref() == Ok(value)
        };
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value.filter(|value| !is_from_variable(flag, value))?)))
            .collect()
    }
}

fn members(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| SET_SIZES.contains(count)).ok_or("a replica set has 1, 3 or 5 members")
}

pub fn round_trip(text: &str) -> Result<Duration, String> {
    time(text).and_then(|time| {
        if time > LONGEST_ROUND_TRIP { Err("a round trip can be at most 2s".to_owned()) } else { Ok(time) }
    })
}

fn cache(text: &str) -> Result<ByteSize, String> {
    match text.parse()? {
        size if (ClusterSpec::LEAST_CACHE..=ByteSize::tib(1)).contains(&size) => Ok(size),
        // The manual gives the smallest cache as "256 MB" and as "0.25 GB".
        size if (ByteSize::mb(250)..ClusterSpec::LEAST_CACHE).contains(&size) => Ok(ClusterSpec::LEAST_CACHE),
        _ => Err("the cache must be from 256MiB to 1TiB, with its unit".to_owned()),
    }
}

pub fn time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(time) if time <= LONGEST_TIME => Ok(time),
        Ok(_) => Err("a time can be at most 30 days".to_owned()),
        Err(error) => Err(format!("{error}; write a time as 500ms, 10s or 2min")),
    }
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    time(text).and_then(|time| if time.is_zero() { Err("it must be more than 0".to_owned()) } else { Ok(time) })
}
