//! A **job** runs trials on a cluster of its own, beside the others. This says how many there are, and runs them.

use bytesize::ByteSize;
use futures_util::future::join_all;

use crate::engine::{Run, Stop};
use crate::notice::User;
use crate::problem::Kind;

pub const MOST_JOBS: u8 = 32;
/// One thread of `lab` carries the commands of all jobs.
const MOST_BY_DEFAULT: usize = 6;
/// For a server, and as much again for a job's services.
const MEMORY_OF_A_MEMBER: ByteSize = ByteSize::mib(512);
/// Less work than this is done before another job has started.
const LEAST_COST_OF_A_JOB: f64 = 80.0;

/// What the number of jobs follows from.
pub struct Facts {
    /// `--jobs`
    pub asked: Option<usize>,
    /// Something that copies of the user's processes would have in common.
    pub shared: Option<String>,
    pub cost: f64,
    /// Of each job's cluster.
    pub members: usize,
    pub cores: usize,
    pub free_memory: Option<ByteSize>,
}

impl Facts {
    /// With the reason, if it is less than it would otherwise be.
    pub fn count(&self) -> (usize, Option<String>) {
        // A job waits for about half of its time, unless its members replicate.
        let for_the_cores = if self.members > 1 { self.cores } else { 2 * self.cores };
        let memory_of_a_job = MEMORY_OF_A_MEMBER.0 * (self.members as u64 + 1);
        let for_the_memory = self.free_memory.map_or(usize::MAX, |free| (free.0 / memory_of_a_job) as usize);
        let for_the_work = (self.cost / LEAST_COST_OF_A_JOB) as usize;
        let usual = for_the_cores.min(for_the_memory).min(for_the_work).clamp(1, MOST_BY_DEFAULT);
        match (self.asked.unwrap_or(usual), &self.shared) {
            (2.., Some(shared)) => (1, Some(format!("running one job, since several would share {shared}"))),
            (count, _) => (count, None),
        }
    }
}

/// Does `work` on each of `jobs` at the same time. The user that it gets is interrupted if another job meets a problem, and
/// it must then end.
pub async fn side_by_side<J>(
    jobs: impl IntoIterator<Item = J>,
    user: &User,
    work: impl AsyncFn(J, &User) -> Run<()>,
) -> Run<()> {
    let user = User { interrupt: user.interrupt.child_token(), ..user.clone() };
    let one = async |job| {
        let ended = work(job, &user).await;
        if matches!(ended, Err(Stop::Problem(_))) {
            user.interrupt.cancel();
        }
        ended.err()
    };
    let weight = |stop: &Stop| match stop {
        Stop::OutOfTime => 0,
        Stop::Problem(problem) if problem.kind == Kind::Interrupted => 1,
        _ => 2,
    };
    join_all(jobs.into_iter().map(one)).await.into_iter().flatten().max_by_key(weight).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts() -> Facts {
        Facts { asked: None, shared: None, cost: 1e6, members: 1, cores: 2, free_memory: None }
    }

    #[test]
    fn the_default_suits_the_cores_the_memory_and_the_work() {
        let all = [
            facts(),
            Facts { cores: 64, ..facts() },
            Facts { members: 3, ..facts() },
            Facts { free_memory: Some(ByteSize::mib(3500)), ..facts() },
            Facts { cost: 50.0, ..facts() },
            Facts { cost: 50.0, asked: Some(8), ..facts() },
        ];
        assert_eq!(all.map(|facts| facts.count().0), [4, 6, 2, 3, 1, 8]);
    }

    #[test]
    fn jobs_that_would_share_something_are_one_whatever_is_asked() {
        let count = |asked| Facts { asked, shared: Some("port 3000".to_owned()), ..facts() }.count();
        assert_eq!(count(Some(4)), (1, Some("running one job, since several would share port 3000".to_owned())));
        assert_eq!(count(None).0, 1);
        assert_eq!(count(Some(1)), (1, None));
    }
}
