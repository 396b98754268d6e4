//! What the user's processes would inherit: from `lab`'s environment, and from `.env` in the working folder.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{NoExpand, Regex};

use crate::problem::{Context, Result};
use crate::secret;

static CONNECTION_STRING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)mongodb(\+srv)?://[^\s"']*"#).expect("a valid pattern"));

/// The variables that hold a MongoDB connection string, with their values.
#[derive(Default)]
pub struct Inherited(BTreeMap<String, String>);

impl Inherited {
    /// Also notes the secrets among the variables.
    pub fn find() -> Result<Self> {
        // Python's virtual environments are often folders of that name.
        let has_file = std::path::Path::new(".env").is_file();
        let file = if has_file { std::fs::read(".env").or_mistake("cannot read .env")? } else { Vec::new() };
        let own =
            std::env::vars_os().map(|it| <[_; 2]>::from(it).map(|text| text.to_string_lossy().into_owned()).into());
        Ok(Self::among(in_file(&String::from_utf8_lossy(&file)).into_iter().chain(own)))
    }

    fn among(variables: impl Iterator<Item = (String, String)>) -> Self {
        let variables = variables.inspect(|(name, value)| secret::learn_variable(name, value));
        Self(variables.filter(|(_, value)| CONNECTION_STRING.is_match(value)).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Each of them with `uri` in place of its own. A loader of `.env` leaves a variable alone that is set.
    pub fn pointed_at(&self, uri: &str) -> impl Iterator<Item = (String, String)> {
        self.0
            .iter()
            .map(move |(name, value)| (name.clone(), CONNECTION_STRING.replace_all(value, NoExpand(uri)).into_owned()))
    }
}

/// Other loaders take more than this one does. So each line is also read alone, where no open quote above can swallow
/// it, and one that is refused counts as it stands.
fn in_file(text: &str) -> Vec<(String, String)> {
    let read = |text: &str| dotenvy::from_read_iter(text.as_bytes()).flatten().collect::<Vec<_>>();
    let text = text.trim_start_matches('\u{feff}');
    let as_it_stands = |line: &str| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once(['=', ':'])?;
        let is_name =
            !name.is_empty() && name.trim().chars().all(|each| each.is_alphanumeric() || "_.-".contains(each));
        is_name.then(|| (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned()))
    };
    let lines = text.lines().filter_map(|line| read(line).pop().or_else(|| as_it_stands(line)));
    lines.chain(read(text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_connection_string_of_a_file_is_found_however_it_was_written() {
        let file = "\u{feff}A=mongodb://a/x\r\nNAME=Ann's shop\nexport B='mongodb+srv://u:p$1@b/?w=1&j=true' # live\n\
            # C=mongodb://c\nD: mongodb://d\nOPTIONS=\"-Xmx1g -Duri=mongodb://e -server\"\nF=postgres://f\n";
        let pointed: Vec<_> = Inherited::among(in_file(file).into_iter())
            .pointed_at("$lab")
            .map(|(name, value)| name + "=" + &value)
            .collect();
        assert_eq!(pointed, ["A=$lab", "B=$lab", "D=$lab", "OPTIONS=-Xmx1g -Duri=$lab -server"]);
    }
}
