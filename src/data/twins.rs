//! Whether a unique index would have refused data that was once there.

use std::collections::BTreeSet;
use std::time::Duration;

use bson::{Bson, Timestamp, doc};
use itertools::Itertools;

use super::{Mark, Moment, catalog};

const LONGEST_SEARCH: Duration = Duration::from_secs(10);

impl Mark {
    /// False only if no two documents had the same values of `fields`: in `namespace` at the mark, and in each of the
    /// `earlier` collections at its time, on the cluster that has `recording`.
    pub async fn may_have_had_twins(
        &self,
        namespace: &str,
        fields: &BTreeSet<String>,
        (recording, earlier): (&Moment, &[(&str, Timestamp)]),
    ) -> bool {
        let at_the_mark = self.time().map(|time| (&self.client, (namespace, time)));
        let earlier = recording.cluster.iter().cartesian_product(earlier.iter().copied());
        // An index takes a missing field for null.
        let values = fields.iter().map(|field| doc! { "$ifNull": [format!("${field}"), Bson::Null] }).collect_vec();
        let pipeline = [
            doc! { "$group": { "_id": values, "count": { "$sum": 1 } } },
            doc! { "$match": { "count": { "$gt": 1 } } },
            doc! { "$limit": 1 },
        ];
        let has_none = async {
            for (cluster, (name, time)) in at_the_mark.into_iter().chain(earlier) {
                let namespace = catalog::namespace(name);
                let concern = doc! { "level": "snapshot", "atClusterTime": time };
                let command = doc! { "aggregate": &namespace.coll, "pipeline": &pipeline[..], "cursor": {}, "readConcern": concern };
                let mut twins = cluster.database(&namespace.db).run_cursor_command(command).await.ok()?;
                twins.advance().await.ok().filter(|has_some| !has_some)?;
            }
            Some(())
        };
        tokio::time::timeout(LONGEST_SEARCH, has_none).await.ok().flatten().is_none()
    }
}
