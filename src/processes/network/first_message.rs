//! Tells what a client speaks, from the first bytes that it sends.

use rustls::server::Acceptor;

use crate::proxy::begins_with_a_request;

/// A record of the handshake, and the major version.
const TLS_START: [u8; 2] = [22, 3];

#[derive(Clone, Debug, PartialEq)]
pub enum FirstMessage {
    MongoDb,
    /// With the name of the server that it asks for.
    Tls(Option<String>),
    /// With the name in its `Host`.
    Http(String),
    /// HTTP to a proxy, with the name of the server behind it.
    Proxied(String),
    Other,
    /// The client has sent nothing.
    Silence,
}

impl FirstMessage {
    /// `None` if more bytes are needed to tell.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        if begins_with_a_request(bytes)? {
            return Some(Self::MongoDb);
        }
        if bytes.starts_with(&TLS_START) {
            return tls(bytes);
        }
        Some(http(bytes).unwrap_or(Self::Other))
    }

    /// For when no more bytes come.
    pub fn of_incomplete(bytes: &[u8]) -> Self {
        match bytes {
            [] => Self::Silence,
            _ if bytes.starts_with(&TLS_START) => Self::Tls(None),
            _ => Self::Other,
        }
    }

    /// The name by which the client knows the server that it has connected to.
    pub fn server_name(&self) -> Option<&str> {
        match self {
            Self::Tls(Some(name)) | Self::Http(name) => Some(name),
            _ => None,
        }
    }
}

fn tls(mut bytes: &[u8]) -> Option<FirstMessage> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut bytes).is_ok_and(|length| length > 0) {}
    match acceptor.accept() {
        Ok(hello) => Some(FirstMessage::Tls(hello?.client_hello().server_name().map(String::from))),
        Err(_) => Some(FirstMessage::Tls(None)),
    }
}

fn http(bytes: &[u8]) -> Option<FirstMessage> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(bytes).ok()?;
    request.version?;
    let name = |authority: &[u8]| {
        let authority = hyper::http::uri::Authority::try_from(authority).ok()?;
        Some(authority.host().to_lowercase())
    };
    let target: hyper::Uri = request.path?.parse().ok()?;
    if let Some(behind) = target.host() {
        return Some(FirstMessage::Proxied(behind.to_lowercase()));
    }
    let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"))?;
    name(host.value).map(FirstMessage::Http)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(kind: u32) -> Vec<u8> {
        // This length begins as TLS does.
        [0x0316, 7, 0, kind].map(u32::to_le_bytes).as_flattened().to_vec()
    }

    #[test]
    fn mongodb_is_known_by_its_header_however_that_is_cut() {
        for message in [header(2004), header(2013)] {
            assert_eq!(FirstMessage::read(&message), Some(FirstMessage::MongoDb));
            assert!((0..message.len()).all(|end| FirstMessage::read(&message[..end]).is_none()));
        }
    }

    #[test]
    fn other_protocols_are_told_at_once() {
        let postgres = [0, 0, 0, 8, 4, 210, 22, 47];
        for message in [&b"*1\r\n$4\r\nPING\r\n"[..], b"PING\r\n", b"PRI * HTTP/2.0\r\n\r\n", &postgres] {
            assert_eq!(FirstMessage::read(message), Some(FirstMessage::Other));
        }
    }

    #[test]
    fn http_names_its_server_or_the_one_behind_its_proxy() {
        let read = |text: &str| FirstMessage::read(text.as_bytes()).unwrap();
        assert_eq!(read("POST /a HTTP/1.1\r\nhost: Pay.test:81\r\n\r\n"), FirstMessage::Http("pay.test".to_owned()));
        for line in ["CONNECT pay.test:443", "GET http://ann:x@pay.test/a"] {
            assert_eq!(read(&format!("{line} HTTP/1.1\r\n\r\n")), FirstMessage::Proxied("pay.test".to_owned()));
        }
    }

    #[test]
    fn tls_names_its_server_once_its_hello_is_whole() {
        let sized = |width: usize, bytes: &[u8]| [&bytes.len().to_be_bytes()[8 - width..], bytes].concat();
        let name = [vec![0, 0], sized(2, &sized(2, &[vec![0], sized(2, b"db.test")].concat()))].concat();
        let signatures = [vec![0, 13], sized(2, &sized(2, &[4, 3]))].concat();
        let hello =
            [&[3, 3][..], &[0; 33], &[0, 2, 0xc0, 0x2b, 1, 0], &sized(2, &[name, signatures].concat())].concat();
        let record = [vec![22, 3, 1], sized(2, &[vec![1], sized(3, &hello)].concat())].concat();
        assert_eq!(FirstMessage::read(&record), Some(FirstMessage::Tls(Some("db.test".to_owned()))));
        assert_eq!(FirstMessage::read(&record[..40]), None);
    }
}
