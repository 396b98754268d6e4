//! Members as containers, through the Docker engine's API.

mod compose;
mod containers;
mod engine;
mod image;

pub use compose::{COMPOSE_PORTS, find_compose};
pub use containers::Containers;
pub use engine::DockerEngine;
pub use image::{has_image, not_pulled, require_image};

/// On everything that belongs to a cluster; its value is the replica set's name.
const CLUSTER_LABEL: &str = "contention-lab.cluster";

fn is_not_found(error: &bollard::errors::Error) -> bool {
    matches!(error, bollard::errors::Error::DockerResponseServerError { status_code: 404, .. })
}
