//! What `cargo package` ships.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::output_of;

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
}

#[test]
fn the_package_has_all_that_the_binary_is_built_from_and_no_saved_run() {
    let list = output_of(Command::new(env!("CARGO")).args(["package", "--list", "--allow-dirty", "--locked"]));
    let packed: Vec<PathBuf> = list.lines().map(PathBuf::from).collect();
    let needed = ["src", "scenarios"].into_iter().flat_map(|folder| files(folder.as_ref()));
    assert_eq!(needed.filter(|file| !packed.contains(file)).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    assert!(!packed.iter().any(|file| file.ends_with("run.json")));
}
