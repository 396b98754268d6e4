//! The service of `--serve`.

use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::net::TcpStream;

use super::{Output, Process, ProgramOptions, how_it_ended, shell};
use crate::problem::{Problem, Result};

pub struct Service {
    pub process: Process,
    pub port: u16,
}

impl Service {
    /// Returns when it is ready. `variables` has its connection string.
    pub async fn start(
        options: &ProgramOptions,
        command: &str,
        variables: &[(&str, String)],
        output: &Output,
    ) -> Result<Self> {
        let port = crate::cluster::free_ports(1)?[0];
        let variables = [variables, &[("PORT", port.to_string())]].concat();
        let with_port = |command: &str| shell(&command.replace("{port}", &port.to_string()));
        let process = Process::start(&with_port(command), &variables, &output.inlet, &output.inlet)?;
        let ready = crate::wait::until(options.timeout, async || {
            let is_ready = match &options.ready {
                Some(ready) => match Process::start(&with_port(ready), &variables, &output.inlet, &output.inlet) {
                    Ok(probe) => probe.wait(options.timeout).await == Some(0),
                    Err(problem) => return Some(Err(problem)),
                },
                None => {
                    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok()
                        || TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.is_ok()
                }
            };
            let died =
                |exit| Problem::inconclusive(format!("the service {} before it was ready", how_it_ended(Some(exit))));
            process.exit().map(|exit| Err(died(exit).help(output.hint()))).or(is_ready.then_some(Ok(())))
        });
        ready.await.unwrap_or_else(|| {
            let help = if options.ready.is_some() {
                "--ready never exited with 0"
            } else {
                "it must listen on the port in PORT"
            };
            Err(Problem::inconclusive("the service was not ready within --timeout")
                .help(format!("{help}; {}", output.hint())))
        })?;
        Ok(Self { process, port })
    }

    /// Starts the program that calls `service`, or that runs by itself if there is none.
    pub fn call(
        service: Option<&Self>,
        words: &[String],
        variables: &[(&str, String)],
        outputs: [&std::fs::File; 2],
    ) -> Result<Process> {
        let port = service.map(|service| service.port.to_string());
        let word = |word: &String| port.as_ref().map_or(word.clone(), |port| word.replace("{port}", port));
        let variables: Vec<_> = variables.iter().cloned().chain(port.clone().map(|port| ("PORT", port))).collect();
        Process::start(&words.iter().map(word).collect::<Vec<_>>(), &variables, outputs[0], outputs[1])
    }
}
