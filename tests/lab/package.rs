//! What is shipped: the crate, the wheel and the image.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::api::findings;
use crate::hooks_node::SUITES;
use crate::need;
use crate::support::{LAB, Lab, files, image, output_of, python, repository, tools};

#[test]
fn the_package_has_all_that_the_binary_is_built_from_and_no_saved_run() {
    let list = output_of(Command::new(env!("CARGO")).args(["package", "--list", "--allow-dirty", "--locked"]));
    let packed: Vec<PathBuf> = list.lines().map(PathBuf::from).collect();
    let needed = ["src", "scenarios"].into_iter().flat_map(|folder| files(folder.into()));
    assert_eq!(needed.filter(|file| !packed.contains(file)).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    assert!(!packed.iter().any(|file| file.ends_with("run.json")));
}

/// Packs the debug build into `folder`.
fn build_the_wheel(folder: &Path) {
    python();
    let mut build = tools::command(repository("packaging/wheel"));
    // Build scripts watch the variables that Cargo has given this test, and would run again.
    let is_of_this_test =
        |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it));
    for (name, _) in std::env::vars().filter(|(name, _)| is_of_this_test(name)) {
        build.env_remove(name);
    }
    output_of(build.arg(folder).env("DEBUG", "1"));
}

#[test]
fn the_wheel_runs_with_no_rust_and_has_both_hooks() {
    let outside = Lab::bare();
    build_the_wheel(&outside.path("dist"));
    let install =
        "python3 -m venv --without-pip env && python3 -m pip --python env/bin/python install --no-index dist/*.whl";
    outside.shell(install).exits(0);
    let lab = Lab::with_python().with_files_of("tests/suites/python").with_files_of("docs/examples/wallets");
    let path = format!("{}:{}:/bin", tools::own_path(), outside.path("env/bin").display());
    let lab = lab.with_node_modules(SUITES, "").with("PATH", path);
    // Saved apart: of two runs that begin in one second, this would pass for the later.
    lab.shell("lab run hot-wallets --members 1 --requests 5 --results loads").exits(0).says("✓ exactly once");
    for (suite, line) in [("npm test", "app.js:28"), ("pytest test_wallets.py", "wallets.py:42")] {
        lab.shell(&format!("lab api --members 1 --route '*/payouts' -- {suite}")).exits(1).says(line);
        assert_eq!(findings(&lab), ["half-done POST /payouts"]);
    }
    let served = "lab api --members 1 --route '*top-up' --serve 'python3 shop.py' -- pytest test_shop.py -k wallet";
    lab.with_files_of("docs/examples/store").shell(served).exits(1).says("duplicated-");
}

#[test]
fn the_image_runs_as_nobody_special() {
    need!(image::name(), image::DOCKER);
    let lab = Lab::bare();
    let name = format!("contention-lab-test:image-{}", std::process::id());
    output_of(Command::new(repository("packaging/image")).arg(LAB).arg(&name));
    let done = lab.shell(&format!("docker inspect -f '{{{{.Config.User}}}}' {name}; docker run --rm --network none {name} new mine; docker rmi {name}"));
    done.exits(0).says("65532:65532").says("mine.js");
}
