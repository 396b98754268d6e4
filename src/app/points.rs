//! The points in a program at which a fault can be put, and which of them are tried.

use std::fmt::{self, Display};

use crate::results::AppFault;

const MOST_TRIALS: usize = 200;
pub const SAMPLING: &str = "the first, the middle and the last point of each shape, and at most 200 in all";

/// A shape of point. A transaction's shape is its statements so far, with immediate repeats left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Site {
    /// A write in a transaction; it is the last statement of the shape.
    Statement(Vec<String>),
    Commit(Vec<String>),
    /// A write outside any transaction.
    Write(String),
}

/// How often each shape came up.
pub type Sites = std::collections::BTreeMap<Site, u32>;

#[derive(Clone, Debug)]
pub struct Target {
    pub fault: AppFault,
    pub site: Site,
    /// Counts from 1.
    pub occurrence: u32,
    pub of: u32,
}

impl Site {
    fn faults(&self) -> &'static [AppFault] {
        match self {
            Self::Statement(_) => &[AppFault::WriteConflict],
            Self::Commit(_) => &[AppFault::LostCommit, AppFault::LostCommitReply, AppFault::CommitTimeout],
            Self::Write(_) => &[AppFault::LostWriteReply],
        }
    }
}

/// The points that both clean runs had. Statements may differ, since a program's own threads may
/// conflict and retry; an error names a commit or a write that differs.
pub fn common(mut first: Sites, second: &Sites) -> Result<Sites, String> {
    let count = |sites: &Sites, site| sites.get(site).copied().unwrap_or(0);
    let mut lasting = first.keys().chain(second.keys()).filter(|site| !matches!(site, Site::Statement(_)));
    if let Some(site) = lasting.find(|site| count(&first, site) != count(second, site)) {
        return Err(format!("{site} came {} and then {} times", count(&first, site), count(second, site)));
    }
    first.iter_mut().for_each(|(site, times)| *times = second.get(site).map_or(0, |other| *other.min(times)));
    first.retain(|_, times| *times > 0);
    Ok(first)
}

/// The trials, and how many there would be without sampling. The same program gets the same numbers.
pub fn plan(sites: &Sites) -> (Vec<Target>, usize) {
    let mut targets = Vec::new();
    for (site, &of) in sites {
        let mut occurrences = vec![1, of.div_ceil(2), of];
        occurrences.dedup();
        for occurrence in occurrences {
            targets.extend(site.faults().iter().map(|&fault| Target { fault, site: site.clone(), occurrence, of }));
        }
    }
    if targets.len() > MOST_TRIALS {
        // Every shape gets its first point before any gets a second, and commits matter most.
        targets.sort_by_key(|target| (target.occurrence > 1, matches!(target.site, Site::Statement(_))));
        targets.truncate(MOST_TRIALS);
    }
    (targets, sites.iter().map(|(site, count)| site.faults().len() * *count as usize).sum())
}

impl Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let short = |shape: &[String]| crate::text::shortened(&shape.join(", "), 100);
        match self {
            Self::Statement(shape) => match shape.split_last() {
                Some((write, before)) if !before.is_empty() => write!(f, "{write} after {}", short(before)),
                _ => f.write_str(&short(shape)),
            },
            Self::Commit(shape) => write!(f, "commit of {}", short(shape)),
            Self::Write(write) => f.write_str(write),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.of == 1 { self.site.fmt(f) } else { write!(f, "{} ({} of {})", self.site, self.occurrence, self.of) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_of_one_shape_are_sampled() {
        let (targets, possible) =
            plan(&Sites::from([(Site::Write("insert a.b".into()), 9), (Site::Commit(vec![]), 1)]));
        assert_eq!(targets.iter().map(|target| target.occurrence).collect::<Vec<_>>(), [1, 1, 1, 1, 5, 9]);
        assert_eq!(possible, 12);
    }

    #[test]
    fn at_the_limit_every_shape_keeps_its_first_point() {
        let (targets, _) = plan(&(0..150).map(|number| (Site::Write(number.to_string()), 3)).collect());
        assert_eq!((targets.len(), targets.iter().filter(|target| target.occurrence == 1).count()), (MOST_TRIALS, 150));
    }
}
