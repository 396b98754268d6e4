//! What a step can see and change, and so whether its order with another step matters.

use std::collections::BTreeSet;

/// Collections, by namespace.
pub type Names = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Access {
    /// Its order with any other step may matter.
    #[default]
    Unknown,
    Known(Footprint),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    /// It sees whatever has been committed, in any collection.
    pub reads_all: bool,
    pub reads: Names,
    /// Where it may take or release the lock on a document.
    pub locks: Names,
    /// Whether others can see the writes under those locks afterwards.
    pub publishes: bool,
}

/// Where a statement is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Context<'a> {
    Alone,
    /// The first statement, which takes the snapshot.
    Starting,
    /// In a transaction that has written to these collections.
    Within(&'a Names),
}

impl Access {
    /// `None` stands for what may read other collections than it names: a join, or a view.
    pub fn read(collection: Option<&str>, context: Context) -> Self {
        Self::Known(match (context, collection) {
            (Context::Within(_), Some(_)) => Footprint::default(),
            (Context::Alone, Some(name)) => Footprint { reads: [name.to_owned()].into(), ..Footprint::default() },
            _ => Footprint { reads_all: true, ..Footprint::default() },
        })
    }

    pub fn write(mut locks: Names, context: Context) -> Self {
        if let Context::Within(written) = context {
            // If it fails, the transaction lets go of everything.
            locks.extend(written.iter().cloned());
        }
        let reads_all = context == Context::Starting;
        let publishes = context == Context::Alone;
        Self::Known(Footprint { reads_all, reads: Names::new(), locks, publishes })
    }

    /// Across shards, any statement may be a transaction's first on its shard, and take the snapshot there.
    pub fn across_shards(self) -> Self {
        if let Self::Known(footprint) = self { Self::Known(Footprint { reads_all: true, ..footprint }) } else { self }
    }

    /// A commit or an abort.
    pub fn end(written: Names, is_commit: bool) -> Self {
        Self::Known(Footprint { locks: written, publishes: is_commit, ..Footprint::default() })
    }

    /// Whether both orders of the two steps surely give the same replies and the same data.
    pub fn commutes_with(&self, other: &Self) -> bool {
        let (Self::Known(a), Self::Known(b)) = (self, other) else { return false };
        let sees = |reader: &Footprint, writer: &Footprint| {
            writer.publishes
                && !writer.locks.is_empty()
                && (reader.reads_all || !reader.reads.is_disjoint(&writer.locks))
        };
        a.locks.is_disjoint(&b.locks) && !sees(a, b) && !sees(b, a)
    }
}

#[cfg(test)]
mod tests {
    use super::Context::*;
    use super::*;

    #[test]
    fn only_steps_that_cannot_meet_commute() {
        let names = |name: &str| Names::from([name.to_owned()]);
        let read = |name, context| Access::read(Some(name), context);
        let write = |name, context| Access::write(names(name), context);
        let none = Names::new();
        let a = names("a");
        let commuting = [
            (read("a", Alone), read("a", Starting)),
            (read("a", Alone), write("b", Alone)),
            (read("a", Within(&none)), write("a", Alone)),
            (read("a", Alone), write("a", Within(&none))),
            (read("a", Starting), Access::end(Names::new(), true)),
        ];
        let others = [
            (read("a", Alone), write("a", Alone)),
            (read("b", Starting), Access::end(names("a"), true)),
            (Access::read(None, Alone), write("a", Alone)),
            (write("b", Within(&a)), write("a", Alone)),
            (write("a", Starting), Access::end(names("a"), false)),
            (read("a", Within(&none)), Access::Unknown),
            (read("a", Within(&none)).across_shards(), write("b", Alone)),
            (write("a", Within(&none)).across_shards(), Access::end(names("b"), true)),
        ];
        assert!(commuting.iter().all(|(a, b)| a.commutes_with(b) && b.commutes_with(a)));
        assert!(others.iter().all(|(a, b)| !a.commutes_with(b) && !b.commutes_with(a)));
    }
}
