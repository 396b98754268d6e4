//! Chooses the packages of conda-forge that an install needs. The tests get their tools with this file too.

use std::path::Path;

use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackage, VirtualPackageOverrides};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// `wanted` are such as `mongodb=8.0`.
pub async fn choose(wanted: &[&str], downloads: &Path) -> Result<Vec<RepoDataRecord>, Error> {
    let channel = Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(downloads.to_owned()))?;
    let platform = Subdir::current().ok_or("it has nothing for this kind of machine")?;
    let specs =
        wanted.iter().map(|it| MatchSpec::from_str(it, ParseStrictness::Lenient)).collect::<Result<Vec<_>, _>>()?;
    let gateway = Gateway::builder().with_cache_dir(downloads.join("index")).finish();
    let offered = gateway.query([channel], [platform, Subdir::NoArch], specs.clone()).recursive(true).await?;
    let machine = VirtualPackage::detect(&VirtualPackageOverrides::default(), None)?;
    let virtual_packages = machine.into_iter().map(Into::into).collect();
    let task = SolverTask { specs, virtual_packages, ..SolverTask::from_iter(&offered.repodata) };
    let packages = resolvo::Solver.solve(task)?.records;
    match packages.iter().find(|package| package.package_record.sha256.is_none()) {
        Some(package) => Err(format!("{} has no hash to check it against", package.url).into()),
        None => Ok(packages),
    }
}
