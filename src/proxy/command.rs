//! What a client's message asks for.

use bson::RawDocument;

use super::frame::Frame;

pub struct Command<'a> {
    pub name: &'a str,
    pub body: &'a RawDocument,
    /// False for a write with `w: 0`.
    pub expects_reply: bool,
}

impl<'a> Command<'a> {
    pub(super) fn of(frame: &'a Frame) -> Option<Self> {
        let body = frame.body();
        let (name, value) = body.iter().next()?.ok()?;
        // A legacy query with a read preference wraps its command.
        let body = value.as_document().filter(|_| name.as_str() == "$query").unwrap_or(body);
        let name = body.iter().next()?.ok()?.0.as_str();
        Some(Self { name, body, expects_reply: !frame.more_to_come() })
    }

    pub(super) fn is_hello(&self) -> bool {
        self.name == "hello" || self.name.eq_ignore_ascii_case("isMaster")
    }

    /// "insert app.charges", or the name alone for a command that is not about one collection.
    pub fn target(&self) -> String {
        match (self.body.get_str("$db"), self.body.get_str(self.name)) {
            (Ok(database), Ok(collection)) => format!("{} {database}.{collection}", self.name),
            _ => self.name.to_owned(),
        }
    }

    pub fn session(&self) -> Option<&'a [u8]> {
        Some(self.body.get_document("lsid").ok()?.as_bytes())
    }

    /// The session and number of a transaction, or of a retryable write.
    pub fn transaction(&self) -> Option<(Vec<u8>, i64)> {
        Some((self.session()?.to_vec(), self.body.get_i64("txnNumber").ok()?))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.body.get_bool("autocommit").is_ok()
    }

    pub fn is_write(&self) -> bool {
        let mut stages =
            self.body.get_array("pipeline").into_iter().flatten().flatten().filter_map(|it| it.as_document());
        matches!(self.name, "insert" | "update" | "delete" | "findAndModify" | "findandmodify" | "bulkWrite")
            || stages.any(|stage| ["$out", "$merge"].iter().any(|name| matches!(stage.get(name), Ok(Some(_)))))
    }
}
