//! A value of `--allow`.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub enum Allowed {
    /// No connection is looked at.
    All,
    /// With no port, each of its ports.
    Server(Host, Option<u16>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    /// `localhost`: every address of this machine.
    ThisMachine,
    Address(IpAddr),
    Name(String),
}

/// The one spelling of an address. Programs reach one server on loopback as `127.0.0.1`, `::1` or `0.0.0.0`.
pub fn canonical(address: IpAddr) -> IpAddr {
    let address = address.to_canonical();
    if address.is_unspecified() || address == Ipv6Addr::LOCALHOST { Ipv4Addr::LOCALHOST.into() } else { address }
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a host, with or without its port, as in localhost:6379 or mail.example.com; or all";
        if text == "all" {
            return Ok(Self::All);
        }
        if let Ok(address) = text.trim_matches(['[', ']']).parse() {
            return Ok(Self::Server(Host::Address(address), None));
        }
        if text.contains('/') {
            return Err(FORM);
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) => {
                (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or("a port is a number from 1 to 65535")?))
            }
            None => (text, None),
        };
        let name = host.trim_end_matches('.').to_lowercase();
        let is_a_name = name.contains(|each: char| each.is_ascii_alphabetic())
            && name.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each));
        let host = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => Host::Address(address),
            Err(_) if name == "localhost" => Host::ThisMachine,
            Err(_) if is_a_name => Host::Name(name),
            Err(_) => return Err(FORM),
        };
        Ok(Self::Server(host, port))
    }
}

impl Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Server(host, port) = self else { return f.write_str("all") };
        match host {
            Host::ThisMachine => f.write_str("localhost")?,
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]")?,
            Host::Address(address) => write!(f, "{address}")?,
            Host::Name(name) => f.write_str(name)?,
        }
        port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_with_or_without_its_port() {
        for text in ["all", "localhost", "localhost:6379", "10.0.0.1:25", "[::1]", "[fd00::1]:80", "mail_1.test"] {
            assert_eq!(text.parse::<Allowed>().unwrap().to_string(), text);
        }
        assert_eq!("LocalHost:1".parse(), Ok(Allowed::Server(Host::ThisMachine, Some(1))));
        assert_eq!("::1".parse(), Ok(Allowed::Server(Host::Address(Ipv6Addr::LOCALHOST.into()), None)));
    }

    #[test]
    fn what_names_no_one_host_is_refused() {
        for text in ["", "6379", ":6379", "a:0", "a:b", "a:70000", "https://a", "10.0.0.0/8", "*.a.test", "a b"] {
            assert!(text.parse::<Allowed>().is_err(), "{text}");
        }
    }
}
