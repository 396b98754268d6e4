//! The service of `--serve`.

use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Entrance, Output, Process, ProgramOptions, how_it_ended, shell};
use crate::problem::{Problem, Result};

pub struct Service {
    pub process: Process,
    pub port: u16,
}

impl Service {
    /// Returns when it is ready.
    pub async fn start(
        options: &ProgramOptions,
        command: &str,
        entrance: &Rc<Entrance>,
        hook: &[(String, String)],
        output: &Output,
    ) -> Result<Self> {
        let port = crate::cluster::free_ports(1)?[0];
        entrance.cluster.network.add_lab_port(port);
        let variables = [("PORT".to_owned(), port.to_string())];
        let with_port = |command: &str| shell(&command.replace("{port}", &port.to_string()));
        let process =
            entrance.start(&with_port(command), &[&variables, hook].concat(), &output.inlet, &output.inlet)?;
        let ready = crate::wait::until(options.timeout, async || {
            let is_ready = match &options.ready {
                Some(ready) => match entrance.start(&with_port(ready), &variables, &output.inlet, &output.inlet) {
                    Ok(probe) => probe.wait(options.timeout).await == Some(0),
                    Err(problem) => return Some(Err(problem)),
                },
                None => tokio::time::timeout(options.timeout, answers(port)).await.unwrap_or(false),
            };
            let died =
                |exit| Problem::inconclusive(format!("the service {} before it was ready", how_it_ended(Some(exit))));
            process.exit().map(|exit| Err(died(exit).help(output.hint()))).or(is_ready.then_some(Ok(())))
        });
        ready.await.unwrap_or_else(|| {
            let help = if options.ready.is_some() {
                "--ready never exited with 0"
            } else {
                "it must listen on the port in PORT, and answer an `OPTIONS /` or hang up; or say when it is ready with --ready"
            };
            Err(Problem::inconclusive("the service was not ready within --timeout")
                .help(format!("{help}; {}", output.hint())))
        })?;
        Ok(Self { process, port })
    }
}

/// A port may open long before a worker is behind it. Any reply will do, and so will hanging up.
async fn answers(port: u16) -> bool {
    let Ok(mut stream) = crate::proxy::http::connect(port).await else { return false };
    let request = format!("OPTIONS / HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n\r\n");
    let _ = stream.write_all(request.as_bytes()).await;
    let _ = stream.read(&mut [0; 4096]).await;
    true
}
