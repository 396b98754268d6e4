//! Notices a command that a cluster of one member would answer otherwise than one of several.

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use bson::RawDocument;

use super::{Command, OnReply, OnRequest, Tap, reading};

/// It stands in front of another tap.
pub struct MembersWatch {
    pub needs_several: Rc<Cell<bool>>,
    pub next: Rc<dyn Tap>,
}

#[async_trait(?Send)]
impl Tap for MembersWatch {
    async fn request(&self, command: &Command) -> OnRequest {
        self.needs_several.update(|needs| needs || reading::needs_several_members(command));
        self.next.request(command).await
    }

    async fn reply(&self, command: &Command, reply: Option<&RawDocument>) -> OnReply {
        self.next.reply(command, reply).await
    }
}
