//! Waits for a Job's pods, and says why they do not come.

use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use super::kubectl::Kubectl;
use super::pod::COMMAND;
use crate::problem::{Problem, Result};
use crate::text::{shortened, span};

/// A warning may pass, as when an earlier Job's pods are still leaving.
const GRACE: Duration = Duration::from_secs(8);
/// An autoscaler looks for pods without a node every 10 s, and then takes a moment to say that it adds one.
const GRACE_TO_BE_PLACED: Duration = Duration::from_secs(35);
/// For a large image, or a node that an autoscaler has to add.
const LONGEST: Duration = Duration::from_secs(600);
const CANNOT_PULL: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn state(pod: &Value) -> &Value {
    let mut containers = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    containers.find(|it| it["name"] == COMMAND).map_or(&Value::Null, |it| &it["state"])
}

/// Their names, by their index.
pub async fn running_pods(kubectl: &Kubectl, job: &str, count: usize) -> Result<Vec<String>> {
    let began = Instant::now();
    while began.elapsed() < LONGEST {
        let pods = kubectl.list("pods", &format!("--selector=job-name={job}")).await?;
        pods.iter().find_map(failure).map_or(Ok(()), Err)?;
        if pods.len() == count && pods.iter().all(|pod| state(pod)["running"].is_object()) {
            let index = |pod: &&Value| {
                text(&pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]).parse::<u32>().ok()
            };
            return Ok(pods.iter().sorted_by_key(index).map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect());
        }
        if began.elapsed() > GRACE {
            let events = kubectl.list("events", "--field-selector=reason!=Pulled").await?;
            obstacle(job, &pods, count, &events, began.elapsed()).map_or(Ok(()), Err)?;
        }
        tokio::time::sleep(Duration::from_millis(if began.elapsed() > GRACE { 2000 } else { 250 })).await;
    }
    Err(Problem::trouble(format!("the workers' pods were not running after {}", span(LONGEST))))
}

fn failure(pod: &Value) -> Option<Problem> {
    let waiting = &state(pod)["waiting"];
    let ended = &state(pod)["terminated"];
    let said = |it: &Value| shortened(&text(&it["message"]).split_whitespace().join(" "), 400);
    let needs = "--worker-image must have this version of lab on its PATH";
    Some(match text(&waiting["reason"]) {
        reason if CANNOT_PULL.contains(&reason) => {
            Problem::trouble(format!("the image of --worker-image cannot be pulled: {}", said(waiting)))
        }
        reason if reason.ends_with("Error") => {
            Problem::trouble(format!("a worker cannot start: {}", said(waiting))).help(needs)
        }
        // A `lab` from before there were workers does not know the command.
        _ if ended["exitCode"] == 2 => {
            Problem::inconclusive(format!("a worker is of another version: {}", said(ended))).help(needs)
        }
        _ if ended.is_object() => {
            Problem::trouble(format!("a worker ended as it started: {} {}", text(&ended["reason"]), said(ended)))
                .help(needs)
        }
        _ if pod["status"]["phase"] == "Failed" => {
            Problem::trouble(format!("a worker's pod was refused: {}", said(&pod["status"])))
        }
        _ => return None,
    })
}

/// The latest warning about what is not running, unless a node is on its way or may yet be.
fn obstacle(job: &str, pods: &[Value], count: usize, events: &[Value], waited: Duration) -> Option<Problem> {
    let ours = || events.iter().filter(|event| text(&event["involvedObject"]["name"]).starts_with(job));
    let still_holds =
        |event: &&Value| match pods.iter().find(|pod| pod["metadata"]["name"] == event["involvedObject"]["name"]) {
            Some(pod) if event["reason"] == "FailedScheduling" => {
                pod["spec"]["nodeName"].is_null() && waited > GRACE_TO_BE_PLACED
            }
            Some(pod) => !state(pod)["running"].is_object(),
            None => pods.len() < count,
        };
    let is_growing = ours().any(|event| ["TriggeredScaleUp", "Nominated"].contains(&text(&event["reason"])));
    let warning = ours().filter(still_holds).rfind(|event| event["type"] == "Warning" && !is_growing)?;
    let what = if warning["reason"] == "FailedScheduling" { "cannot be placed" } else { "cannot be started" };
    Some(
        Problem::trouble(format!("a worker's pod {what}: {}", shortened(text(&warning["message"]), 400)))
            .help("--pod-spec sets its resources, tolerations and other fields"),
    )
}
