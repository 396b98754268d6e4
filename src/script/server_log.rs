//! The members' log entries since a trial began.

use bson::{Bson, DateTime, doc};
use serde_json::Value;

use crate::cluster::Deployment;
use crate::problem::{Problem, Result};

pub struct ServerLog {
    since: DateTime,
    marks: Vec<u64>,
}

impl ServerLog {
    pub fn from_now(deployment: &Deployment) -> Self {
        let mark = |member| deployment.members("read").map_or(0, |members| members.log_mark(member));
        Self { since: DateTime::now(), marks: (0..deployment.nodes.len()).map(mark).collect() }
    }

    /// Oldest first.
    pub async fn read(&self, deployment: &Deployment, id: Option<i64>) -> Result<Vec<Bson>> {
        let mut entries = Vec::new();
        for (member, node) in deployment.nodes.iter().enumerate() {
            let text = match deployment.members("read") {
                Ok(members) => members.log(member, self.marks[member]).await?,
                // Elsewhere, the lines that the server keeps in memory are all there is.
                Err(_) => {
                    let reply = node.command(doc! { "getLog": "global" }).await;
                    let reply = reply.map_err(|failure| {
                        Problem::inconclusive(format!("the server's log cannot be read: {failure}"))
                    })?;
                    reply.get_array("log").into_iter().flatten().filter_map(Bson::as_str).collect::<Vec<_>>().join("\n")
                }
            };
            let parsed = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            entries.extend(parsed.filter(|entry| id.is_none_or(|id| entry["id"] == id)).filter_map(|entry| {
                let time = DateTime::parse_rfc3339_str(entry["t"]["$date"].as_str()?).ok()?;
                (time >= self.since).then(|| (time, extended(entry)))
            }));
        }
        entries.sort_by_key(|(time, _)| *time);
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }
}

/// A logged query may hold what looks like Extended JSON and is not. That part stays a document.
fn extended(value: Value) -> Bson {
    Bson::try_from(value.clone()).unwrap_or_else(|_| match value {
        Value::Object(fields) => {
            Bson::Document(fields.into_iter().map(|(key, value)| (key, extended(value))).collect())
        }
        Value::Array(values) => values.into_iter().map(extended).collect(),
        other => other.to_string().into(),
    })
}
