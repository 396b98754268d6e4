//! Finds a `mongod`, and installs one from conda-forge on first use.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use nix::sys::signal::Signal;

use super::process::mongod_command;
use super::{ClusterSpec, Home, Version, conda, home};
use crate::machine;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};

const INSTALLED_SIZE: ByteSize = ByteSize::gib(1);
/// Written last: a folder without it is an install that was cut short.
const COMPLETE: &str = "lab-install-complete";

pub enum Source {
    Ready {
        mongod: PathBuf,
        version: String,
    },
    /// The first run installs it.
    Missing,
}

/// Where `mongod` would come from. Changes nothing.
pub fn source(spec: &ClusterSpec, home: &Home) -> Result<Source> {
    machine::require_avx()?;
    let ready = |mongod: PathBuf| Ok(Source::Ready { version: version_of(&mongod)?, mongod });
    if let Some(given) = &spec.mongod {
        return ready(which::which(given).or_trouble(format!("cannot run {}", given.display()))?);
    }
    let wanted = spec.version();
    let on_path = which::which("mongod").ok().and_then(|mongod| ready(mongod).ok());
    if let Some(Source::Ready { mongod, version }) = on_path
        && wanted.fits(&version)
    {
        return Ok(Source::Ready { mongod, version });
    }
    if prefix(home, &wanted).join(COMPLETE).exists() {
        return ready(prefix(home, &wanted).join("bin/mongod"));
    }
    Ok(Source::Missing)
}

const WAYS: &str = "any one of these gives lab a server:\n\
    - a running Docker engine, with the mongo image or a way to pull it\n\
    - a mongod of that version on PATH, or any mongod with --mongod PATH\n\
    - a network that reaches conda-forge, once; HTTPS_PROXY and SSL_CERT_FILE are heeded\n\
    - your own replica set, with --uri";

fn prefix(home: &Home, version: &Version) -> PathBuf {
    home.path().join("servers").join(version.to_string())
}

fn version_of(mongod: &Path) -> Result<String> {
    let output =
        mongod_command(mongod).arg("--version").output().or_trouble(format!("cannot run {}", mongod.display()))?;
    if output.status.signal() == Some(Signal::SIGILL as i32) {
        return Err(machine::no_avx());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.lines().find_map(|line| line.strip_prefix("db version v")).map(str::to_owned);
    version.ok_or_else(|| {
        let said = crate::text::shortened(String::from_utf8_lossy(&output.stderr).trim(), 300);
        Problem::trouble(format!("{} is not a mongod that runs here ({}) {said}", mongod.display(), output.status))
    })
}

pub async fn mongod(spec: &ClusterSpec, home: &Home, user: &User) -> Result<PathBuf> {
    if let Source::Ready { mongod, .. } = source(spec, home)? {
        return Ok(mongod);
    }
    let servers = home.folder("servers")?;
    let _lock =
        home::lock(&servers.join("install.lock"), "another lab command that is installing a server", user).await?;
    let prefix = prefix(home, &spec.version());
    if !prefix.join(COMPLETE).exists() {
        install(&spec.version(), &servers, &prefix, user).await?;
    }
    Ok(prefix.join("bin/mongod"))
}

async fn install(version: &Version, servers: &Path, prefix: &Path, user: &User) -> Result<()> {
    let downloads = servers.join("downloads");
    // An install that was cut short has left half of each.
    let _ = [prefix, &downloads].map(fs::remove_dir_all);
    machine::require_disk(servers, INSTALLED_SIZE, "LAB_HOME")?;

    user.say(format!("installing MongoDB {version} from conda-forge into {}, once", prefix.display()));
    let installed = user.unless_interrupted(conda::install(version, prefix, &downloads, user)).await;
    user.notices.progress_ended();
    let _ = fs::remove_dir_all(downloads);
    installed.map_err(|problem| problem.help(WAYS))?;
    version_of(&prefix.join("bin/mongod"))?;
    fs::write(prefix.join(COMPLETE), "").or_trouble("cannot finish the install")
}
