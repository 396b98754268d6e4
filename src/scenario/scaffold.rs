//! Writes a new scenario for the user to edit.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::Scenario;
use super::catalog::FOLDER;
use super::sources::BUILT_IN;
use crate::problem::{Context, Problem, Result};

const TYPES: &str = "lab.d.ts";
const REFERENCE: &str = "/// <reference path=\"lab.d.ts\" />\n";

pub struct Scaffold {
    /// The scenario is first.
    pub written: Vec<PathBuf>,
    /// Files that were there already, with other contents than the original's.
    pub kept: Vec<PathBuf>,
}

pub fn write(name: &str, from: Option<&Scenario>) -> Result<Scaffold> {
    let name = name.strip_suffix(".js").unwrap_or(name);
    if name.is_empty()
        || name.starts_with(['.', '-'])
        || name.contains(|it: char| it.is_control() || "/\\".contains(it))
    {
        return Err(Problem::mistake(format!("`{name}` cannot be a scenario's name"))
            .help("use a plain name, such as checkout"));
    }
    let mut files = from.map_or(vec![(PathBuf::new(), include_str!("template.js").to_owned())], Scenario::files);
    if files[0].0.components().count() > 1 {
        return Err(Problem::mistake("that scenario imports files from above its own folder").help("copy it by hand"));
    }
    let source = files[0].1.trim_start_matches('\u{feff}');
    let source = if source.contains(REFERENCE.trim_end()) { source.to_owned() } else { format!("{REFERENCE}{source}") };
    files[0] = (format!("{name}.js").into(), source);
    files.extend(BUILT_IN.get_file(TYPES).and_then(|types| Some((TYPES.into(), types.contents_utf8()?.to_owned()))));

    let mut scaffold = Scaffold { written: Vec::new(), kept: Vec::new() };
    for (index, (path, text)) in files.iter().enumerate() {
        let path = Path::new(FOLDER).join(path);
        fs::create_dir_all(path.with_file_name(""))
            .or_trouble(format!("cannot create the folder of {}", path.display()))?;
        match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => scaffold.written.push(path),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(error).or_trouble(format!("cannot write {}", path.display()))?
            }
            Err(_) if index == 0 => {
                return Err(Problem::mistake(format!("{} already exists", path.display())).help("choose another name"));
            }
            Err(_) => scaffold.kept.extend(fs::read(&path).is_ok_and(|there| there != text.as_bytes()).then_some(path)),
        }
    }
    Ok(scaffold)
}
