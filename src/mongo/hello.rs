//! What a server says about itself. `hello` needs no privileges.

use std::time::Duration;

use bson::{Bson, Document, Timestamp, doc};
use mongodb::Client;

use super::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Primary,
    Secondary,
    #[strum(serialize = "mongos")]
    Router,
    Standalone,
    /// Not yet initiated, recovering, rolling back or an arbiter.
    #[strum(serialize = "starting")]
    Other,
}

/// A place in the oplog: the term, then the time.
pub type Position = (i64, Timestamp);

pub struct Hello {
    pub role: Role,
    pub set_name: Option<String>,
    pub hosts: Vec<String>,
    pub written: Option<Position>,
    pub majority: Option<Position>,
}

impl Hello {
    pub async fn ask(client: &Client, limit: Duration) -> Result<Self, Failure> {
        super::admin(client, doc! { "hello": 1 }, limit).await.map(|reply| Self::read(&reply))
    }

    fn read(reply: &Document) -> Self {
        let says = |key| reply.get_bool(key).unwrap_or(false);
        let set_name = reply.get_str("setName").ok().map(str::to_owned);
        let position = |key| {
            let position = reply.get_document("lastWrite").ok()?.get_document(key).ok()?;
            Some((position.get_i64("t").ok()?, position.get_timestamp("ts").ok()?))
        };
        let role = match (says("isWritablePrimary"), &set_name) {
            (true, _) if reply.get_str("msg").is_ok_and(|msg| msg == "isdbgrid") => Role::Router,
            (true, Some(_)) => Role::Primary,
            (true, None) => Role::Standalone,
            (false, _) if says("secondary") => Role::Secondary,
            (false, _) => Role::Other,
        };
        let hosts = ["hosts", "passives"].into_iter().flat_map(|key| reply.get_array(key).into_iter().flatten());
        let hosts = hosts.filter_map(Bson::as_str).map(str::to_owned).collect();
        Self { role, set_name, hosts, written: position("opTime"), majority: position("majorityOpTime") }
    }
}
