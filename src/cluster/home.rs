//! `LAB_HOME`, and the file locks by which `lab` commands keep out of each other's way.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::record::Record;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};
use crate::wait;

const RECORD_FILE: &str = "cluster.json";
const JOURNAL_FILE: &str = "undo.json";

#[derive(Clone)]
pub struct Home(PathBuf);

/// The sole use of a cluster's folder. The system releases it when `lab` ends, however it ends.
pub struct Claim {
    pub folder: PathBuf,
    _lock: File,
}

impl Home {
    pub fn find() -> Result<Self> {
        let given = std::env::var_os("LAB_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = given.or_else(|| Some(dirs::cache_dir()?.join("contention-lab")));
        let path = path.ok_or_else(|| Problem::trouble("there is no cache folder").help("set LAB_HOME to a folder"))?;
        std::path::absolute(path).map(Self).or_trouble("cannot use LAB_HOME")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Creates a folder in the home, if it is not there yet.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.join(name);
        fs::create_dir_all(&folder)
            .or_trouble(format!("cannot create {}", folder.display()))
            .map_err(|problem| problem.help("set LAB_HOME to a folder that you can write to"))?;
        Ok(folder)
    }

    pub(super) fn cluster_folders(&self) -> Vec<PathBuf> {
        let entries = self.0.join("clusters").read_dir().into_iter().flatten().flatten();
        // Only what `claim_new` made: LAB_HOME may be a folder that holds other things too.
        entries.map(|entry| entry.path()).filter(|folder| folder.join(RECORD_FILE).exists()).collect()
    }

    /// Locks the folder before the record makes it visible, so that no sweep takes it for abandoned.
    pub(super) async fn claim_new(&self, name: &str, record: &Record, user: &User) -> Result<Claim> {
        let claim = Claim::wait(&self.folder(&format!("clusters/{name}"))?, user).await?;
        claim.save_record(record).map(|()| claim)
    }
}

pub fn open_lock(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).open(path).or_trouble(format!("cannot open {}", path.display()))
}

pub fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).or_trouble("cannot lock a file in LAB_HOME"),
    }
}

/// Takes a lock, and says what it is waiting for if that is not at once.
pub async fn lock(path: &Path, waiting_for: &str, user: &User) -> Result<File> {
    let file = open_lock(path)?;
    let mut attempt = async || try_lock(&file).map(|locked| locked.then_some(())).transpose();
    let waited = async {
        if let Some(locked) = wait::until(Duration::from_millis(500), &mut attempt).await {
            return locked;
        }
        user.say(format!("waiting for {waiting_for}"));
        wait::until(Duration::MAX, attempt).await.unwrap_or(Ok(()))
    };
    user.unless_interrupted(waited).await.map(|()| file)
}

pub(super) fn read_record(folder: &Path) -> Option<Record> {
    read(&folder.join(RECORD_FILE))
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("part");
    let json = serde_json::to_vec_pretty(value).or_trouble("cannot describe the cluster")?;
    fs::write(&draft, json)
        .and_then(|()| fs::rename(&draft, path))
        .or_trouble(format!("cannot write {}", path.display()))
}

impl Claim {
    pub(super) async fn wait(folder: &Path, user: &User) -> Result<Self> {
        let lock = lock(&folder.join("lock"), "another lab command that is using the cluster", user).await?;
        Ok(Self { folder: folder.to_owned(), _lock: lock })
    }

    /// The claim, if no living command has it.
    pub(super) fn if_free(folder: &Path) -> Option<Self> {
        // Not created, which would get in the way of an owner that is removing the folder.
        let lock = File::open(folder.join("lock")).ok()?;
        try_lock(&lock).ok()?.then(|| Self { folder: folder.to_owned(), _lock: lock })
    }

    pub(super) fn save_record(&self, record: &Record) -> Result<()> {
        write(&self.folder.join(RECORD_FILE), record)
    }

    /// What is still to be undone on the cluster.
    pub fn journal<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let path = self.folder.join(JOURNAL_FILE);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let doing = format!("cannot read the list of faults to undo, {}", path.display());
        serde_json::from_slice(&fs::read(path).or_trouble(&doing)?).or_trouble(doing).map_err(|problem| {
            problem.help(
                "the file is kept as it is, and the faults in it may still be in force. Undo them and delete it, \
                 or remove a cluster of lab's own with `lab down`",
            )
        })
    }

    pub fn save_journal(&self, entries: &[impl Serialize]) -> Result<()> {
        write(&self.folder.join(JOURNAL_FILE), &entries)
    }

    pub fn has_journal(&self) -> bool {
        !self.journal::<serde_json::Value>().is_ok_and(|entries| entries.is_empty())
    }

    /// The members' data goes before the record, so that a removal that is cut short is swept up later.
    pub(super) fn delete(&self) -> Result<()> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut folders = entries.filter(|path| path.is_dir()).chain([self.folder.clone()]);
        folders.try_for_each(fs::remove_dir_all).or_trouble(format!("cannot remove {}", self.folder.display()))
    }
}
