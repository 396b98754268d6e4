//! Makes `.then`, `.catch` and `.finally` work on a call that gives its value, or throws, at once.
//!
//! What stands before one of them is wrapped in an async function. The lines of the source stay as they are.

use std::sync::LazyLock;

use regex::Regex;

const BEFORE: &str = "Promise.resolve((async () => ";
const AFTER: &str = ")())";
/// After these an expression begins.
const KEYWORDS: &str = "await case delete do else in instanceof of return throw typeof void yield";
/// What follows their brackets is a new statement.
const HEADS: &str = "catch for if switch while";

static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\.\s*(then|catch|finally)\s*\(").expect("a valid pattern"));
/// A comment, a string, a word, or any other token.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^(?s:\s+|//[^\n]*|/\*.*?\*/|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|(?-u:[\w$#])+|\.\.\.|\?\.|.)"#;
    Regex::new(pattern).expect("a valid pattern")
});
static REGEX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^/(\\.|\[(\\.|[^\]\\\n])*\]|[^/\\\n])+/[a-z]*").expect("a valid pattern"));
/// From a backtick or the end of a substitution, up to the next of either.
static TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?s)[`}](\\.|[^\\])*?(`|\$\{)").expect("a valid pattern"));

/// A chain of names, calls and indexes, as in `db.c.find({}).toArray()`.
#[derive(Clone, Copy)]
struct Chain {
    start: usize,
    is_wrapped: bool,
}

pub fn with_promises(source: &str) -> String {
    if ![".then", ".catch", ".finally"].iter().any(|name| source.contains(name)) {
        return source.to_owned();
    }
    let is_among = |words: &str, word: &str| words.split(' ').any(|each| each == word);
    // For each open bracket, whether it is a template's, and the chain that goes on after it.
    let mut open = Vec::<(bool, Option<Chain>)>::new();
    let mut insertions = Vec::new();
    let mut at = 0;
    let mut chain = None::<Chain>;
    let mut last = "";
    while let rest = &source[at..]
        && !rest.is_empty()
    {
        let is_text =
            rest.starts_with('`') || rest.starts_with('}') && open.last().is_some_and(|(is_template, _)| *is_template);
        let is_regex = chain.is_none() && !rest.starts_with("/*");
        let special = if is_text { TEXT.find(rest) } else { REGEX.find(rest).filter(|_| is_regex) };
        let token = special.or(TOKEN.find(rest)).map_or(rest, |found| found.as_str());
        let new = Some(Chain { start: at, is_wrapped: false });
        let first = token.chars().next().unwrap_or(' ');
        at += token.len();
        if first.is_whitespace() || token.starts_with("//") || token.starts_with("/*") {
            continue;
        }
        chain = match token {
            _ if is_text => {
                let whole = if first == '`' { chain.or(new) } else { open.pop().and_then(|(_, chain)| chain) };
                if token.ends_with("${") {
                    open.push((true, whole));
                }
                whole.filter(|_| !token.ends_with("${"))
            }
            "." if let Some(Chain { start, is_wrapped: false }) = chain
                && USE.is_match(rest) =>
            {
                insertions.extend([(start, BEFORE), (at - 1, AFTER)]);
                Some(Chain { start, is_wrapped: true })
            }
            "." | "?." => chain,
            "(" | "[" | "{" => {
                open.push((
                    false,
                    chain.or(new).filter(|_| token != "{" && (chain.is_some() || !is_among(HEADS, last))),
                ));
                None
            }
            ")" | "]" | "}" => open.pop().and_then(|(_, chain)| chain),
            _ if [".", "?.", "new"].contains(&last) => chain,
            _ if is_among(KEYWORDS, token) || is_among(HEADS, token) => None,
            _ if !first.is_ascii() => chain.or(new),
            _ if token.len() > 1 && token != "..." || first.is_alphanumeric() || "_$".contains(first) => new,
            _ => None,
        };
        last = token;
    }
    insertions.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    insertions.into_iter().fold(source.to_owned(), |mut source, (at, text)| {
        source.insert_str(at, text);
        source
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// « and » stand where the wrapping must.
    #[test]
    fn the_whole_chain_is_wrapped_and_nothing_in_a_text() {
        for marked in [
            "await «db.c.find({ a: ')' }).toArray()\n  ».then(f).catch(g);",
            "if (a) «s.withTransaction(async () => { «b[0]()».finally(c) })».catch(d)",
            "return «new A(1).b()».then(f) / «(x)».then(g) / 2",
            "f(...«a.delete()».then(g), `${«b()».then(h)}.then(`, /'.then(/, «`é`.x()».then(i)) // a.then(",
            "try { a.then = 1 } catch (e) { '.catch(' } /* a.then( */",
        ] {
            assert_eq!(with_promises(&marked.replace(['«', '»'], "")), marked.replace('«', BEFORE).replace('»', AFTER));
        }
    }
}
