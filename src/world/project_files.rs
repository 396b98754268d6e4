//! Reads the files in which a project may keep its settings. Its documents and its dependencies are left out.

use std::path::Path;

use bytesize::ByteSize;
use walkdir::{DirEntry, WalkDir};

const DEEPEST: usize = 6;
const MOST_FILES: usize = 5000;
const LARGEST_FILE: ByteSize = ByteSize::kib(128);
const NOT_THE_PROJECTS_OWN: [&str; 6] = ["node_modules", "site-packages", "vendor", "target", "__pycache__", "results"];

/// Those nearest to its top come first.
pub fn texts(project: &Path) -> impl Iterator<Item = String> {
    let at_depth = move |depth| {
        let entries = WalkDir::new(project).max_depth(depth).sort_by_file_name().into_iter().filter_entry(is_its_own);
        entries.flatten().filter(move |entry| entry.depth() == depth)
    };
    let files = (1..=DEEPEST).flat_map(at_depth).take(MOST_FILES).filter(is_a_small_file);
    files.filter_map(|file| std::fs::read(file.path()).ok()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn is_its_own(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_foreign = name.starts_with('.') && !name.starts_with(".env") || NOT_THE_PROJECTS_OWN.contains(&&*name);
    entry.depth() == 0 || !name.ends_with(".md") && !name.ends_with(".log") && !is_foreign
}

fn is_a_small_file(entry: &DirEntry) -> bool {
    entry.path().metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE.0)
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
