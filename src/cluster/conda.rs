//! Installs conda-forge's `mongodb` package, with the libraries that it needs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use itertools::Itertools;
use rattler::install::Installer;
use rattler::package_cache::{CacheReporter, PackageCache};
use rattler_conda_types::RepoDataRecord;

use super::Version;
use super::conda_packages::{self, Error};
use crate::notice::User;
use crate::problem::{Problem, Result};

/// `downloads` is a folder for what is needed only until the end of the install.
pub async fn install(version: &Version, prefix: &Path, downloads: &Path, user: &User) -> Result<()> {
    let installed = async {
        let packages = conda_packages::choose(&[&format!("mongodb={version}")], downloads).await?;
        let cache = PackageCache::new(downloads.join("packages"));
        download(&packages, &cache, &format!("downloading MongoDB {version}"), user).await?;
        Installer::new().with_package_cache(cache).install(prefix, packages).await?;
        Ok::<_, Error>(())
    };
    installed.await.map_err(|error| {
        let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
        let causes = causes.map(ToString::to_string).dedup().join(": ");
        Problem::trouble(format!("cannot install MongoDB {version} from conda-forge: {}", causes.trim_end()))
    })
}

/// The cache refuses a package whose hash is not the one in the channel's index.
async fn download(packages: &[RepoDataRecord], cache: &PackageCache, title: &str, user: &User) -> Result<(), Error> {
    let received: Vec<Arc<Received>> = packages.iter().map(|_| Arc::default()).collect();
    let fetches = packages.iter().zip(&received).map(|(package, received)| {
        let url = package.url.clone();
        let reporter = received.clone();
        cache.get_or_fetch_from_url(&package.package_record, url, Default::default(), Some(reporter), None)
    });
    let total: u64 = packages.iter().filter_map(|package| package.package_record.size).sum();
    let progress = async {
        loop {
            let done: u64 = received.iter().map(|bytes| bytes.0.load(Ordering::Relaxed)).sum();
            user.notices.progress(title, done as f64 / total.max(1) as f64);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        fetched = futures_util::future::try_join_all(fetches) => Ok(fetched.map(drop)?),
        never = progress => never,
    }
}

/// The bytes of one package that have arrived.
#[derive(Default)]
struct Received(AtomicU64);

impl CacheReporter for Received {
    fn on_download_progress(&self, _: usize, bytes: u64, _: Option<u64>) {
        self.0.store(bytes, Ordering::Relaxed);
    }

    fn on_download_start(&self) -> usize {
        0
    }

    fn on_download_completed(&self, _: usize) {}

    fn on_validate_start(&self) -> usize {
        0
    }

    fn on_validate_complete(&self, _: usize) {}
}
