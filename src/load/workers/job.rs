//! The workers' Job, from its manifest to its removal.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Map, Value, json};

use super::kubectl::Kubectl;
use super::pod::COMMAND;
use super::{WorkerOptions, start};
use crate::notice::User;
use crate::problem::{Context, Result};
use crate::text::counted;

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
        let delete =
            kubectl.words(&["delete", "job", &name, "--ignore-not-found", "--wait=false", "--request-timeout=15s"]);
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"read -r _; exec kubectl "$@""#, "sh"]).args(delete).process_group(0);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .or_trouble("cannot run sh")?;
        let mut job = Self { name, kubectl, pods: Vec::new(), janitor };
        job.kubectl.run("create the Job", &["create", "-f", "-"], &manifest(&job.name, options).to_string()).await?;
        job.pods = start::running_pods(&job.kubectl, &job.name, options.count as usize).await?;
        Ok(job)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.janitor.wait();
    }
}
