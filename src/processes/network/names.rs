//! Ties names to addresses. A process only ever asks the kernel for an address.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use itertools::Itertools;
use regex::Regex;

use super::allowed::canonical;

const LONGEST_LOOKUP: Duration = Duration::from_secs(2);
/// A name may have other addresses after this time.
const FRESH: Duration = Duration::from_secs(5);

/// All the addresses that each name has had in this run, and when it was last looked up.
#[derive(Default)]
pub struct Names(RefCell<HashMap<String, (HashSet<IpAddr>, Instant)>>);

impl Names {
    /// The first of `names` that stands for `ip`.
    pub async fn first_for<'a>(&self, ip: IpAddr, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let names = names.unique().collect_vec();
        let ip = canonical(ip);
        let known = || {
            let addresses = self.0.borrow();
            names.iter().copied().find(|name| addresses.get(*name).is_some_and(|(all, _)| all.contains(&ip)))
        };
        if known().is_none() {
            join_all(names.iter().map(|name| self.look_up(name))).await;
        }
        known()
    }

    async fn look_up(&self, name: &str) {
        if self.0.borrow().get(name).is_some_and(|(_, when)| when.elapsed() < FRESH) {
            return;
        }
        let found = tokio::time::timeout(LONGEST_LOOKUP, tokio::net::lookup_host((name, 0))).await;
        let mut addresses = self.0.borrow_mut();
        let (all, when) = addresses.entry(name.to_owned()).or_insert((HashSet::new(), Instant::now()));
        all.extend(found.into_iter().flatten().flatten().map(|address| canonical(address.ip())));
        *when = Instant::now();
    }
}

/// The names in `NAME=value` that may be those of a server at `port`: that of a URL, or the value of `SMTP_HOST`.
pub fn in_setting(setting: &str, port: u16) -> Option<&str> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^\w+(?:_(?:HOST|HOSTNAME|SERVER|ADDR)=|=([a-z][\w+]*)://(?:[!-~]*@)?)([a-z][\w.-]*)(?::(\d+))?(?:$|[/?])")
            .expect("a valid pattern")
    });
    let found = HOST.captures(setting)?;
    let usual = match found.get(1).map(|scheme| scheme.as_str()) {
        Some("http" | "ws") => Some(80),
        Some("https" | "wss") => Some(443),
        _ => None,
    };
    let own = found.get(3).and_then(|port| port.as_str().parse().ok()).or(usual);
    own.is_none_or(|own| own == port).then_some(found.get(2)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_names_a_host_only_for_its_own_port() {
        let settings = ["A=redis://:p@ss@cache:6379/0", "A=redis://cache", "REDIS_HOST=cache", "A_ADDR=cache:6379"];
        assert_eq!(settings.map(|setting| in_setting(setting, 6379)), [Some("cache"); 4]);
        for setting in ["A=https://cache/a", "A=redis://cache:1", "NAME=cache", "A_HOST=10.0.0.1"] {
            assert_eq!(in_setting(setting, 6379), None, "{setting}");
        }
    }
}
