//! A trial's ways to the cluster: its own clients, and the proxies that they go through.

use std::rc::Rc;
use std::time::Duration;

use mongodb::Client;
use mongodb::options::{ClientOptions, ServerAddress, Tls};

use crate::cluster::QUICK;
use crate::fault::ReplyLosses;
use crate::problem::{Problem, Result};
use crate::proxy::{Proxy, Tap};
use crate::script::TrialContext;
use crate::seed::Purpose;

pub struct Connections {
    context: Rc<TrialContext>,
    /// What each proxy adds.
    round_trip: Option<Duration>,
    clients: Vec<Client>,
    shared_proxy: Option<(Proxy, Rc<ReplyLosses>)>,
}

impl Connections {
    pub fn new(context: Rc<TrialContext>, round_trip: Option<Duration>) -> Self {
        Self { context, round_trip, clients: Vec::new(), shared_proxy: None }
    }

    /// Every client that `connect` or `options` gives from now on goes through it.
    pub async fn start_shared_proxy(&mut self) -> Result<()> {
        let losses = Rc::new(ReplyLosses::new(self.context.seed.generator(Purpose::Faults, &[])));
        self.shared_proxy = Some((self.start_proxy(losses.clone()).await?, losses));
        Ok(())
    }

    pub fn shared_proxy(&self) -> Option<&Proxy> {
        self.shared_proxy.as_ref().map(|(proxy, _)| proxy)
    }

    pub fn reply_losses(&self) -> Option<Rc<ReplyLosses>> {
        self.shared_proxy.as_ref().map(|(_, losses)| losses.clone())
    }

    pub fn options(&self) -> ClientOptions {
        self.options_through(self.shared_proxy())
    }

    pub fn connect(&mut self) -> Result<Client> {
        self.connect_with(self.options())
    }

    /// A client with a proxy to itself.
    pub async fn connect_through(&mut self, tap: Rc<dyn Tap>) -> Result<(Proxy, Client)> {
        let proxy = self.start_proxy(tap).await?;
        let client = self.connect_with(self.options_through(Some(&proxy)))?;
        Ok((proxy, client))
    }

    pub async fn close(self) {
        let shut_down = |client: Client| crate::wait::within(QUICK, client.shutdown().immediate(true).into_future());
        futures_util::future::join_all(self.clients.into_iter().map(shut_down)).await;
    }

    async fn start_proxy(&self, tap: Rc<dyn Tap>) -> Result<Proxy> {
        let deployment = &self.context.deployment;
        if matches!(deployment.options.tls, Some(Tls::Enabled(_))) {
            let problem = Problem::inconclusive("this trial needs the wire proxy, which cannot read a TLS connection");
            return Err(problem.help("run it without --uri"));
        }
        Proxy::start(&deployment.entry_addresses(), tap, self.round_trip).await
    }

    fn options_through(&self, proxy: Option<&Proxy>) -> ClientOptions {
        let mut options = self.context.client_options();
        if let Some(proxy) = proxy {
            options.hosts = proxy.addresses.iter().flat_map(ServerAddress::parse).collect();
        }
        options
    }

    fn connect_with(&mut self, options: ClientOptions) -> Result<Client> {
        let client = crate::cluster::connect(options)?;
        self.clients.push(client.clone());
        Ok(client)
    }
}
