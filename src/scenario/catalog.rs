//! Finds scenarios: a path, else `scenarios/NAME.js` below the current folder, else a built-in one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Scenario;
use super::sources::{BUILT_IN, Sources};
use crate::problem::{Problem, Result};

pub const FOLDER: &str = "scenarios";

fn on_disk(path: &Path) -> Sources {
    let entry = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Sources::new(Some(path.with_file_name("")), entry)
}

fn by_name(name: &str) -> Option<Sources> {
    let file = format!("{name}.js");
    let local = Path::new(FOLDER).join(&file);
    if local.is_file() {
        return Some(on_disk(&local));
    }
    BUILT_IN.get_file(&file).filter(|_| !name.contains('/')).map(|_| Sources::new(None, file))
}

fn names() -> BTreeSet<String> {
    let local = Path::new(FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = local.chain(BUILT_IN.files().map(|file| PathBuf::from(file.path())));
    let names = paths.filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".js")?.to_owned()));
    // Editors and macOS leave hidden files beside the real ones.
    names.filter(|name| !name.starts_with('.')).collect()
}

pub fn open(name: &str) -> Result<Scenario> {
    let path = Path::new(name);
    let sources = if path.exists() && !path.is_dir() { Some(on_disk(path)) } else { by_name(name) };
    let sources = sources.ok_or_else(|| {
        let names = names();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let nearest = crate::text::nearest(&stem, &names.iter().map(String::as_str).collect::<Vec<_>>());
        Problem::mistake(format!("`{name}` is not a file, a scenario in {FOLDER}/, or a built-in scenario"))
            .help(nearest.map(|it| format!("did you mean `{it}`? ")).unwrap_or_default() + "`lab list` shows them all.")
    })?;
    Ok(Scenario::load(sources, false)?.expect("only a helper is left out"))
}

/// The scenarios of the current folder and the built-in ones, by name.
pub fn all() -> Vec<Result<Scenario>> {
    names().iter().filter_map(|name| Scenario::load(by_name(name)?, true).transpose()).collect()
}
