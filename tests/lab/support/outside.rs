//! What is outside a run: the user's own servers, another machine, and the ways in which `lab` may be started.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use shell_words::quote;

use super::programs::on_python;
use super::{Done, Lab, repository, succeeds};

pub const LINUX: &str = "Linux";
pub const NAMESPACES: &str = "root, or Linux with user namespaces";

/// A server of the user's on loopback. It answers whatever it is sent with an empty `200`.
pub struct Server {
    pub port: u16,
    /// The first bytes of each connection.
    received: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Server {
    pub fn start() -> Self {
        Self::greeting("")
    }

    pub fn greeting(greeting: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), received: Arc::default() };
        let received = server.received.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let mut bytes = [0; 10_000];
                let length = client.write_all(greeting.as_bytes()).and_then(|()| client.read(&mut bytes)).unwrap_or(0);
                received.lock().unwrap().push(bytes[..length].to_vec());
                let _ = client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
                // Closing with bytes unread would reset the connection.
                let _ = client.shutdown(std::net::Shutdown::Write);
                let _ = std::io::copy(&mut client, &mut std::io::sink());
            }
        });
        server
    }

    /// What each connection so far began with. One that sent nothing gives an empty text.
    pub fn received(&self) -> Vec<String> {
        // Connections are served in turn, so all earlier ones are noted when this one has been answered.
        let mut last = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        last.write_all(b"?").unwrap();
        last.read_to_end(&mut Vec::new()).unwrap();
        let mut received = self.received.lock().unwrap();
        received.pop();
        received.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect()
    }
}

/// The command for one case of `connecting.py`.
pub fn connecting(case: &str) -> String {
    format!("{} {case}", on_python("tests/programs/connecting.py"))
}

impl Lab {
    /// [`Lab::for_programs`], where `lab` decides the connections.
    pub fn with_filter() -> Option<Self> {
        cfg!(target_os = "linux").then(Self::for_programs)
    }

    /// Starts clusters of its own, so that it can run in namespaces.
    pub fn with_namespaces() -> Option<Self> {
        let can_make_them = succeeds(Command::new("unshare").args(["--map-root-user", "--net", "true"]));
        can_make_them.then(Self::with_processes)
    }

    /// Runs a shell line in a network with no way out. The file `far` gets a line for each connection to its other machine.
    pub fn beside_a_machine(&self, line: &str) -> Done {
        let script = repository("tests/beside-a-machine");
        let far = format!("{} > far", connecting("far_machine"));
        self.shell(&format!("{} {} bash -c {}", quote(script.to_str().unwrap()), quote(&far), quote(line)))
    }
}
