//! A `connect` or a `bind` of one of the user's processes, while it waits for `lab`.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif};
use procfs::process::Process;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use super::seccomp::Listener;

/// A connection on loopback is there at once, unless its caller puts it off until it sends.
const LONGEST_ARRIVAL: Duration = Duration::from_secs(10);

pub struct Call {
    listener: Arc<Listener>,
    id: u64,
    pub is_a_bind: bool,
    pub thread: i32,
    descriptor: RawFd,
    /// Where the address is in the caller's memory, and its length.
    address: (u64, usize),
}

#[derive(Debug, PartialEq)]
pub enum Target {
    Internet(SocketAddr),
    /// As the caller wrote it. An abstract socket has an empty one.
    Unix(PathBuf),
    Other,
}

/// Listens for the one connection of a call that `lab` has taken.
pub struct Door(TcpListener);

impl Door {
    /// Gives `lab`'s end.
    pub async fn arrival(self) -> io::Result<TcpStream> {
        Ok(tokio::time::timeout(LONGEST_ARRIVAL, self.0.accept()).await??.0)
    }
}

impl Call {
    pub fn new(listener: &Arc<Listener>, call: &seccomp_notif) -> Self {
        let [descriptor, address, length, ..] = call.data.args;
        Self {
            listener: listener.clone(),
            id: call.id,
            is_a_bind: libc::c_long::from(call.data.nr) == libc::SYS_bind,
            thread: call.pid.cast_signed(),
            descriptor: descriptor as RawFd,
            address: (address, (length as u32 as usize).min(size_of::<libc::sockaddr_storage>())),
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    fn socket_file(&self) -> PathBuf {
        self.file(&format!("fd/{}", self.descriptor))
    }

    /// Containers forbid `process_vm_readv`, and allow this.
    pub fn target(&self) -> io::Result<Target> {
        let (start, length) = self.address;
        let mut bytes = vec![0; length];
        File::open(self.file("mem"))?.read_exact_at(&mut bytes, start)?;
        Ok(target(&bytes).unwrap_or(Target::Other))
    }

    /// Whether its socket is one whose `connect` only notes an address, as for a name lookup.
    pub fn is_connectionless(&self) -> io::Result<bool> {
        let mut protocol = [0; 32];
        rustix::fs::getxattr(self.socket_file(), "system.sockprotoname", &mut protocol[..])?;
        Ok(["UDP", "PING", "RAW"].iter().any(|name| protocol.starts_with(name.as_bytes())))
    }

    /// Tells its socket from any other.
    pub fn socket_id(&self) -> io::Result<u64> {
        Ok(self.socket_file().metadata()?.ino())
    }

    /// Where a path of the caller's leads, through links.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.file("cwd").join(path).canonicalize()
    }

    pub fn program(&self) -> String {
        std::fs::read_to_string(self.file("comm")).unwrap_or_default().trim().to_owned()
    }

    pub fn let_pass(&self) {
        self.listener.let_pass(self.id);
    }

    pub fn fail(&self, error: Errno) {
        self.listener.answer(self.id, Err(error));
    }

    /// Connects the caller to `lab` in place of `asked`. Gives where it arrives, and the id of the caller's socket.
    pub async fn take(&self, asked: SocketAddr) -> io::Result<(Door, u64)> {
        let loopback = match asked {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(asked) if asked.ip().to_ipv4_mapped().is_some() => {
                Ipv4Addr::LOCALHOST.to_ipv6_mapped().into()
            }
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        let door = TcpListener::bind(SocketAddr::new(loopback, 0)).await?;
        let socket = match self.own_socket() {
            Ok(own) => own.into(),
            Err(_) => self.new_socket(Domain::for_address(asked))?,
        };
        let connected = socket.connect(&door.local_addr()?.into()).map_err(|error| errno(&error));
        if let Some(error) = connected.err().filter(|error| *error != Errno::EINPROGRESS) {
            return Err(error.into());
        }
        let socket_id = self.socket_id()?;
        drop(socket);
        self.listener.answer(self.id, connected);
        Ok((Door(door), socket_id))
    }

    /// It keeps its options, and its place in the caller's `epoll`. Containers forbid this.
    fn own_socket(&self) -> io::Result<OwnedFd> {
        let process = Process::new(self.thread).and_then(|thread| thread.status()).map_err(io::Error::other)?.tgid;
        let process = pidfd_open(Pid::from_raw(process).ok_or(Errno::ESRCH)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, self.descriptor, PidfdGetfdFlags::empty())?)
    }

    /// Puts one in the place of the caller's own.
    fn new_socket(&self, domain: Domain) -> io::Result<Socket> {
        let about = std::fs::read_to_string(self.file(&format!("fdinfo/{}", self.descriptor)))?;
        let flags = about.lines().find_map(|line| line.strip_prefix("flags:")).unwrap_or_default();
        let flags = i32::from_str_radix(flags.trim(), 8).map_err(io::Error::other)?;
        let socket = Socket::new(domain, Type::STREAM, None)?;
        socket.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        socket.set_tcp_nodelay(true)?;
        self.listener.replace(self.id, self.descriptor, socket.as_fd(), flags & libc::O_CLOEXEC != 0)?;
        Ok(socket)
    }
}

pub fn errno(error: &io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::ECONNREFUSED, Errno::from_raw)
}

/// Reads a `sockaddr`. One that is too short for its family is none, and the kernel refuses it too.
fn target(bytes: &[u8]) -> Option<Target> {
    let (family, rest) = bytes.split_first_chunk()?;
    let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
    match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Some(Target::Internet((*rest.get(2..)?.first_chunk::<4>()?, port()?).into())),
        libc::AF_INET6 => {
            let scope = rest.get(22..).and_then(<[u8]>::first_chunk).copied().map_or(0, u32::from_ne_bytes);
            let address = Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?);
            Some(Target::Internet(std::net::SocketAddrV6::new(address, port()?, 0, scope).into()))
        }
        libc::AF_UNIX => Some(Target::Unix(std::ffi::OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?).into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_in_each_family() {
        let read = |family: i32, rest: &[u8]| target(&[&(family as u16).to_ne_bytes(), rest].concat());
        let internet = |text: &str| Some(Target::Internet(text.parse().unwrap()));
        assert_eq!(read(libc::AF_INET, &[1, 2, 10, 0, 0, 7]), internet("10.0.0.7:258"));
        let loopback = [&[0, 80, 0, 0, 0, 0][..], &Ipv6Addr::LOCALHOST.octets()].concat();
        assert_eq!(read(libc::AF_INET6, &loopback), internet("[::1]:80"));
        assert_eq!(read(libc::AF_UNIX, b"/a.sock\0rest"), Some(Target::Unix("/a.sock".into())));
        assert_eq!(read(libc::AF_INET, &[1, 2, 10]), None);
    }
}
