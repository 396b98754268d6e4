//! The settings that the user's processes would find: in `lab`'s environment, in `.env` files, and in the project's files.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::set_name::{self, Mention};
use super::{ConnectionString, project_files};
use crate::problem::{Context, Result};
use crate::secret;

const FILE: &str = ".env";

type Variables = Vec<(String, String)>;

#[derive(Clone, Default)]
pub struct Inherited {
    /// The variables of the environment and of `.env` that hold a connection string, with their values.
    replaced: BTreeMap<String, String>,
    /// Those too, and the ones in the user's commands and in other files. The likeliest come first.
    pub connection_strings: Vec<ConnectionString>,
    /// All those commands and variables, each variable as `NAME=value`.
    pub settings: Vec<String>,
    pub set_names: Vec<Mention>,
}

impl Inherited {
    /// Also notes the secrets among the variables.
    pub fn find(commands: &[String]) -> Result<Self> {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let own = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        // Python's virtual environments are often folders of that name.
        let in_use =
            if Path::new(FILE).is_file() { read(Path::new(FILE)).or_mistake("cannot read .env")? } else { Vec::new() };
        let is_a_variant = |name: &str| name.starts_with(".env.") || name.ends_with(FILE) && name != FILE;
        let files = std::fs::read_dir(".").into_iter().flatten().flatten().map(|entry| entry.file_name());
        let variants = files.filter(|name| is_a_variant(&name.to_string_lossy()) && Path::new(name).is_file()).sorted();
        let of_variants = variants.flat_map(|name| read(Path::new(&name))).flatten();
        let mut inherited = Self::among(in_use.into_iter().chain(own).collect(), of_variants.collect(), commands);
        for text in project_files::texts(Path::new(".")) {
            inherited.connection_strings.extend(ConnectionString::all_in(&text));
            inherited.set_names.extend(set_name::mentions(&text));
        }
        Ok(inherited)
    }

    /// Of two in `in_use` with one name, the later counts.
    fn among(in_use: Variables, of_variants: Variables, commands: &[String]) -> Self {
        for (name, value) in in_use.iter().chain(&of_variants) {
            secret::learn_variable(name, value);
        }
        let variables = in_use.iter().rev().chain(&of_variants).map(|(name, value)| format!("{name}={value}"));
        let settings = commands.iter().cloned().chain(variables).unique().collect_vec();
        Self {
            connection_strings: settings.iter().flat_map(|text| ConnectionString::all_in(text)).collect(),
            set_names: settings.iter().flat_map(|text| set_name::mentions(text)).collect(),
            replaced: in_use
                .into_iter()
                .filter(|(_, value)| ConnectionString::all_in(value).next().is_some())
                .collect(),
            settings,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.replaced.keys().map(String::as_str)
    }

    /// `variable`, and each one that is replaced, with `uri` in it. A loader of `.env` leaves a variable alone that is set.
    pub fn pointed_at(&self, uri: &str, variable: &str) -> Variables {
        let replace = |(name, value): (&String, &String)| (name.clone(), ConnectionString::replace_all(value, uri));
        let mut variables: BTreeMap<_, _> = self.replaced.iter().map(replace).collect();
        let theirs = self.replaced.get(variable).and_then(|value| ConnectionString::all_in(value).next());
        variables.insert(variable.to_owned(), theirs.map_or(uri.to_owned(), |theirs| theirs.pointed_at(uri)));
        variables.into_iter().collect()
    }
}

fn read(file: &Path) -> std::io::Result<Variables> {
    std::fs::read(file).map(|bytes| in_file(&String::from_utf8_lossy(&bytes)))
}

/// Other loaders take more than this one does. So each line is also read alone, where no open quote above can swallow
/// it, and one that is refused counts as it is written. So does `$name`, which those of Node and Python do not expand.
fn in_file(text: &str) -> Variables {
    let read = |text: &str| dotenvy::from_read_iter(text.as_bytes()).flatten().collect::<Vec<_>>();
    let text = text.trim_start_matches('\u{feff}');
    let alone = text.lines().filter_map(|line| read(line).pop().or_else(|| as_written(line)));
    let disputed = text.lines().filter(|line| line.contains(['$', '`']) && !line.contains("${"));
    alone.chain(read(text)).chain(disputed.filter_map(as_written)).collect()
}

fn as_written(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once(['=', ':'])?;
    let name = name.trim();
    let value = value.trim();
    let is_name = !name.is_empty() && name.chars().all(|each| each.is_alphanumeric() || "_.-".contains(each));
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => value[1..].rsplit_once(quote).map_or(&value[1..], |(quoted, _)| quoted),
        _ => value.split(" #").next()?.trim_end(),
    };
    is_name.then(|| (name.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_connection_string_of_a_file_is_found_however_it_was_written() {
        let file = "\u{feff}A=mongodb://a/x\r\nNAME=Ann's shop\nexport B='mongodb+srv://u:p$1@b/?w=1&j=true' # live\n\
            # C=mongodb://c\nD: mongodb://d\nOPTIONS=\"-Xmx1g -Duri=mongodb://e -server\"\nF=postgres://f\n";
        let pointed = Inherited::among(in_file(file), Vec::new(), &[]).pointed_at("$lab", "URI");
        assert_eq!(
            pointed.into_iter().map(|(name, value)| name + "=" + &value).collect_vec(),
            ["A=$lab", "B=$lab?w=1&j=true", "D=$lab", "OPTIONS=-Xmx1g -Duri=$lab -server", "URI=$lab"]
        );
    }

    #[test]
    fn a_dollar_and_backticks_count_as_the_loaders_of_node_and_python_take_them() {
        let last: BTreeMap<_, _> = in_file("A=a$bc # note\nB=\"a$bc\"\nC=`a b`\nD=d\nE=${D}e").into_iter().collect();
        assert_eq!(last.into_values().collect_vec(), ["a$bc", "a$bc", "a b", "d", "de"]);
    }

    #[test]
    fn those_of_other_files_and_of_commands_are_known_and_not_replaced() {
        let commands = ["URL=mongodb://a:1 ./start".to_owned()];
        let inherited = Inherited::among(in_file("URI=mongodb://b:2/?w=1"), in_file("C=mongodb://c:3"), &commands);
        assert_eq!(inherited.pointed_at("$lab", "URI"), [("URI".to_owned(), "$lab?w=1".to_owned())]);
        assert!((1..).zip(&inherited.connection_strings).all(|(port, string)| string.has_port(port)));
        assert_eq!(inherited.connection_strings.len(), 3);
    }
}
