//! `--accept`: brings the accepted findings in `lab.toml` up to date, and keeps all else as it was typed.

use std::io::Write;

use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::config::{ACCEPT, FILE, read_text};
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::results::{Finding, GAP, GapRow, Routes, RunKind, SavedRun};
use crate::text::counted;

const MARK: &str = "\u{feff}";

/// A finding or a gap, with what it is about.
type Entry = (String, Routes);

pub fn update(run: &SavedRun, user: &User) -> Result<()> {
    let text = read_text()?.unwrap_or_default();
    let findings = run.all::<Finding>()?.into_iter().map(|it| (it.finding, it.routes));
    let gaps = run.all::<GapRow>()?.into_iter().filter(|it| it.accepted).map(|it| (it.gap, it.routes));
    let stale = run.stale()?;
    let (new, added) = edited(&text, &findings.chain(gaps).collect::<Vec<_>>(), &stale, run.meta.kind)?;
    if !added.is_empty() || !stale.is_empty() {
        replace(&new).or_trouble(format!("cannot write {FILE}"))?;
    }
    let gaps = added.iter().filter(|id| id.starts_with(GAP)).count();
    let mut accepted = counted((added.len() - gaps) as u64, "new finding");
    if gaps > 0 {
        accepted += &format!(" and {}", counted(gaps as u64, "new gap"));
    }
    user.say(format!("{FILE}: accepted {accepted}, and removed {} that no longer came up", stale.len()));
    Ok(())
}

/// With the ids that it adds.
fn edited(text: &str, met: &[Entry], stale: &[String], command: RunKind) -> Result<(String, Vec<String>)> {
    let mut document: DocumentMut =
        text.trim_start_matches(MARK).parse().or_mistake(format!("{FILE} is not valid TOML"))?;
    let has_text = !text.trim().is_empty();
    let mut added = Vec::new();
    let ending = document.trailing().as_str().unwrap_or_default().to_owned();
    let entries = document.entry(ACCEPT).or_insert(ArrayOfTables::new().into());
    let entries = entries
        .as_array_of_tables_mut()
        .ok_or("it is no [[accept]]")
        .or_mistake(format!("cannot add to `accept` in {FILE}"))?;
    let is = |entry: &Table, id: &String| entry.get("finding").and_then(Item::as_str) == Some(id);
    entries.retain(|entry| !stale.iter().any(|id| is(entry, id)));
    for (id, routes) in met {
        if entries.iter().any(|entry| is(entry, id)) {
            continue;
        }
        let mut entry = Table::from_iter([("finding", id.clone()), ("what", routes.to_string())]);
        if command != RunKind::Api {
            entry["command"] = value(command.to_string());
        }
        // Comments at the end of the file stay where they were, above what is added.
        let above = if added.is_empty() { ending.as_str() } else { "" };
        let gap = if (has_text || !added.is_empty()) && !above.ends_with("\n\n") { "\n" } else { "" };
        entry
            .decor_mut()
            .set_prefix(format!("{above}{}{gap}", if above.is_empty() || above.ends_with('\n') { "" } else { "\n" }));
        entry.set_position(Some(isize::MAX));
        entries.push(entry);
        added.push(id.clone());
    }
    if !added.is_empty() {
        document.set_trailing("");
    }
    let new = document.to_string();
    let new = if text.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
    Ok((if text.starts_with(MARK) { MARK.to_owned() + &new } else { new }, added))
}

/// In one step, so that a crash cannot leave half a file. A link stays a link, and the file keeps its permissions.
fn replace(text: &str) -> std::io::Result<()> {
    let path = std::fs::canonicalize(FILE).or_else(|_| std::path::absolute(FILE))?;
    let permissions =
        path.metadata().map_or(std::os::unix::fs::PermissionsExt::from_mode(0o644), |it| it.permissions());
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_the_entries_stays_as_it_was_typed() {
        let finding = |id: &str| (id.to_owned(), Routes::one("POST /a"));
        let kept = "\u{feff}# ours\n[[accept]] # known\nwhy   = 'rare'\nfinding = 'race-1'\n";
        let stale = "\n[[accept]]\nfinding = 'race-2'\n";
        let rest = "\n[api]\nserve='x'\n# the end\n";
        let new = "\n[[accept]]\nfinding = \"race-3\"\nwhat = \"POST /a\"\n";
        for end in ["\n", "\r\n"] {
            let before = [kept, stale, rest].concat().replace('\n', end);
            let after =
                edited(&before, &["race-1", "race-3"].map(finding), &["race-2".to_owned()], RunKind::Api).unwrap();
            assert_eq!(after, ([kept, rest, new].concat().replace('\n', end), vec!["race-3".to_owned()]));
        }
    }
}
