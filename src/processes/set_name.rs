//! Finds the replica set that a program with its own address expects.
//!
//! A driver that has been given a set's name leaves any other set alone, and never tells a server that name.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

/// With this variable the user settles it.
const OVERRIDE: &str = "REPLICA_SET=";

/// A line that names a replica set.
#[derive(Clone, Debug)]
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

/// The user's override, or the first that stands beside `port`, or else in a connection string, or else anywhere. A wrong
/// guess costs nothing where a driver expects no name, since it then takes any.
pub fn likeliest(mentions: &[Mention], port: u16) -> Option<&str> {
    let port = port.to_string();
    let rank = |Mention { line, .. }: &&Mention| {
        Reverse((line.starts_with(OVERRIDE), line.contains(&port), line.contains("mongodb://")))
    };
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
    fn the_override_comes_first_and_then_the_name_beside_the_port() {
        let text = "replSet: any\nmongodb://a/?replicaSet=string\nMongoClient('b', 4000, replicaset='own')";
        let all: Vec<_> = mentions(text).collect();
        assert_eq!([4000, 27017].map(|port| likeliest(&all, port)), [Some("own"), Some("string")]);
        assert_eq!(likeliest(&[], 4000), None);
        let overridden: Vec<_> = mentions(text).chain(mentions("REPLICA_SET=mine")).collect();
        assert_eq!(likeliest(&overridden, 4000), Some("mine"));
    }
}
