//! Takes the data to any moment of a recording, back or forth. The recording may be on another cluster.

use super::writes::Writes;
use super::{Keep, Mark, Moment};
use crate::problem::{Problem, Result};

impl Mark {
    /// Sets the mark anew, on the data as it is. Gives that moment of the recording, and the writes that came before it.
    pub async fn move_on(&mut self) -> Result<(Moment, Writes)> {
        self.poll().await?;
        let mut writes = std::mem::take(&mut self.writes);
        if writes.has_definitions || !writes.touched.is_empty() {
            let unread = self.oplog.clone();
            self.oplog.mark_again().await.map_err(Problem::inconclusive)?;
            // A test that has its answer may have written since the poll, or made a collection.
            let mut unread = unread.up_to(self.oplog.marked_at());
            let read = unread.new_writes(|write| writes.add(write, &self.ignored) || !writes.is_full());
            read.await.map_err(Problem::inconclusive)?;
            self.align_clocks().await?;
            // A collection that a restore has left in place is not made again, and so shows no definition.
            let is_redefined = std::mem::take(&mut self.has_additions) || writes.has_definitions;
            let catalog = (!is_redefined).then(|| self.start.catalog.clone());
            self.start = self.moment(self.oplog.marked_at(), catalog).await?;
        }
        Ok((self.start.clone(), writes))
    }

    /// The same for data that a trial has left, and that the recording never had.
    pub async fn branch_off(&mut self) -> Result<Moment> {
        let Moment { origin, detour: earlier, .. } = self.start.clone();
        let (_, mut detour) = self.move_on().await?;
        detour.include(&earlier);
        self.start.origin = origin;
        self.start.detour = detour.into();
        Ok(self.start.clone())
    }

    /// Makes the data what it was at `moment`, and sets the mark there. Indexes that came later stay.
    pub async fn travel(&mut self, moment: &Moment) -> Result<()> {
        let [from, to] = [self.start.origin, moment.origin];
        if from != to || !std::rc::Rc::ptr_eq(&self.start.detour, &moment.detour) {
            self.poll().await?;
            let mut between = self.source.as_ref().unwrap_or(&self.oplog).between(from.min(to), from.max(to));
            let read = between.new_writes(|write| self.writes.add(write, &self.ignored) || !self.writes.is_full());
            read.await.map_err(Problem::inconclusive)?;
            self.writes.include(&self.start.detour);
            self.writes.include(&moment.detour);
            self.start = moment.clone();
        }
        self.restore(Keep::Additions).await
    }

    /// Gives this cluster the data at the mark of a `recording`. It can then travel to any moment of that.
    pub async fn copy(&mut self, recording: &Self) -> Result<()> {
        self.source = Some(recording.oplog.clone());
        self.start = recording.start.clone();
        self.writes.has_definitions = true;
        for name in recording.start.catalog.keys() {
            self.writes.touched.entry(name.clone()).or_default().is_whole = true;
        }
        self.restore(Keep::Additions).await
    }
}
