//! What this machine has, and what `lab` needs of it.

use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;

use crate::problem::{Context, Problem, Result};

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage");
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs())
}

/// The CPU time that this thread has used.
pub fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().expect("a thread can read its own clock").into()
}

/// The time that this thread has had work, whether or not it had a core to do it on.
pub fn busy_time() -> Duration {
    tokio::runtime::Handle::current().metrics().worker_total_busy_duration(0)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What new processes can have, if that is known.
pub fn free_memory() -> Option<ByteSize> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    let available = meminfo.lines().find_map(|line| number(line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?))?;
    let of_a_container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| number(&text));
    Some(ByteSize::kib(available).min(ByteSize(of_a_container.unwrap_or(u64::MAX))))
}

pub fn kernel() -> String {
    nix::sys::utsname::uname().map(|name| name.release().to_string_lossy().into_owned()).unwrap_or_default()
}

/// The leading numbers of a version such as `6.19.2-arch1`.
pub fn version_numbers(text: &str) -> Vec<u32> {
    text.split(['.', '-', '+']).map_while(|part| part.parse().ok()).take(3).collect()
}

/// Whether MongoDB 8 crashes or refuses to start on this Linux kernel without [`KERNEL_REMEDY`].
pub fn kernel_crashes_mongod(release: &str) -> bool {
    version_numbers(release) >= vec![6, 19]
}

/// Makes glibc keep restartable sequences for itself. Every server gets it, whatever the kernel, because
/// the official image sets the opposite, and so may a user who has followed MongoDB's manual.
pub const KERNEL_REMEDY: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=1");

pub fn no_avx() -> Problem {
    Problem::trouble("this processor has no AVX, which mongod needs on x86").help(
        "in a virtual machine, pass the host's CPU type through; on Apple silicon, use an arm64 image; \
         or use another machine's deployment with --uri",
    )
}

pub fn require_avx() -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    if !std::arch::is_x86_feature_detected!("avx") {
        return Err(no_avx());
    }
    Ok(())
}

/// Raises the limit on open files as far as it goes, for `lab` and the servers that it starts.
pub fn require_files(needed: u64) -> Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).or_trouble("cannot read the limit on open files")?;
    // macOS reports an unlimited hard limit, and refuses to go that high.
    let raise = |limit: &u64| setrlimit(Resource::RLIMIT_NOFILE, *limit, hard).is_ok();
    let limit =
        [hard, needed.max(10_240), needed].into_iter().filter(|limit| *limit > soft).find(raise).unwrap_or(soft);
    if limit < needed {
        return Err(Problem::trouble(format!(
            "too few file descriptors: {needed} are needed, and the limit is {limit}"
        ))
        .help(format!("raise it with `ulimit -n {needed}`, or use fewer clients")));
    }
    Ok(limit)
}

/// Checks the free space on the disk that holds `folder`, or will hold it.
pub fn require_disk(folder: &Path, needed: ByteSize, setting: &str) -> Result<ByteSize> {
    let existing = folder.ancestors().find(|each| each.exists()).unwrap_or(Path::new("."));
    let disk = nix::sys::statvfs::statvfs(existing).or_trouble(format!("cannot read {}", existing.display()))?;
    // The two counts have different widths on different systems.
    let free = ByteSize((disk.blocks_available() as f64 * disk.fragment_size() as f64) as u64);
    if free < needed {
        return Err(Problem::trouble(format!(
            "too little disk space: {} has {free} free, and {needed} is needed",
            folder.display()
        ))
        .help(format!("free some space, or point {setting} at another disk")));
    }
    Ok(free)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_that_crash_mongod_are_recognised() {
        for release in ["6.19.0", "6.19.11-arch1-1", "7.0.0-12-generic", "7.0.14", "7.3.0"] {
            assert!(kernel_crashes_mongod(release), "{release}");
        }
        for release in ["6.18.9", "6.8.0-45-generic", "5.15.49-linuxkit", ""] {
            assert!(!kernel_crashes_mongod(release), "{release}");
        }
    }
}
