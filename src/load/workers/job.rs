//! The workers' Job, from its manifest to its removal.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::kubectl::{Kubectl, last_words};
use super::pod::COMMAND;
use super::{WorkerOptions, start};
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::text::{counted, span};

/// For the deletion. `--request-timeout` cannot serve: with it, `kubectl` ignores the configuration of a pod that it runs in.
const LONGEST_DELETION: Duration = Duration::from_secs(15);

/// Fields of a pod's `spec`.
#[derive(Default)]
pub struct PodSpec(Map<String, Value>);

/// Dropping it removes the Job.
pub struct Job {
    pub name: String,
    pub kubectl: Kubectl,
    /// By their index.
    pub pods: Vec<String>,
    /// It deletes the Job when its input closes, which happens however `lab` goes.
    janitor: Child,
    /// What the janitor prints. A pipe would kill it at its first warning once `lab` is gone.
    complaints: File,
    /// To tell of a Job that stays. There is none until the Job has been created.
    user: Option<User>,
}

impl PodSpec {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).or_mistake(format!("cannot read {}", path.display()))?;
        let fields = serde_yaml::from_str(text.trim_start_matches('\u{feff}'));
        fields.map(Self).or_mistake(format!("{} must have fields of a pod's spec, in YAML or JSON", path.display()))
    }
}

/// The user's `resources`, and the fields of their first container, go to the worker's own.
fn manifest(name: &str, options: &WorkerOptions) -> Value {
    let mut pod = json!({ "automountServiceAccountToken": false, "enableServiceLinks": false, "terminationGracePeriodSeconds": 2 });
    let mut own = json!({ "imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "FallbackToLogsOnError" });
    let mut others = Vec::new();
    for (key, value) in options.pod_spec.0.clone() {
        match (key.as_str(), value) {
            ("resources", value) => own[key] = value,
            ("containers", Value::Array(containers)) => {
                for (key, value) in containers.first().and_then(Value::as_object).into_iter().flatten() {
                    own[key] = value.clone();
                }
                others.extend(containers.into_iter().skip(1));
            }
            (_, value) => pod[key] = value,
        }
    }
    own["name"] = json!(COMMAND);
    own["image"] = json!(options.image);
    own["command"] = json!(["lab", COMMAND, name]);
    pod["containers"] = [own].into_iter().chain(others).collect();
    pod["restartPolicy"] = json!("Never");
    let labels = json!({ "app.kubernetes.io/name": "contention-lab" });
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": name, "labels": labels },
        "spec": {
            "completionMode": "Indexed", "completions": options.count, "parallelism": options.count,
            "backoffLimit": 0, "ttlSecondsAfterFinished": 15,
            "template": { "metadata": { "labels": labels }, "spec": pod },
        },
    })
}

impl Job {
    /// Returns when every pod runs.
    pub async fn start(options: &WorkerOptions, user: &User) -> Result<Self> {
        let kubectl = Kubectl::find(options.namespace.as_deref()).await?;
        let name = format!("lab-{:08x}", rand::random::<u32>());
        user.say(format!("starting {} as the Job {name}", counted(options.count.into(), "worker")));
        let delete = kubectl.words(&["delete", "job", &name, "--ignore-not-found", "--wait=false"]);
        let complaints = tempfile::tempfile().or_trouble("cannot make a temporary file")?;
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"read -r _; exec kubectl "$@""#, "sh"]).args(delete).process_group(0);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(complaints.try_clone().or_trouble("cannot run sh")?)
            .spawn()
            .or_trouble("cannot run sh")?;
        let mut job = Self { name, kubectl, pods: Vec::new(), janitor, complaints, user: None };
        job.kubectl.run("create the Job", &["create", "-f", "-"], &manifest(&job.name, options).to_string()).await?;
        job.user = Some(user.clone());
        job.pods = start::running_pods(&job.kubectl, &job.name, options.count as usize).await?;
        Ok(job)
    }

    fn delete(&mut self) -> io::Result<()> {
        drop(self.janitor.stdin.take());
        let began = Instant::now();
        while self.janitor.try_wait()?.is_none() {
            if began.elapsed() > LONGEST_DELETION {
                self.janitor.kill()?;
                self.janitor.wait()?;
                return Err(io::Error::other(format!("it did not end within {}", span(LONGEST_DELETION))));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        if self.janitor.wait()?.success() {
            return Ok(());
        }
        self.complaints.rewind()?;
        let said = io::read_to_string(&self.complaints)?;
        Err(io::Error::other(last_words(&said)))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Err(error) = self.delete()
            && let Some(user) = &self.user
        {
            let by_hand = shell_words::join(self.kubectl.words(&["delete", "job", &self.name]));
            user.say(format!("warning: kubectl cannot delete the Job: {error}; run `kubectl {by_hand}`"));
        }
    }
}
