//! Takes the data to any moment of a recording, back or forth.

use super::writes::Writes;
use super::{Counts, Keep, Mark, Moment};
use crate::problem::{Problem, Result};

impl Mark {
    /// Sets the mark anew, on the data as it is. Gives that moment, and the writes that came before it.
    pub async fn move_on(&mut self) -> Result<(Moment, Counts)> {
        self.poll().await?;
        let Writes { counts, has_definitions, touched, .. } = std::mem::take(&mut self.writes);
        if has_definitions || !touched.is_empty() {
            self.oplog.mark_again().await.map_err(Problem::inconclusive)?;
            self.align_clocks().await?;
            self.origin = self.oplog.marked_at();
            // A collection that a restore has left in place is not made again, and so shows no definition.
            let is_redefined = std::mem::take(&mut self.has_additions) || has_definitions;
            self.start = self.moment(self.origin, (!is_redefined).then(|| self.start.catalog.clone())).await?;
        }
        Ok((self.start.clone(), counts))
    }

    /// Makes the data what it was at `moment`, and sets the mark there. Indexes that came later stay.
    pub async fn travel(&mut self, moment: &Moment) -> Result<()> {
        if moment.at != self.origin {
            self.poll().await?;
            let mut between = self.oplog.between(self.origin.min(moment.at), self.origin.max(moment.at));
            let read = between.new_writes(|write| self.writes.add(write, &self.ignored) || !self.writes.is_full());
            read.await.map_err(Problem::inconclusive)?;
            self.start = moment.clone();
            self.origin = moment.at;
        }
        self.restore(Keep::Additions).await
    }
}
