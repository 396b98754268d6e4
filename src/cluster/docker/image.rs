//! Makes sure that the engine has an image.

use std::collections::HashMap;

use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;

use super::{DockerEngine, is_not_found};
use crate::cluster::Pull;
use crate::notice::User;
use crate::problem::{Context, Problem, Result};

pub async fn has_image(engine: &DockerEngine, image: &str) -> Result<bool> {
    match engine.api.inspect_image(image).await {
        Err(error) if is_not_found(&error) => Ok(false),
        found => found.map(|_| true).or_trouble(format!("cannot look for the image {image}")),
    }
}

pub async fn require_image(engine: &DockerEngine, image: &str, pull: Pull, user: &User) -> Result<()> {
    if has_image(engine, image).await? {
        return Ok(());
    }
    if pull == Pull::Never {
        return Err(not_pulled(image));
    }
    user.say(format!("pulling {image}"));
    let pulled = fetch(engine, image, user).await;
    user.notices.progress_ended();
    pulled
        .or_trouble(format!("the image {image} is missing, and cannot be pulled"))
        .map_err(|problem| Problem { message: problem.message, ..not_pulled(image) })
}

pub fn not_pulled(image: &str) -> Problem {
    Problem::trouble(format!("the image {image} is missing, and --pull is never"))
        .help(format!("get it with `docker pull {image}`, name another with --image, or use --backend process"))
}

async fn fetch(engine: &DockerEngine, image: &str, user: &User) -> Result<(), String> {
    // Without a tag the engine would pull every tag of the repository.
    let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    let tag = (!has_tag).then(|| "latest".to_owned());
    let options = CreateImageOptions { from_image: Some(image.to_owned()), tag, ..Default::default() };
    let mut events = engine.api.create_image(Some(options), None, None);
    let mut layers = HashMap::new();
    while let Some(event) = events.try_next().await.map_err(|error| error.to_string())? {
        // A pull that fails half-way says so in the stream.
        if let Some(error) = event.error_detail {
            return Err(error.message.unwrap_or_default());
        }
        let bytes = event.progress_detail.and_then(|detail| detail.current.zip(detail.total));
        if let (Some("Downloading"), Some(bytes)) = (event.status.as_deref(), bytes) {
            layers.insert(event.id, bytes);
            let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
            user.notices.progress(&format!("pulling {image}"), done as f64 / total.max(1) as f64);
        }
    }
    Ok(())
}
