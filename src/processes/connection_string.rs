//! Reads one of the user's MongoDB connection strings. A driver would refuse some that other drivers take.

use std::sync::LazyLock;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use super::Login;

pub const DEFAULT_PORT: u16 = 27017;

/// The options that say how a program uses a cluster. The others say which cluster it is, and how to get in.
#[rustfmt::skip]
const KEPT_OPTIONS: [&str; 23] = [
    "w", "wtimeoutMS", "wtimeout", "journal", "j", "readConcernLevel", "readPreference", "maxStalenessSeconds",
    "retryReads", "retryWrites", "maxAdaptiveRetries", "timeoutMS", "connectTimeoutMS", "socketTimeoutMS",
    "serverSelectionTimeoutMS", "waitQueueTimeoutMS", "maxPoolSize", "minPoolSize", "maxConnecting", "maxIdleTimeMS",
    "maxLifeTimeMS", "waitQueueMultiple", "uuidRepresentation",
];

static IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)mongodb(\+srv)?://([^\s"'`]*)"#).expect("a valid pattern"));

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionString {
    pub servers: Vec<Server>,
    pub login: Option<Login>,
    /// Each as `key=value`.
    options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Server {
    At {
        host: String,
        port: u16,
    },
    /// Of `mongodb+srv`: the servers are somewhere in this domain, which begins with its dot.
    InDomain(String),
    /// The file name of a Unix socket.
    Socket(String),
}

impl ConnectionString {
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        IN_TEXT.captures_iter(text).map(|found| Self::read(&found))
    }

    /// `text` with `own` in place of each connection string, which keeps its options. `own` has no query.
    pub fn replace_all(text: &str, own: &str) -> String {
        IN_TEXT.replace_all(text, |found: &Captures| Self::read(found).pointed_at(own)).into_owned()
    }

    fn read(found: &Captures) -> Self {
        let is_srv = found.get(1).is_some();
        let text = &found[2];
        // A password may have an `@` in it, and so may an option.
        let before_query = text.split('?').next().unwrap_or_default();
        let (login, rest) = match before_query.rsplit_once('@') {
            Some((login, _)) => (Some(login), &text[login.len() + 1..]),
            None => (None, text),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let hosts = place.split('/').next().unwrap_or_default().split(',').filter(|host| !host.is_empty());
        Self {
            servers: hosts.filter_map(|host| Server::read(&decoded(host), is_srv)).collect(),
            login: login
                .and_then(|login| login.split_once(':'))
                .map(|(name, password)| Login { name: decoded(name), password: decoded(password) }),
            options: query.split(['&', ';']).map(String::from).collect(),
        }
    }

    pub fn has_port(&self, wanted: u16) -> bool {
        self.servers.iter().any(|server| matches!(server, Server::At { port, .. } if *port == wanted))
    }

    /// `own`, with those of its options that are kept.
    pub fn pointed_at(&self, own: &str) -> String {
        let is_kept = |option: &&String| match option.split_once('=') {
            // The members of `lab`'s cluster have no tags to wait for.
            Some((key, value)) if key.eq_ignore_ascii_case("w") => value == "majority" || value.parse::<u32>().is_ok(),
            Some((key, _)) => KEPT_OPTIONS.iter().any(|kept| kept.eq_ignore_ascii_case(key)),
            None => false,
        };
        match self.options.iter().filter(is_kept).join("&") {
            none if none.is_empty() => own.to_owned(),
            query => format!("{own}?{query}"),
        }
    }
}

impl Server {
    fn read(host: &str, is_srv: bool) -> Option<Self> {
        if let Some((_, file)) = host.rsplit_once('/') {
            return Some(Self::Socket(file.to_owned()));
        }
        let host = host.to_lowercase();
        if is_srv {
            // With fewer than three labels, the name itself is the domain.
            let domain = host.split_once('.').map(|(_, above)| above).filter(|above| above.contains('.'));
            return Some(Self::InDomain(format!(".{}", domain.unwrap_or(&host))));
        }
        let (host, port) = match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (host.as_str(), DEFAULT_PORT),
        };
        Some(Self::At { host: host.trim_matches(['[', ']']).to_owned(), port })
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> ConnectionString {
        ConnectionString::all_in(text).exactly_one().ok().unwrap()
    }

    #[test]
    fn servers_are_read_in_each_of_their_forms() {
        let at = |host: &str, port| Server::At { host: host.to_owned(), port };
        assert_eq!(
            read("mongodb://A,b:1,[::1],[::1]:2/x").servers,
            [at("a", 27017), at("b", 1), at("::1", 27017), at("::1", 2)]
        );
        assert_eq!(read("mongodb+srv://u:p@one.abc.test?w=1").servers, [Server::InDomain(".abc.test".to_owned())]);
        assert_eq!(read("mongodb://%2Frun%2Fdb.sock/x").servers, [Server::Socket("db.sock".to_owned())]);
    }

    #[test]
    fn a_login_is_read_whether_or_not_it_is_escaped() {
        for text in ["mongodb://ann:p%40s%2Fw@db/x?appName=a@b", "mongodb://ann:p@s/w@db"] {
            assert_eq!(read(text).login, Some(Login { name: "ann".to_owned(), password: "p@s/w".to_owned() }));
            assert_eq!(read(text).servers, [Server::At { host: "db".to_owned(), port: 27017 }]);
        }
        assert_eq!(read("mongodb://db/x?appName=a:b@c").login, None);
    }

    #[test]
    fn only_the_options_that_say_how_to_use_a_cluster_are_kept() {
        let theirs = "mongodb://u:p@db/x?replicaSet=rs0&W=1&tls=true&authSource=admin&retryWrites=false&maxPoolSize=2";
        assert_eq!(read(theirs).pointed_at("own"), "own?W=1&retryWrites=false&maxPoolSize=2");
        assert_eq!(
            read("mongodb://db/?w=twoSites&readPreferenceTags=dc:a&directConnection=true").pointed_at("own"),
            "own"
        );
    }
}
