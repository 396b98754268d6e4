//! Finds the replica set that a program with its own address expects.
//!
//! A driver that has been given a set's name leaves any other set alone, and never tells a server that name.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::LazyLock;

use bytesize::ByteSize;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

const DEEPEST: usize = 6;
const MOST_FILES: usize = 5000;
const LARGEST_FILE: ByteSize = ByteSize::kib(128);
const NOT_THE_PROJECTS_OWN: [&str; 5] = ["node_modules", "site-packages", "vendor", "target", "__pycache__"];

/// A line that names a replica set.
#[derive(Debug)]
pub struct Mention {
    name: String,
    line: String,
}

/// As in `?replicaSet=rs0`, `replicaSet: "rs0"` and `MONGO_REPLICA_SET=rs0`.
pub fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)repl(?:ica)?[-_]?set(?:[-_]?name)?["']? *[=:(] *["']?([\w-]+)(?:$|[\s"'`&,;)])"#)
            .expect("a valid pattern")
    });
    NAMED.captures_iter(text).map(|found| {
        let at = found.get_match().start();
        let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        Mention { name: found[1].to_owned(), line: text[start..].lines().next().unwrap_or_default().to_owned() }
    })
}

/// In the text files of a project, but not in its documents. Those nearest to its top come first.
pub fn mentions_in_files(project: &Path) -> Vec<Mention> {
    let is_its_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign = name.starts_with('.') || NOT_THE_PROJECTS_OWN.contains(&&*name);
        entry.depth() == 0 || !name.ends_with(".md") && !name.ends_with(".log") && !is_foreign
    };
    let is_small = |entry: &DirEntry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE.0);
    let at_depth = |depth| {
        let entries = WalkDir::new(project).max_depth(depth).sort_by_file_name().into_iter().filter_entry(is_its_own);
        entries.flatten().filter(move |entry| entry.depth() == depth)
    };
    let files = (1..=DEEPEST).flat_map(at_depth).take(MOST_FILES).filter(is_small);
    let texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
    texts.flat_map(|text| mentions(&text).collect::<Vec<_>>()).collect()
}

/// The first that stands beside `port`, or else in a connection string, or else anywhere. A wrong guess costs nothing,
/// since a driver that expects no name takes any.
pub fn likeliest(mentions: &[Mention], port: u16) -> Option<&str> {
    let port = port.to_string();
    let rank = |mention: &&Mention| Reverse((mention.line.contains(&port), mention.line.contains("mongodb://")));
    mentions.iter().min_by_key(rank).map(|mention| mention.name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_as_settings_write_it_and_an_expression_is_none() {
        let text = "A=mongodb://a/?replicaSet=one&w=1\nDB_REPLICA_SET=two\n{\"replicaSet\": \"three\"}\n\
            replica-set-name: four\r\nSetReplicaSet(\"five\")\nreplicaSet: process.env.SET,";
        assert_eq!(mentions(text).map(|it| it.name).collect::<Vec<_>>(), ["one", "two", "three", "four", "five"]);
    }

    #[test]
    fn the_name_beside_the_port_comes_first() {
        let text = "replSet: any\nmongodb://a/?replicaSet=string\nMongoClient('b', 4000, replicaset='own')";
        let all: Vec<_> = mentions(text).collect();
        assert_eq!([4000, 27017].map(|port| likeliest(&all, port)), [Some("own"), Some("string")]);
        assert_eq!(likeliest(&[], 4000), None);
    }
}
