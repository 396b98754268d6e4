//! What is shipped: the crate, the wheel and the image.

use std::path::PathBuf;
use std::process::Command;

use crate::need;
use crate::support::{files, image, output_of, repository};

#[test]
fn the_package_has_all_that_the_binary_is_built_from_and_no_saved_run() {
    let list = output_of(Command::new(env!("CARGO")).args(["package", "--list", "--allow-dirty", "--locked"]));
    let packed: Vec<PathBuf> = list.lines().map(PathBuf::from).collect();
    let needed = ["src", "scenarios"].into_iter().flat_map(|folder| files(folder.into()));
    assert_eq!(needed.filter(|file| !packed.contains(file)).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    assert!(!packed.iter().any(|file| file.ends_with("run.json")));
}

#[test]
fn the_wheel_runs_with_no_rust_and_the_image_as_nobody_special() {
    // Building it here would replace the binary that the other tests are running.
    let wheels = need!(std::env::var("LAB_TEST_WHEELS").ok(), "LAB_TEST_WHEELS, a folder that packaging/wheel wrote");
    let lab = need!(crate::api::with_the_shop(), crate::api::SHOP);
    output_of(Command::new("cp").arg("-R").arg(wheels).arg(lab.path("dist")));
    let python = which::which("python3").unwrap();
    let line = format!(
        "python3 -m venv --without-pip env && python3 -m pip -q --python env/bin/python install --no-index dist/*.whl && PATH=$PWD/env/bin:/bin && \
         lab run hot-wallets --members 1 --requests 5 && \
         lab api --members 1 --route '*top-up' --serve '{0} shop.py' -- {0} -m pytest -k wallet",
        python.display()
    );
    lab.shell(&line).exits(1).says("✓ exactly once").says("duplicated-");

    need!(image::name(), image::DOCKER);
    let name = format!("contention-lab-test:image-{}", std::process::id());
    output_of(Command::new(repository("packaging/image")).arg(lab.path("env/bin/lab")).arg(&name));
    let done = lab.shell(&format!("docker inspect -f '{{{{.Config.User}}}}' {name}; docker run --rm --network none {name} new mine; docker rmi {name}"));
    done.exits(0).says("65532:65532").says("mine.js");
}
