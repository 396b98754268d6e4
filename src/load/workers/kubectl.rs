//! The user's `kubectl`, with its current context.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tokio::io::AsyncWriteExt;

use crate::problem::{Context, Problem, Result};

pub const RIGHTS: &str =
    "lab needs to create and delete jobs, to get and list pods and events, and to create pods/exec";

#[derive(Clone)]
pub struct Kubectl {
    /// They name the context, so that switching to another in the middle of a run changes nothing.
    flags: Vec<String>,
}

impl Kubectl {
    pub async fn find(namespace: Option<&str>) -> Result<Self> {
        which::which("kubectl").or_trouble("--workers needs kubectl on PATH")?;
        let mut kubectl = Self { flags: Vec::from_iter(namespace.map(|name| format!("--namespace={name}"))) };
        // Inside a pod there is none.
        let context = kubectl.run("read the context", &["config", "current-context"], "").await;
        kubectl.flags.extend(context.ok().map(|name| format!("--context={}", name.trim())));
        Ok(kubectl)
    }

    pub fn words(&self, words: &[&str]) -> Vec<String> {
        self.flags.iter().cloned().chain(words.iter().map(|word| (*word).to_owned())).collect()
    }

    /// In a group of its own, so that Ctrl-C reaches only `lab`, which then ends things in order.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(self.words(words)).process_group(0);
        command
    }

    /// Gives what it prints. `doing` completes "kubectl cannot".
    pub async fn run(&self, doing: &str, words: &[&str], input: &str) -> Result<String> {
        let mut command = tokio::process::Command::from(self.command(words));
        let ran = async {
            let mut child = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .kill_on_drop(true)
                .spawn()?;
            // If it has ended already, it says why.
            let _ = child.stdin.take().expect("it is a pipe").write_all(input.as_bytes()).await;
            tokio::time::timeout(std::time::Duration::from_secs(40), child.wait_with_output()).await?
        };
        let output = ran.await.or_trouble(format!("kubectl cannot {doing}"))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let problem = Problem::trouble(format!("kubectl cannot {doing}: {}", last_words(&said)));
        Err(if said.to_lowercase().contains("forbidden") { problem.help(RIGHTS) } else { problem })
    }

    pub async fn list(&self, kind: &str, selector: &str) -> Result<Vec<serde_json::Value>> {
        let list = self.run(&format!("list the {kind}"), &["get", kind, selector, "-o", "json"], "").await?;
        let mut list: serde_json::Value = serde_json::from_str(&list).or_trouble("cannot read what kubectl printed")?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }
}

/// Of what a `kubectl` that failed has printed. Its retries come before the cause.
pub fn last_words(said: &str) -> String {
    crate::text::shortened(said.trim().lines().last().unwrap_or_default(), 500)
}
