//! An image made of the local `mongod`, and shaped like the official one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::servers::{at_exit, mongod};
use super::{Lab, output_of, succeeds};

pub const DOCKER: &str = "Docker";
const OFFICIAL: &str = "mongo:8.0";

const ENTRY_POINT: &str = "#!/bin/sh
case $1 in mongod) chown 999:999 /data/db /data/configdb; esac
case $1 in mongo*) exec setpriv --reuid 999 --regid 999 --clear-groups \"$@\"; esac
exec \"$@\"
";

pub fn docker(line: &str) -> String {
    output_of(Command::new("docker").args(line.split(' ')))
}

pub fn name() -> Option<&'static str> {
    static IMAGE: LazyLock<Option<String>> = LazyLock::new(|| {
        let works = |line: &str| succeeds(Command::new("docker").args(line.split(' ')));
        if !works("version") {
            None
        } else if cfg!(target_os = "linux") {
            Some(build(mongod()))
        } else {
            (works(&format!("image inspect {OFFICIAL}")) || works(&format!("pull {OFFICIAL}"))).then(|| OFFICIAL.into())
        }
    });
    IMAGE.as_deref()
}

pub fn lab() -> Option<Lab> {
    Some(Lab::bare().with("LAB_BACKEND", "docker").with("LAB_IMAGE", name()?))
}

fn build(mongod: &Path) -> String {
    let root = tempfile::tempdir().unwrap();
    let copy = |from: &Path, to: &Path| {
        let to = root.path().join(to.strip_prefix("/").unwrap());
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    };
    let mongos = Some(mongod.with_file_name("mongos")).filter(|mongos| mongos.exists());
    let tools = ["sh", "sleep", "chown", "setpriv"].map(|tool| which::which(tool).unwrap());
    for program in tools.iter().map(PathBuf::as_path).chain([mongod]).chain(mongos.as_deref()) {
        copy(program, &Path::new("/bin").join(program.file_name().unwrap()));
        for line in output_of(Command::new("ldd").arg(program)).lines() {
            // A library goes where any loader looks, and the loader itself where the program names it.
            match line.trim().rsplit_once(" (").map_or("", |(found, _)| found) {
                found if let Some((name, path)) = found.split_once(" => ") => {
                    copy(path.as_ref(), &Path::new("/lib").join(name))
                }
                loader if loader.starts_with('/') => copy(loader.as_ref(), loader.as_ref()),
                _ => {}
            }
        }
    }
    for folder in ["data/db", "data/configdb", "tmp"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    fs::write(root.path().join("bin/entry"), ENTRY_POINT).unwrap();
    for path in ["", "bin/entry"] {
        fs::set_permissions(root.path().join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let name = format!("contention-lab-test:{}", std::process::id());
    let changes = [
        r#"ENTRYPOINT ["/bin/entry"]"#,
        r#"CMD ["mongod"]"#,
        "VOLUME /data/db /data/configdb",
        "EXPOSE 27017",
        "ENV PATH=/bin HOME=/data/db GLIBC_TUNABLES=glibc.pthread.rseq=0",
    ];
    let changes = changes.map(|change| format!("-c '{change}'")).join(" ");
    at_exit(&mut Command::new("sh"), &format!("docker rmi {name}"));
    output_of(
        Command::new("sh").current_dir(&root).args(["-c", &format!("tar -c . | docker import {changes} - {name}")]),
    );
    name
}
