//! Installs what the tests need under `target/`, once. Of the machine it takes only Python.
//!
//! The current drivers need a newer Node than many machines have. So that comes from conda-forge, as `mongod` does, and
//! so do Java and Go.

#[path = "../../../src/cluster/conda_packages.rs"]
mod conda_packages;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use rattler::install::Installer;
use rattler::package_cache::PackageCache;

use super::{aside, copy_project, files, output_of, own_files, repository};

const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/tools");
const WITH_PROGRAMS: [&str; 5] = ["python", "node", "java", "go", "kubernetes"];

/// The folders with the tools, as in `PATH`.
pub fn own_path() -> String {
    WITH_PROGRAMS.map(|name| format!("{FOLDER}/{name}/bin")).join(":")
}

/// `PATH`, with the tools first.
pub fn path() -> String {
    format!("{}:{}", own_path(), std::env::var("PATH").unwrap())
}

/// It finds the tools, and they keep their downloads among them.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", path()).env_remove("GOROOT").envs([
        ("JAVA_HOME", format!("{FOLDER}/java/lib/jvm")),
        ("MAVEN_ARGS", format!("--batch-mode --quiet -Dmaven.repo.local={FOLDER}/maven")),
        ("GOPATH", format!("{FOLDER}/go-modules")),
        ("GOCACHE", format!("{FOLDER}/go-cache")),
        // Otherwise `cargo clean` cannot remove the modules.
        ("GOFLAGS", "-modcacherw -buildvcs=false".to_owned()),
    ]);
    command
}

/// The folder `name`, which `install` has filled. It is filled anew when `recipe` has changed.
fn installed(name: &str, recipe: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(FOLDER).join(name);
    fs::create_dir_all(FOLDER).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = folder.join("recipe");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(recipe) {
        aside(&format!("installing {name} into {}, once", folder.display()));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        install(&folder);
        fs::write(stamp, recipe).unwrap();
    }
    folder
}

fn from_conda_forge(prefix: &Path, wanted: &str) {
    let downloads = tempfile::tempdir_in(FOLDER).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let packages = conda_packages::choose(&wanted.split(' ').collect_vec(), downloads.path()).await.unwrap();
        let cache = PackageCache::new(downloads.path().join("packages"));
        Installer::new().with_package_cache(cache).install(prefix, packages).await.unwrap();
    });
}

fn toolchain(name: &str, wanted: &str) {
    installed(name, wanted, |prefix| from_conda_forge(prefix, wanted));
}

/// Puts `node`, `npm`, `curl` and `openssl` on the path.
pub fn node() {
    toolchain("node", "nodejs=26 curl openssl");
}

/// Puts `java`, `javac` and `mvn` on the path.
pub fn java() {
    let wanted = "openjdk=25 maven=3.9";
    installed("java", wanted, |prefix| {
        from_conda_forge(prefix, wanted);
        if let Some(certificates) = std::env::var_os("SSL_CERT_FILE") {
            output_of(command("java").arg(repository("tests/Trust.java")).arg(certificates));
        }
    });
}

pub fn go() {
    toolchain("go", "go-nocgo=1.26");
}

/// Puts `kubectl`, the servers of a control plane and `openssl` on the path.
pub fn kubernetes() {
    toolchain("kubernetes", "etcd kubernetes-client=1.34 kubernetes-server=1.34 openssl");
}

/// Puts a `python3` with the tests' packages on the path, and the `curl` that calls its services.
pub fn python() -> &'static str {
    let requirements = repository("tests/programs/requirements.txt");
    installed("python", &fs::read_to_string(&requirements).unwrap(), |folder| {
        output_of(Command::new("python3").args(["-m", "venv"]).arg(folder));
        output_of(Command::new(folder.join("bin/pip")).args(["install", "--requirement"]).arg(&requirements));
    });
    node();
    "python3"
}

/// The `node_modules` for the `package.json` in a folder of the repository.
pub fn node_modules(project: &str) -> PathBuf {
    node();
    let package = fs::read_to_string(repository(project).join("package.json")).unwrap();
    let folder = installed(&format!("npm-for-{}", project.replace('/', "-")), &package, |folder| {
        fs::write(folder.join("package.json"), &package).unwrap();
        let flags = ["install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"];
        output_of(command("npm").args(flags).current_dir(folder));
    });
    folder.join("node_modules")
}

/// A copy of a folder of the repository, in which the shell line `build` has run.
pub fn built(project: &str, build: &str) -> PathBuf {
    let sources: String =
        own_files(project).flat_map(files).sorted().map(|file| fs::read_to_string(file).unwrap()).collect();
    installed(&project.replace('/', "-"), &format!("{build}{sources}"), |folder| {
        copy_project(project, folder);
        output_of(command("sh").args(["-c", build]).current_dir(folder));
    })
}
