//! A scenario's file and its imports. Each is read once, so every client runs the text that is saved.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;
use include_dir::{Dir, include_dir};
use regex::Regex;

use crate::data::import;
use crate::problem::{Context, Place, Problem, Result};

pub static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
const LARGEST_FILE: ByteSize = ByteSize::mib(4);
const MOST_FILES: usize = 200;
pub const OWN_PROGRAM: &str =
    "to test code that needs TypeScript, Mongoose or any other package, run your own program with `lab app`";

pub struct Sources {
    /// The entry's folder as the user named it. A built-in scenario has none.
    folder: Option<PathBuf>,
    /// Like every name here, relative to that folder.
    pub entry: String,
    files: RefCell<BTreeMap<String, String>>,
    imports: RefCell<Vec<(String, String)>>,
    printed: RefCell<Vec<String>>,
}

/// The files as they were read, for another thread.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Files {
    folder: Option<PathBuf>,
    entry: String,
    texts: BTreeMap<String, String>,
}

impl From<Files> for Sources {
    fn from(Files { folder, entry, texts }: Files) -> Self {
        Self { files: texts.into(), ..Self::new(folder, entry) }
    }
}

impl Sources {
    pub fn copy(&self) -> Files {
        Files { folder: self.folder.clone(), entry: self.entry.clone(), texts: self.files.borrow().clone() }
    }

    /// The path of a file of documents, which must be in the scenario's folder or below.
    pub fn data_file(&self, name: &str) -> Result<PathBuf> {
        let doing = format!("cannot load {}", self.shown(name));
        let folder = self.folder.clone().unwrap_or_default();
        let path = folder.join(name);
        let real = path.canonicalize().or_mistake(&doing)?;
        let about = real.metadata().or_mistake(&doing)?;
        let why = if !real.starts_with(folder.join(".").canonicalize().or_mistake(&doing)?) {
            "it is outside the scenario's folder".to_owned()
        } else if !about.is_file() || about.len() > import::LARGEST_FILE.0 {
            format!("it must be an ordinary file of at most {}", import::LARGEST_FILE)
        } else {
            return Ok(path);
        };
        Err(Problem { is_unknown_name: true, ..Problem::mistake(format!("{doing}: {why}")) })
    }
    pub fn new(folder: Option<PathBuf>, entry: String) -> Self {
        Self { folder, entry, files: Default::default(), imports: Default::default(), printed: Default::default() }
    }

    /// Of the entry, unless it is built in.
    pub fn path(&self) -> Option<String> {
        self.folder.as_ref().map(|_| self.shown(&self.entry))
    }

    /// The path by which the user knows a file.
    fn shown(&self, name: &str) -> String {
        self.folder.as_ref().map_or(name.to_owned(), |folder| folder.join(name).display().to_string())
    }

    /// The text to evaluate, however the editor saved it.
    pub fn read(&self, name: &str) -> Result<String> {
        if !self.files.borrow().contains_key(name) {
            let text = self.fetch(name)?;
            self.files.borrow_mut().insert(name.to_owned(), text);
        }
        Ok(self.files.borrow()[name].trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    }

    fn fetch(&self, name: &str) -> Result<String> {
        let doing = format!("cannot read {}", self.shown(name));
        if [".ts", ".mts", ".cts"].iter().any(|ending| name.ends_with(ending)) {
            return Err(Problem::mistake(format!("{doing}: a scenario is plain JavaScript")).help(OWN_PROGRAM));
        }
        let Some(folder) = &self.folder else {
            return BUILT_IN
                .get_file(name)
                .and_then(|file| file.contents_utf8())
                .map(str::to_owned)
                .ok_or("no such file")
                .or_mistake(doing);
        };
        let about = folder.join(name).metadata().or_mistake(&doing)?;
        if !about.is_file() || about.len() > LARGEST_FILE.0 || self.files.borrow().len() >= MOST_FILES {
            return Err(Problem::mistake(format!(
                "{doing}: a scenario is at most {MOST_FILES} ordinary files of at most {LARGEST_FILE} each"
            )));
        }
        std::fs::read_to_string(folder.join(name))
            .or_mistake(doing)
            .map_err(|problem| problem.help("it must be readable, and saved as UTF-8"))
    }

    /// The name of the file that `base` imports as `specifier`.
    pub fn import(&self, base: &str, specifier: &str) -> Result<String> {
        let here =
            |problem: Problem| problem.at(self.find_in(base, &format!(r#"["'`]{}["'`]"#, regex::escape(specifier))));
        let is_relative = specifier.starts_with("./") || specifier.starts_with("../");
        if !is_relative || !(specifier.ends_with(".js") || specifier.ends_with(".mjs")) {
            return Err(here(Problem::mistake(format!("cannot import `{specifier}`")).help(format!(
                "a scenario can import only other .js files, by a relative path such as ./bank.js;\n{OWN_PROGRAM}"
            ))));
        }
        let name = normalized(&Path::new(base).with_file_name("").join(specifier)).to_string_lossy().into_owned();
        if let Some(cycle) = self.route(&name, base, &mut Vec::new()) {
            return Err(here(Problem::mistake(format!("the imports form a cycle: {base} → {}", cycle.join(" → ")))));
        }
        self.read(&name).map_err(here)?;
        let import = (base.to_owned(), name.clone());
        if !self.imports.borrow().contains(&import) {
            self.imports.borrow_mut().push(import);
        }
        Ok(name)
    }

    /// The chain of imports from one file to another.
    fn route(&self, from: &str, to: &str, visited: &mut Vec<String>) -> Option<Vec<String>> {
        if visited.iter().any(|each| each == from) {
            return None;
        }
        visited.push(from.to_owned());
        let imports = self.imports.borrow();
        let mut onward = imports.iter().filter(|(importer, _)| importer == from);
        let rest =
            if from == to { Vec::new() } else { onward.find_map(|(_, imported)| self.route(imported, to, visited))? };
        Some([vec![from.to_owned()], rest].concat())
    }

    fn find_in(&self, name: &str, pattern: &str) -> Option<Place> {
        let pattern = Regex::new(pattern).ok()?;
        let text = self.read(name).ok()?;
        let index = text.lines().position(|line| pattern.is_match(line) && !line.trim_start().starts_with("//"))?;
        Some(Place::new(name, index + 1))
    }

    fn find(&self, pattern: &str) -> Option<Place> {
        let imported: Vec<String> = self.files.borrow().keys().cloned().collect();
        [&self.entry].into_iter().chain(&imported).find_map(|name| self.find_in(name, pattern))
    }

    /// For mistakes in values, which have no stack to give their line.
    pub fn find_word(&self, word: &str) -> Option<Place> {
        let word = regex::escape(word);
        self.find(&format!(r#"\b{word}["']?\s*:|["']{word}["':]"#)).or_else(|| self.find(&format!(r"\b{word}\b")))
    }

    pub fn find_export(&self, name: &str) -> Option<Place> {
        let name = regex::escape(name);
        self.find(&format!(r"\bexport\b[\w\s*]*\b{name}\b"))
            .or_else(|| self.find(&format!(r"\bexport\s*\{{.*\b{name}\b")))
    }

    /// Gives a problem's place its full path and its excerpt.
    pub fn annotate(&self, mut problem: Problem) -> Problem {
        if let Some(place) = problem.place.as_mut().filter(|place| place.excerpt.is_none())
            && self.files.borrow().contains_key(&place.file)
        {
            let text = self.read(&place.file).unwrap_or_default();
            place.excerpt = Some(text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default().to_owned());
            place.file = self.shown(&place.file);
        }
        problem
    }

    /// Each file as it was read, at a path without `..` that keeps the imports working. The entry is first.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let files = self.files.borrow();
        let levels_up = files.keys().map(|name| name.split('/').take_while(|part| *part == "..").count()).max();
        let folder = self.folder.as_ref().and_then(|folder| folder.join(".").canonicalize().ok()).unwrap_or_default();
        let mut names = folder.iter().skip(1).collect::<Vec<_>>();
        let above: Vec<_> = (0..levels_up.unwrap_or(0)).map(|_| names.pop().unwrap_or("_".as_ref())).collect();
        let prefix: PathBuf = above.into_iter().rev().collect();
        let mut files: Vec<_> = files.iter().collect();
        files.sort_by_key(|(name, _)| **name != self.entry);
        files.into_iter().map(|(name, text)| (normalized(&prefix.join(name)), text.clone())).collect()
    }

    /// Keeps what the top level, `load`, `request` or `keys` printed, until somebody can show it.
    pub(super) fn printed(&self, text: String) {
        const MOST_WAITING: usize = 100;
        let mut printed = self.printed.borrow_mut();
        if printed.len() < MOST_WAITING {
            printed.push(text);
        }
    }

    pub(super) fn take_printed(&self) -> Vec<String> {
        self.printed.take()
    }
}

fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => drop(result.pop()),
            part => result.push(part),
        }
    }
    result
}
