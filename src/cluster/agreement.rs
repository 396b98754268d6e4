//! Who is primary, and waiting until the members of each replica set agree.

use bson::doc;
use futures_util::future::{join_all, try_join_all};

use super::{Deployment, Down, PATIENCE, QUICK};
use crate::link::Relay;
use crate::mongo::status::{self, Status};
use crate::mongo::{self, Hello, Role};
use crate::problem::{Context, Problem, Result};
use crate::wait;

impl Deployment {
    async fn hellos(&self, set: &[usize]) -> Vec<Option<Hello>> {
        join_all(set.iter().map(|&member| self.nodes[member].hello())).await
    }

    /// The primary among these members, waiting through an election. Any `mongos` will do.
    pub async fn primary(&self, set: &[usize]) -> Option<usize> {
        wait::until(PATIENCE / 3, async || primary_of(&self.hellos(set).await)).await.map(|at| set[at])
    }

    /// Waits until the members that are up answer and, if there is a primary, have caught up with it.
    /// Across a partition they cannot.
    pub async fn catch_up(&self) -> Result<()> {
        if self.links.as_ref().is_some_and(Relay::is_cut) {
            return Ok(());
        }
        try_join_all(self.sets().iter().map(|set| self.converge(set, false))).await.map(drop)
    }

    /// Waits for a primary too, and calls an election rather than wait ten seconds for one.
    pub async fn settle(&self) -> Result<()> {
        try_join_all(self.sets().iter().map(|set| self.converge(set, true))).await.map(drop)
    }

    /// For a throwaway set that is only read from now on. Its secondaries are ended, which frees their memory.
    pub async fn keep_only_the_primary(&self) -> Result<()> {
        const DOING: &str = "cannot end the secondaries";
        let all = self.entries();
        let Some(primary) = self.primary(&all).await.filter(|_| self.is_throwaway()) else { return Ok(()) };
        let node = &self.nodes[primary];
        let reply = node.command(doc! { "replSetGetConfig": 1 }).await.or_trouble(DOING)?;
        let mut config = reply.get_document("config").or_trouble(DOING)?.clone();
        config.insert("members", vec![doc! { "_id": primary as i32, "host": &node.advertised }]);
        node.command(doc! { "replSetReconfig": config, "force": true }).await.or_trouble(DOING)?;
        // Until the next write has a majority, nothing can be read as of an earlier time.
        let write = doc! { "appendOplogNote": 1, "data": { "by": "lab" }, "writeConcern": { "w": "majority" } };
        node.command(write).await.or_trouble(DOING)?;
        for member in all.into_iter().filter(|member| *member != primary) {
            self.nodes[member].down.set(Some(Down::Killed));
            self.members("end")?.kill(member).await?;
        }
        Ok(())
    }

    /// A prepared transaction cannot be ended from outside, and its coordinator may still commit it.
    pub async fn await_decisions(&self) -> Result<()> {
        let is_prepared =
            async |shard| Status::ask(shard, QUICK).await.map_or(true, |it| it.get(status::PREPARED) > Some(0));
        let decided = wait::until(PATIENCE, async || {
            (!join_all(self.shard_clients.iter().map(is_prepared)).await.contains(&true)).then_some(())
        });
        let patience = crate::text::span(PATIENCE);
        decided.await.ok_or_else(|| Problem::trouble(format!("a transaction was still prepared after {patience}")))
    }

    async fn converge(&self, set: &[usize], needs_primary: bool) -> Result<()> {
        let mut target = None;
        let converged = wait::until(PATIENCE, async || {
            let hellos = self.hellos(set).await;
            let primary = primary_of(&hellos).and_then(|at| hellos[at].as_ref());
            if needs_primary && primary.is_none() {
                self.elect(set, &hellos).await;
            }
            // Somebody else's deployment may have members that are delayed or out of reach.
            let awaited =
                set.iter().zip(&hellos).filter(|(at, _)| self.is_own() && self.nodes[**at].down.get().is_none());
            let awaited = awaited.map(|(_, hello)| hello.as_ref().filter(|it| it.role != Role::Other));
            let Some(awaited) = awaited.collect::<Option<Vec<_>>>() else {
                return self.check_members_alive().await.err().map(Err);
            };
            let Some(primary) = primary else { return (!needs_primary).then_some(Ok(())) };
            let term = |position: Option<(i64, _)>| position.map(|(term, _)| term);
            if term(target) != term(primary.written) {
                target = primary.written;
            }
            let has_majority = !self.is_own() || awaited.len() * 2 > set.len();
            (awaited.iter().all(|hello| hello.written >= target) && (!has_majority || primary.majority >= target))
                .then_some(Ok(()))
        });
        if let Some(result) = converged.await {
            return result;
        }
        let role = |hello: Option<Hello>| hello.map_or("no answer".to_owned(), |hello| hello.role.to_string());
        let roles =
            set.iter().zip(self.hellos(set).await).map(|(&at, it)| format!("{}: {}", self.nodes[at].address, role(it)));
        let patience = crate::text::span(PATIENCE);
        let roles = roles.collect::<Vec<_>>().join(", ");
        Err(Problem::trouble(format!("the members did not agree within {patience} ({roles})")))
    }

    async fn elect(&self, set: &[usize], hellos: &[Option<Hello>]) {
        let secondaries = set.iter().zip(hellos).filter_map(|(&member, hello)| Some((member, hello.as_ref()?)));
        let freshest = secondaries.filter(|(_, it)| it.role == Role::Secondary).rev().max_by_key(|(_, it)| it.written);
        // A lone member elects itself.
        if let Some((member, _)) = freshest.filter(|_| self.is_own() && set.len() > 1) {
            // It fails until enough members can vote, and is tried again.
            let _ = mongo::admin(&self.nodes[member].client, doc! { "replSetStepUp": 1 }, QUICK).await;
        }
    }
}

fn primary_of(hellos: &[Option<Hello>]) -> Option<usize> {
    let leads = |hello: &Hello| matches!(hello.role, Role::Primary | Role::Router);
    let leaders =
        hellos.iter().enumerate().filter_map(|(index, hello)| Some((index, hello.as_ref().filter(|it| leads(it))?)));
    // A primary that was paused or cut off believes in its old term for a while.
    leaders.max_by_key(|(_, hello)| hello.written).map(|(index, _)| index)
}
