//! `kill -9`, full disks, closed pipes, and two commands at once.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::faults::HAVOC;
use crate::support::servers::condition;
use crate::support::{Lab, Running, entries, output_of, script, until};

/// Kills `lab` together with the helper that would clear up after it.
fn kill_with_its_reaper(running: Running) {
    let children = output_of(Command::new("ps").args(["-axww", "-o", "ppid=,pid=,args="]));
    let mut rows = children.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let reaper = rows.find(|row| row[0] == running.pid().to_string() && row.last() == Some(&"reap")).unwrap();
    kill(Pid::from_raw(reaper[1].parse().unwrap()), Signal::SIGKILL).unwrap();
    running.signal(Signal::SIGKILL);
}

#[test]
fn after_kill_9_the_servers_go_and_the_half_written_run_opens() {
    let lab = Lab::with_processes();
    let running =
        lab.start("run hot-wallets --strategy cb --set wallets=5,6 --duration 3s").until_it_says("trial 2 of 2");
    running.signal(Signal::SIGKILL);
    until("the servers are gone", || lab.servers().is_empty() && lab.cluster_folders() == 0);
    for file in ["attempts.csv", "summary.csv", "latency.hlog"] {
        let torn = std::fs::read_to_string(lab.latest(file)).unwrap() + "2,1,";
        std::fs::write(lab.latest(file), torn).unwrap();
    }
    lab.run("show").exits(0).says("interrupted").says("\ncb ");
    lab.run("report -o page.html").exits(0);
}

#[test]
fn the_next_command_removes_servers_that_were_left_paused() {
    let lab = Lab::with_processes();
    lab.write("s.js", script("lab.pause('all'); print('paused'); sleep(1e5);"));
    kill_with_its_reaper(lab.start("run s.js").until_it_says("paused\n"));
    assert_eq!(lab.servers().len(), 3);
    lab.run("list").exits(0).says("removing a cluster");
    lab.assert_nothing_is_left();
}

#[test]
fn the_next_command_undoes_the_faults_left_on_a_kept_cluster() {
    let lab = Lab::on_cluster();
    let before = condition(lab.uri());
    lab.write("s.js", script(&format!("{HAVOC} sleep(1e5);")));
    kill_with_its_reaper(lab.start("run s.js").until_it_says("havoc is complete"));
    lab.run("status").exits(0).says("undoing").says("primary").never_says("no answer");
    assert_eq!(condition(lab.uri()), before);
}

#[test]
fn two_runs_take_turns_on_a_kept_cluster() {
    let lab = Lab::on_cluster();
    let both = [(); 2].map(|()| lab.start("run hot-wallets --strategy cb --duration 2s"));
    let [first, second] = both.map(|running| running.wait().exits(0).says("✓ attempts match the server's count"));
    assert!((first.err + &second.err).contains("waiting for another lab command"));
    assert_eq!(lab.runs().len(), 2);
}

#[test]
fn a_journal_that_cannot_be_read_is_kept_and_named() {
    let lab = Lab::with_processes();
    lab.run("up").exits(0);
    let journal = entries(lab.home.join("clusters")).find(|it| it.is_dir()).unwrap().join("undo.json");
    std::fs::write(&journal, "[{\"send\": ").unwrap();
    lab.run("run compensation").exits(3).complains("undo.json").complains("the file is kept");
    assert_eq!(std::fs::read_to_string(journal).unwrap(), "[{\"send\": ");
    lab.run("down").exits(0);
    lab.assert_nothing_is_left();
}

#[test]
fn up_status_and_down_keep_one_cluster_and_bring_it_back() {
    let lab = Lab::with_processes();
    lab.run("status").exits(0).says("No cluster");
    let uri = lab.run("up").exits(0).out;
    assert!(uri.starts_with("mongodb://127.0.0.1:") && uri.lines().count() == 1);
    lab.run("up --cache 1GiB").exits(2).says("lab down");
    lab.servers().into_iter().for_each(|server| kill(server, Signal::SIGKILL).unwrap());
    until("they are gone", || !lab.has_live_members());
    assert_eq!(lab.run("up").exits(0).out, uri);
    lab.run("status").exits(0).says("primary").says(uri.trim());
    lab.run("down").exits(0);
    lab.assert_nothing_is_left();
}

#[test]
fn a_results_folder_that_cannot_be_written_is_found_before_a_cluster_starts() {
    Lab::offline()
        .write("file", "")
        .run("run hot-wallets --results file/results")
        .exits(3)
        .says("cannot write to the results folder");
}

#[test]
fn a_write_that_fails_in_mid_run_is_an_error_that_harms_no_earlier_run() {
    let lab = Lab::on_cluster();
    let earlier = lab.run("run hot-wallets --strategy cb --requests 2 --label earlier").exits(0).out;
    // To `lab`, a limit on the size of its files is a disk that fills up.
    lab.shell(r#"trap '' XFSZ; ulimit -f 8; "$LAB" run hot-wallets --duration 1min"#).exits(3).says("File too large");
    lab.run("show").exits(0).says("error: saved in");
    assert_eq!(lab.run("show earlier").exits(0).out, earlier);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let lab = Lab::on_cluster();
    for line in ["list", "--help", "completions zsh", "run compensation", "show"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = lab.program(crate::support::LAB);
        let status = command.args(line.split(' ')).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
}
