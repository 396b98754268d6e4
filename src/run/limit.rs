//! What keeps a load from going faster.

use std::time::Duration;

/// Above this share of a thread, `lab` holds its own clients up.
pub const BUSY: f64 = 0.85;

/// How hard a trial was.
#[derive(Clone, Copy, Default)]
pub struct Strain {
    pub requests: u64,
    pub attempts: u64,
    /// Those that the server retried by itself included.
    pub conflicts: u64,
    /// The share of the time in which the busiest thread had work.
    pub busy: f64,
    /// Over all requests: waiting for a free client, behind the same key, and in attempts.
    pub in_line: Duration,
    pub in_queues: Duration,
    pub in_attempts: Duration,
    pub is_rate_reached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Conflicts,
    Cpu,
    Clients,
    Server,
}

impl Strain {
    fn ms_an_attempt(&self) -> f64 {
        self.in_attempts.as_secs_f64() * 1000.0 / self.attempts.max(1) as f64
    }

    /// `at_ease` is the same load at a lower rate.
    pub fn limit(&self, at_ease: Option<&Self>) -> Limit {
        let has_slowed = |times: f64| at_ease.is_some_and(|easy| self.ms_an_attempt() > times * easy.ms_an_attempt());
        // A swamped server makes transactions overlap. A few conflicts are then its effect, and not its cause.
        let requests_for_a_conflict = if has_slowed(4.0) { 2 } else { 20 };
        let has_conflicts = self.conflicts * requests_for_a_conflict >= self.requests.max(1);
        let lacks_clients = !self.is_rate_reached || self.in_line > self.in_attempts / 2;
        if has_conflicts || self.in_queues > self.in_attempts / 2 {
            Limit::Conflicts
        } else if self.busy > BUSY {
            Limit::Cpu
        } else if has_slowed(2.0) {
            // More clients would only wait for the server too.
            Limit::Server
        } else if lacks_clients {
            Limit::Clients
        } else if self.conflicts * 100 >= self.requests.max(1) {
            // One request in a hundred is enough to set a p99.
            Limit::Conflicts
        } else {
            Limit::Server
        }
    }

    /// The limit with its evidence, and what would help.
    pub fn explain(&self, at_ease: Option<&Self>) -> String {
        match self.limit(at_ease) {
            Limit::Conflicts if self.in_queues > self.in_attempts / 2 => {
                "conflicts are the limit: requests wait in line for the same keys, so spread the writes".to_owned()
            }
            Limit::Conflicts => {
                let each = self.conflicts as f64 / self.requests.max(1) as f64;
                format!("conflicts are the limit ({each:.2} for each request), so spread the writes or queue them")
            }
            Limit::Cpu => format!(
                "lab's own CPU is the limit (a thread was {:.0}% busy), so raise --threads",
                self.busy.min(1.0) * 100.0
            ),
            Limit::Clients => {
                "too few clients are the limit: requests wait for a free one, so raise --clients".to_owned()
            }
            Limit::Server => {
                format!("the server's own time is the limit ({:.1} ms for an attempt)", self.ms_an_attempt())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Limit::*;
    use super::*;

    #[test]
    fn more_clients_are_advised_only_when_nothing_else_is_in_the_way() {
        let s = Duration::from_secs;
        let easy =
            Strain { requests: 1000, attempts: 1000, in_attempts: s(5), is_rate_reached: true, ..Strain::default() };
        let behind = Strain { is_rate_reached: false, ..easy };
        let cases = [
            behind,
            Strain { conflicts: 900, busy: 1.0, ..behind },
            Strain { in_queues: s(9), ..behind },
            Strain { busy: 0.9, ..behind },
            Strain { in_attempts: s(20), ..behind },
            Strain { conflicts: 15, ..easy },
            easy,
        ];
        assert_eq!(
            cases.map(|it| it.limit(Some(&easy))),
            [Clients, Conflicts, Conflicts, Cpu, Server, Conflicts, Server]
        );
    }

    #[test]
    fn a_few_conflicts_on_a_swamped_server_are_not_its_limit() {
        let strain = |(conflicts, seconds)| Strain {
            requests: 1000,
            attempts: 1000,
            conflicts,
            in_attempts: Duration::from_secs(seconds),
            ..Strain::default()
        };
        let limits = [(110, 8), (110, 40), (900, 40)].map(|it| strain(it).limit(Some(&strain((0, 5)))));
        assert_eq!(limits, [Conflicts, Server, Conflicts]);
    }
}
