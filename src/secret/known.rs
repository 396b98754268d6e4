//! The secrets that this process has met.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Included, Unbounded};
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

use super::names::is_name;
use super::spellings;
use super::syntax::ends_in_a_path;

/// A shorter one is hidden only where it stands under its name, since it would be found all over.
const SHORTEST: usize = 8;
pub const MARK: &str = "<secret ";
/// Ends a text that has been cut short.
const CUT: char = '…';

#[derive(Default)]
struct Known {
    numbers: HashMap<String, usize>,
    distinctive: Spellings,
    /// Those that `lab`'s own words, figures and route names may have in them.
    ordinary: Spellings,
}

/// Each spelling with the number of its secret, by how it begins.
#[derive(Default)]
struct Spellings(HashMap<[u8; SHORTEST], BTreeMap<Vec<u8>, usize>>);

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(RwLock::default);

fn known() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Notes a secret, and gives what is shown for it.
pub fn stand_in(secret: &str) -> String {
    if secret.starts_with(MARK) && secret.ends_with('>') {
        return secret.to_owned();
    }
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let next = known.numbers.len() + 1;
    let number = *known.numbers.entry(secret.to_owned()).or_insert(next);
    if number == next {
        for spelling in spellings::all(secret).into_iter().filter(|spelling| !spelling.contains(MARK)) {
            let kind = if spellings::is_ordinary(&spelling) { &mut known.ordinary } else { &mut known.distinctive };
            kind.add(spelling, number);
        }
    }
    format!("{MARK}{number}>")
}

/// It grows with each new secret.
pub fn count() -> usize {
    known().numbers.len()
}

pub fn hide_distinctive(text: &str) -> Cow<'_, str> {
    known().distinctive.hide(text, |_, _, _| false)
}

/// Even in the user's text, the word `password` stays where it is part of a path or the name of a field.
pub fn hide_ordinary(text: &str) -> Cow<'_, str> {
    let joins = |each: char| each.is_alphanumeric() || "_-".contains(each);
    known().ordinary.hide(text, |before, word, after| {
        let is_a_label = after.trim_start_matches(['"', '\'', '\\']).starts_with([':', '=']);
        let is_in_a_name = is_a_label || before.ends_with(joins) || after.starts_with(joins);
        word.starts_with('/') || ends_in_a_path(before) || is_in_a_name && is_name(word)
    })
}

impl Spellings {
    fn add(&mut self, spelling: String, number: usize) {
        if let Some(start) = spelling.as_bytes().first_chunk() {
            self.0.entry(*start).or_default().entry(spelling.into_bytes()).or_insert(number);
        }
    }

    /// `stays` gets what is before a spelling, the spelling, and what is after it.
    fn hide<'a>(&self, text: &'a str, stays: impl Fn(&str, &str, &str) -> bool) -> Cow<'a, str> {
        if self.0.is_empty() {
            return text.into();
        }
        let mut hidden = String::new();
        let mut copied = 0;
        let mut cuts = text.match_indices(CUT).map(|(at, _)| at).peekable();
        for (at, start) in text.as_bytes().windows(SHORTEST).enumerate() {
            let Some(alike) = self.0.get(start).filter(|_| at >= copied) else { continue };
            while cuts.next_if(|cut| *cut < at + SHORTEST).is_some() {}
            let cut_short = cuts.peek().and_then(|&cut| beginning_of(alike, &text.as_bytes()[at..cut]));
            let Some((length, number)) = cut_short.or_else(|| longest(alike, &text.as_bytes()[at..])) else { continue };
            if !stays(&text[..at], &text[at..at + length], &text[at + length..]) {
                hidden += &format!("{}{MARK}{number}>", &text[copied..at]);
                copied = at + length;
            }
        }
        if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
    }
}

/// The length and the number of the longest spelling that `text` begins with.
fn longest(alike: &BTreeMap<Vec<u8>, usize>, mut text: &[u8]) -> Option<(usize, usize)> {
    loop {
        let (spelling, number) = alike.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
        let common = spelling.iter().zip(text).take_while(|(a, b)| a == b).count();
        if common == spelling.len() {
            return Some((common, *number));
        }
        text = &text[..common];
    }
}

/// The same for a spelling that begins with `text`: it was cut short before anything showed that it is a secret.
fn beginning_of(alike: &BTreeMap<Vec<u8>, usize>, text: &[u8]) -> Option<(usize, usize)> {
    let (spelling, number) = alike.range::<[u8], _>((Included(text), Unbounded)).next()?;
    spelling.starts_with(text).then_some((text.len(), *number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_secret_is_found_among_those_that_begin_alike() {
        let [short, long, _] = ["ALIKE-0123", "ALIKE-0123-4567", "ALIKE-0123-1111"].map(stand_in);
        assert_eq!(hide_distinctive("ALIKE-0123-4567 ALIKE-0123-9 ALIKE-012"), format!("{long} {short}-9 ALIKE-012"));
    }

    #[test]
    fn a_secret_that_was_cut_before_it_was_known_is_hidden_too() {
        let hidden = stand_in("LATE-0123456789");
        assert_eq!(hide_distinctive("a…: LATE-01234… LATE-0129…"), format!("a…: {hidden}… LATE-0129…"));
    }
}
