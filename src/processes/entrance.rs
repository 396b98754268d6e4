//! One way into `lab`'s cluster, and the processes that are given it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use super::{Logins, Network, Process, ProgramOptions, set_name};
use crate::cluster::Deployment;
use crate::problem::{Problem, Result};
use crate::proxy::{Disguise, MembersWatch, Proxy, Tap};
use crate::results::APP_DATABASE;

/// What all the entrances of a run share.
pub struct Cluster {
    pub network: Rc<Network>,
    members: Vec<String>,
    /// Its place among the members. No fault of a program moves it.
    primary: usize,
    logins: Logins,
    /// A command has come that one member alone would answer otherwise.
    pub needs_several_members: Rc<Cell<bool>>,
}

/// A process gets in by its variables, or by asking for MongoDB at any other address.
pub struct Entrance {
    pub cluster: Rc<Cluster>,
    /// The one that the variables name.
    pub proxy: Rc<Proxy>,
    variables: Vec<(String, String)>,
    tap: Rc<dyn Tap>,
    round_trip: Option<Duration>,
    proxies: RefCell<HashMap<Disguise, Rc<Proxy>>>,
}

impl Cluster {
    /// If its one member `stands_in` for several, that gets two addresses: some drivers send other commands to a lone one.
    pub async fn prepare(
        options: &ProgramOptions,
        deployment: &Deployment,
        network: Rc<Network>,
        stands_in: bool,
    ) -> Result<Rc<Self>> {
        let entries = deployment.entries().repeat(if stands_in { 2 } else { 1 });
        let primary = deployment.primary(&entries).await;
        let primary = entries.iter().rposition(|member| Some(*member) == primary);
        Ok(Rc::new(Self {
            network,
            members: entries.iter().map(|&member| deployment.nodes[member].advertised.clone()).collect(),
            primary: primary.ok_or_else(|| Problem::trouble("the cluster has no primary"))?,
            logins: Logins::create(&deployment.client, &options.logins, &options.inherited).await?,
            needs_several_members: Rc::default(),
        }))
    }

    async fn start_proxy(&self, tap: Rc<dyn Tap>, round_trip: Option<Duration>, disguise: Disguise) -> Result<Proxy> {
        let tap = Rc::new(MembersWatch { needs_several: self.needs_several_members.clone(), next: tap });
        let network = self.network.clone();
        let on_failed_login = Rc::new(move || network.note_failed_login());
        let proxy = Proxy::start_disguised(&self.members, tap, round_trip, disguise, on_failed_login).await?;
        for address in proxy.addresses.iter().filter_map(|address| address.parse::<std::net::SocketAddr>().ok()) {
            self.network.add_lab_port(address.port());
        }
        Ok(proxy)
    }

    /// What a program expects of the MongoDB that it has at this port.
    fn disguise_for(&self, port: u16) -> Disguise {
        let inherited = &self.network.inherited;
        let strings = inherited.connection_strings.iter().filter(|string| string.has_port(port));
        Disguise {
            set_name: set_name::likeliest(&inherited.set_names, port).map(String::from),
            logins: self.logins.databases(&strings.filter_map(|string| string.login.as_ref()).collect::<Vec<_>>()),
            is_steady: true,
        }
    }
}

impl Entrance {
    /// `actor` is the number of one that is not alone.
    pub async fn open(
        cluster: &Rc<Cluster>,
        options: &ProgramOptions,
        tap: Rc<dyn Tap>,
        round_trip: Option<Duration>,
        actor: Option<usize>,
    ) -> Result<Rc<Self>> {
        let disguise = Disguise { set_name: None, logins: cluster.logins.databases(&[]), is_steady: true };
        let proxy = Rc::new(cluster.start_proxy(tap.clone(), round_trip, disguise.clone()).await?);
        // It has no query, since programs append to the name of the database.
        let uri = format!("mongodb://{}/{APP_DATABASE}", proxy.addresses.join(","));
        let mut variables = options.inherited.pointed_at(&uri, &options.variable);
        variables.extend(actor.map(|number| ("LAB_ACTOR".to_owned(), number.to_string())));
        // npm would ask its registry for a newer npm, and that refusal would say nothing about the project.
        variables.push(("npm_config_update_notifier".to_owned(), "false".to_owned()));
        let proxies = RefCell::new(HashMap::from([(disguise, proxy.clone())]));
        Ok(Rc::new(Self { cluster: cluster.clone(), proxy, variables, tap, round_trip, proxies }))
    }

    /// Starts one of the user's commands. It gets `variables` beside the entrance's own.
    pub fn start(
        self: &Rc<Self>,
        words: &[String],
        variables: &[(String, String)],
        output: &File,
        errors: &File,
    ) -> Result<Process> {
        let variables = [&self.variables, variables].concat();
        Process::start(words, &variables, output, errors, |command| super::network::spawn(command, self))
    }

    pub fn has_had_a_client(&self) -> bool {
        self.proxies.borrow().values().any(|proxy| proxy.has_had_a_client())
    }

    /// The address that answers in place of the MongoDB at `port`. It is the primary's, since a driver that is given
    /// one server may look for no other.
    pub async fn address_in_place_of(&self, port: u16) -> Result<String> {
        let disguise = self.cluster.disguise_for(port);
        if !self.proxies.borrow().contains_key(&disguise) {
            let proxy = self.cluster.start_proxy(self.tap.clone(), self.round_trip, disguise.clone()).await?;
            self.proxies.borrow_mut().entry(disguise.clone()).or_insert(proxy.into());
        }
        Ok(self.proxies.borrow()[&disguise].addresses[self.cluster.primary].clone())
    }
}
