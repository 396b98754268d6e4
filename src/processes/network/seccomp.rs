//! The system calls with which `lab` sees a process's `connect`, and answers in the kernel's place.
//!
//! They are made here because libseccomp is a C library that users would have to install, and seccompiler cannot hand a
//! call to a listener. The filter guards against mistakes. It is no sandbox for code that tries to get out.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc::{self, seccomp_data, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp, sock_filter};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The kernel's name for this kind of processor: its ELF machine, with the bits for 64 and for little-endian.
const ARCHITECTURE: u32 =
    0xc000_0000 | if cfg!(target_arch = "aarch64") { libc::EM_AARCH64 } else { libc::EM_X86_64 } as u32;
/// From here on are the calls of x32, which are the same ones under other numbers.
const OTHER_NUMBERS: u32 = 0x4000_0000;

nix::ioctl_readwrite!(receive, b'!', 0, seccomp_notif);
nix::ioctl_readwrite!(send, b'!', 1, seccomp_notif_resp);
nix::ioctl_write_ptr!(add_descriptor, b'!', 3, seccomp_notif_addfd);

/// Gets the `connect` and `bind` calls of all that is under one filter. Once it is closed, each of them fails.
pub struct Listener(OwnedFd);

fn program() -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let give = |action: u32| instruction(libc::BPF_RET | libc::BPF_K, action, 0);
    let fail = |error: i32| give(libc::SECCOMP_RET_ERRNO | error as u32);
    let when = |test: u32, value: u32, then: &[sock_filter]| {
        [&[instruction(libc::BPF_JMP | test | libc::BPF_K, value, then.len() as u8)], then].concat()
    };
    // With this flag, sending connects. A program that is refused it calls `connect`.
    let without_fast_open = |call: libc::c_long, flags_at: usize| {
        let flags = vec![load(offset_of!(seccomp_data, args) + 8 * flags_at)];
        let refusal = when(libc::BPF_JSET, libc::MSG_FASTOPEN as u32, &[fail(libc::EOPNOTSUPP)]);
        when(libc::BPF_JEQ, call as u32, &[flags, refusal, vec![give(libc::SECCOMP_RET_ALLOW)]].concat())
    };
    let by_call = [
        vec![load(offset_of!(seccomp_data, nr))],
        when(libc::BPF_JEQ, libc::SYS_connect as u32, &[give(libc::SECCOMP_RET_USER_NOTIF)]),
        // It always passes, and shows a fixed port.
        when(libc::BPF_JEQ, libc::SYS_bind as u32, &[give(libc::SECCOMP_RET_USER_NOTIF)]),
        // A ring connects with no system call. Runtimes do without one, as on an older kernel.
        when(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, &[fail(libc::ENOSYS)]),
        when(libc::BPF_JGE, OTHER_NUMBERS, &[fail(libc::ENOSYS)]),
        without_fast_open(libc::SYS_sendto, 3),
        without_fast_open(libc::SYS_sendmsg, 2),
        without_fast_open(libc::SYS_sendmmsg, 3),
        vec![give(libc::SECCOMP_RET_ALLOW)],
    ];
    let native = when(libc::BPF_JEQ, ARCHITECTURE, &by_call.concat());
    [vec![load(offset_of!(seccomp_data, arch))], native, vec![give(libc::SECCOMP_RET_KILL_PROCESS)]].concat()
}

impl Listener {
    /// Puts the calling thread under a filter for good, with every process that it starts. Other threads stay free.
    pub fn filter_this_thread() -> io::Result<Self> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        nix::sys::prctl::set_no_new_privs()?;
        let mut instructions = program();
        let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
        let install = |flags: libc::c_ulong| {
            // SAFETY: `program` and its instructions outlive the call, and the kernel copies them.
            Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
        };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // From Linux 5.19 on, a signal need not break off a call that `lab` is deciding.
        let descriptor = install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(flags))?;
        // SAFETY: the call has just opened this descriptor, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) }))
    }

    /// Waits for a call. There is none once the last process under the filter has ended.
    pub fn next(&self) -> Option<seccomp_notif> {
        loop {
            let mut waited_for = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            if poll(&mut waited_for, PollTimeout::NONE) == Err(Errno::EINTR) {
                continue;
            }
            waited_for[0].revents().filter(|events| events.contains(PollFlags::POLLIN))?;
            let data = seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
            let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
            // SAFETY: `call` is of the type that this request fills in, and is zeroed as it demands.
            match unsafe { receive(self.0.as_raw_fd(), &mut call) } {
                Ok(_) => return Some(call),
                // Its caller has been killed or interrupted meanwhile.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// The kernel makes the call as it was asked for.
    pub fn let_pass(&self, id: u64) {
        self.respond(seccomp_notif_resp { id, val: 0, error: 0, flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 });
    }

    /// The call returns this, and the kernel does nothing.
    pub fn answer(&self, id: u64, result: Result<(), Errno>) {
        self.respond(seccomp_notif_resp {
            id,
            val: 0,
            error: result.err().map_or(0, |error| -(error as i32)),
            flags: 0,
        });
    }

    fn respond(&self, mut response: seccomp_notif_resp) {
        // SAFETY: `response` is of the type that this request reads. It fails only if the caller no longer waits.
        let _ = unsafe { send(self.0.as_raw_fd(), &mut response) };
    }

    /// Puts `socket` in the place of the caller's descriptor `theirs`.
    pub fn replace(&self, id: u64, theirs: RawFd, socket: BorrowedFd, closes_on_exec: bool) -> Result<(), Errno> {
        let request = seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: socket.as_raw_fd() as u32,
            newfd: theirs as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: `request` is of the type that this request reads, and `socket` is open.
        unsafe { add_descriptor(self.0.as_raw_fd(), &request) }.map(drop)
    }

    /// Linux 5.9 and later can, and then look for the call in vain.
    pub fn can_replace(&self) -> bool {
        self.replace(0, 0, self.0.as_fd(), false) == Err(Errno::ENOENT)
    }
}
