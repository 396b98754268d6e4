//! Starts a suite with the hooks, and turns what they report into the events of a recording.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexSet;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::Way;
use crate::api::Brief;
use crate::api::recorder::{Arrival, Event, Hooked, Suite};
use crate::api::recording::Place;
use crate::hook::{Channel, Hooks, Listener, Opening, Sender, Settings, Test};
use crate::problem::{Problem, Result};
use crate::processes::Host;
use crate::proxy::http::{Exchange, Message};

/// Dropping it ends the suite, and then removes the hooks.
pub struct HookedSuite {
    pub suite: Suite,
    _listening: AbortOnDropHandle<()>,
    pub hooks: Hooks,
}

impl HookedSuite {
    /// `name` is that of its output.
    pub fn start(brief: Brief, host: &Host, way: &Way, name: &str, settings: &Settings) -> Result<Self> {
        let (hooks, listener) = Hooks::for_tests(settings, host.stage.locator.as_deref())?;
        let output = Rc::new(host.site.output(name)?);
        let process = way.entrance.start(&brief.options.command, &hooks.variables(), &output.inlet, &output.inlet)?;
        let (sender, events) = mpsc::unbounded_channel();
        let gate = Gate { events: sender, count: 0.into(), by_test: RefCell::default(), senders: RefCell::default() };
        let listening = tokio::task::spawn_local(Rc::new(gate).listen(listener));
        Ok(Self { suite: Suite { process, output, events }, _listening: AbortOnDropHandle::new(listening), hooks })
    }
}

struct Gate {
    events: mpsc::UnboundedSender<Event>,
    count: Cell<u64>,
    /// How many requests each has sent.
    by_test: RefCell<HashMap<Test, usize>>,
    /// The processes that have sent requests, in the order in which they began to.
    senders: RefCell<IndexSet<u32>>,
}

impl Gate {
    async fn listen(self: Rc<Self>, listener: Listener) {
        let mut conversations = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok(channel) => drop(conversations.spawn_local(self.clone().converse(channel.into()))),
                Err(error) => {
                    return self.tell(Event::Obstacle(Problem::trouble(format!("cannot hear a hook: {error}"))));
                }
            }
            while conversations.try_join_next().is_some() {}
        }
    }

    fn tell(&self, event: Event) {
        // Nobody listens once the run is over.
        let _ = self.events.send(event);
    }

    /// Returns when the recorder has dealt with the event.
    async fn wait_for(&self, event: impl FnOnce(oneshot::Sender<()>) -> Event) {
        let (done, is_done) = oneshot::channel();
        self.tell(event(done));
        let _ = is_done.await;
    }

    async fn converse(self: Rc<Self>, channel: Rc<Channel>) -> io::Result<()> {
        match channel.opening().await? {
            Opening::Request { sender, .. } if self.is_beside_another(&sender) => self.stop(in_parallel()).await,
            Opening::Request { test, sender, request } => self.take_a_turn(&channel, test, sender, request).await,
            Opening::OwnMongod { is_replica_set: true } => self.stop(own_replica_set()).await,
            Opening::OwnMongod { is_replica_set: false } => self.wait_for(Event::NewServer).await,
        }
        channel.go_on().await
    }

    /// The hook waits until its process is ended.
    async fn stop(&self, problem: Problem) {
        self.tell(Event::Obstacle(problem));
        std::future::pending().await
    }

    /// Whether another process has begun to send requests since this one did.
    fn is_beside_another(&self, sender: &Sender) -> bool {
        let mut senders = self.senders.borrow_mut();
        senders.insert(sender.process);
        senders.last() != Some(&sender.process)
    }

    async fn take_a_turn(&self, channel: &Rc<Channel>, test: Test, sender: Sender, request: Message) {
        let number = self.count.replace(self.count.get() + 1);
        let in_its_test = *self.by_test.borrow_mut().entry(test.clone()).and_modify(|count| *count += 1).or_insert(1);
        let hooked =
            Some(Hooked { place: Place { test: test.clone(), number: in_its_test }, sender, channel: channel.clone() });
        self.wait_for(|go| Event::Arrived(Arrival { number, request: request.clone(), test: Some(test), go, hooked }))
            .await;
        let began = Instant::now();
        // A process that has ended has given no answer.
        let response = channel.let_through().await.unwrap_or_default();
        let exchange = Exchange { request, response, time: began..Instant::now() };
        self.wait_for(|held_back| Event::Ended(number, exchange, Some(held_back))).await;
    }
}

fn in_parallel() -> Problem {
    Problem::inconclusive(
        "two processes of the suite send requests side by side, so lab cannot tell whose data is whose",
    )
    .help("lab has Jest, Vitest, Mocha, node:test and pytest take turns; give this runner its flag for one worker")
}

fn own_replica_set() -> Problem {
    Problem::inconclusive("the tests start a replica set of their own, and lab's cluster cannot stand in for that").help(
        "where MONGODB_URI is set, have them connect to it and start none; lab's cluster is a replica set, with transactions",
    )
}
