//! Finds the files in which a project may keep its settings or its data. Its documents and its dependencies are left out.

use std::collections::VecDeque;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytesize::ByteSize;
use itertools::Itertools;

const DEEPEST: usize = 6;
const MOST_FILES: usize = 5000;
const LARGEST_FILE: ByteSize = ByteSize::kib(128);
const NOT_THE_PROJECTS_OWN: [&str; 6] = ["node_modules", "site-packages", "vendor", "target", "__pycache__", "results"];

/// Those nearest to its top come first.
pub fn texts(project: &Path) -> impl Iterator<Item = String> {
    let files = paths(project).into_iter().filter(|path| is_a_small_file(path));
    files.filter_map(|file| std::fs::read(file).ok()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// One in the current folder, such as SQLite's.
pub fn database_file_changed_since(time: SystemTime) -> Option<String> {
    let is_a_database = |path: &&PathBuf| {
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        ending.starts_with("sqlite") || ["db", "db-wal"].contains(&&*ending)
    };
    let has_changed = |path: &&PathBuf| path.metadata().and_then(|file| file.modified()).is_ok_and(|last| last >= time);
    paths(Path::new(".")).iter().filter(is_a_database).find(has_changed).map(|path| path.display().to_string())
}

/// Of its files and folders, level by level.
fn paths(project: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut folders = VecDeque::from([(project.to_owned(), 1)]);
    while paths.len() < MOST_FILES
        && let Some((folder, depth)) = folders.pop_front()
    {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().filter(is_its_own);
        for entry in entries.sorted_by_cached_key(DirEntry::file_name).take(MOST_FILES - paths.len()) {
            if depth < DEEPEST && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back((entry.path(), depth + 1));
            }
            paths.push(entry.path());
        }
    }
    paths
}

fn is_its_own(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    let is_foreign = name.starts_with('.') && !name.starts_with(".env") || NOT_THE_PROJECTS_OWN.contains(&&*name);
    !name.ends_with(".md") && !name.ends_with(".log") && !is_foreign
}

fn is_a_small_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_from_the_top_down_and_dependencies_and_documents_are_not() {
        let project = tempfile::tempdir().unwrap();
        for name in ["api/.env", "api/db.yaml", "settings.py", "README.md", "node_modules/a.js", ".git/config"] {
            let path = project.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, name).unwrap();
        }
        assert_eq!(texts(project.path()).collect::<Vec<_>>(), ["settings.py", "api/.env", "api/db.yaml"]);
    }
}
