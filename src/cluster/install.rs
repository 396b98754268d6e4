//! Finds a `mongod`, and installs one from conda-forge on first use.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use bytesize::ByteSize;
use nix::sys::signal::Signal;

use super::process::mongod_command;
use super::{Child, Home, Version, Wish, home};
use crate::machine;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};

const INSTALLED_SIZE: ByteSize = ByteSize::gib(1);
/// Written last: a folder without it is an install that was cut short.
const COMPLETE: &str = "lab-install-complete";

pub enum Source {
    Ready { mongod: PathBuf, version: String },
    Installable { conda: PathBuf },
}

/// Where `mongod` would come from. Changes nothing.
pub fn source(wish: &Wish, home: &Home) -> Result<Source> {
    machine::require_avx()?;
    let ready = |mongod: PathBuf| Ok(Source::Ready { version: version_of(&mongod)?, mongod });
    if let Some(given) = &wish.mongod {
        return ready(which::which(given).or_trouble(format!("cannot run {}", given.display()))?);
    }
    let wanted = wish.version();
    let on_path = which::which("mongod").ok().and_then(|mongod| ready(mongod).ok());
    let mut other = String::new();
    if let Some(Source::Ready { mongod, version }) = on_path {
        if wanted.fits(&version) {
            return Ok(Source::Ready { mongod, version });
        }
        other = format!(" (the one on PATH is {version})");
    }
    if prefix(home, &wanted).join(COMPLETE).exists() {
        return ready(prefix(home, &wanted).join("bin/mongod"));
    }
    match ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok()) {
        Some(conda) => Ok(Source::Installable { conda }),
        None => {
            Err(Problem::trouble(format!("there is no mongod {wanted}{other}, and no conda client to install one"))
                .help(WAYS))
        }
    }
}

pub const WAYS: &str = "any one of these gives lab a server:\n\
    - a running Docker engine, with the mongo image or a way to pull it\n\
    - a mongod of that version on PATH, or any mongod with --mongod PATH\n\
    - micromamba, mamba or conda on PATH, to install one from conda-forge\n\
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

pub async fn mongod(wish: &Wish, home: &Home, user: &User) -> Result<PathBuf> {
    let conda = match source(wish, home)? {
        Source::Ready { mongod, .. } => return Ok(mongod),
        Source::Installable { conda } => conda,
    };
    let servers = home.folder("servers")?;
    let _lock =
        home::lock(&servers.join("install.lock"), "another lab command that is installing a server", user).await?;
    let prefix = prefix(home, &wish.version());
    if !prefix.join(COMPLETE).exists() {
        install(&conda, &wish.version(), &servers, &prefix, user).await?;
    }
    Ok(prefix.join("bin/mongod"))
}

async fn install(conda: &Path, version: &Version, servers: &Path, prefix: &Path, user: &User) -> Result<()> {
    // A `lab` that was killed may have left its installer running, and half a folder.
    let installer = Child::at(servers.join("installer"));
    installer.kill().await?;
    let _ = fs::remove_dir_all(prefix);
    machine::require_disk(servers, INSTALLED_SIZE, "LAB_HOME")?;

    user.say(format!("installing MongoDB {version} from conda-forge into {}, once", prefix.display()));
    let log = servers.join("installer.log");
    let mut command = Command::new(conda);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).arg(format!("mongodb={version}"));
    installer.spawn(&mut command, &fs::File::create(&log).or_trouble("cannot write the installer's log")?)?;
    let exit =
        user.unless_interrupted(async { Ok(crate::wait::until(Duration::MAX, async || installer.exit()).await) }).await;
    installer.kill().await?;
    if exit? != Some(0) {
        let log = fs::read(log).unwrap_or_default();
        let said = super::diagnosis::last_lines(&String::from_utf8_lossy(&log));
        return Err(
            Problem::trouble(format!("{} could not install MongoDB {version}:\n{said}", conda.display())).help(WAYS)
        );
    }
    version_of(&prefix.join("bin/mongod"))?;
    fs::write(prefix.join(COMPLETE), "").or_trouble("cannot finish the install")
}
