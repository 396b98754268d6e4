//! Why a member died, from its log and its exit code.

use serde_json::Value;

use crate::machine;
use crate::problem::Problem;
use crate::text::shortened;

const SHOWN: usize = 6;
const SIGILL: i64 = 132;
const SIGKILL: i64 = 137;
const SIGSEGV: i64 = 139;

fn last_lines(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    indented(&lines[lines.len().saturating_sub(SHOWN)..])
}

fn indented(lines: &[impl AsRef<str>]) -> String {
    lines.iter().map(|line| format!("  {}", shortened(line.as_ref(), 300))).collect::<Vec<_>>().join("\n")
}

/// An entry of severity fatal or error in short, or a line from before the server's logging began.
fn fatal(line: &str) -> Option<String> {
    let Ok(entry) = serde_json::from_str::<Value>(line) else {
        return Some(line.to_owned()).filter(|line| !line.trim().is_empty() && !line.contains("\"ctx\":"));
    };
    let detail = entry.get("attr").map(Value::to_string).unwrap_or_default();
    matches!(entry["s"].as_str()?, "F" | "E")
        .then(|| format!("{} {detail}", entry["msg"].as_str().unwrap_or_default().trim()))
}

pub fn death(address: &str, exit: Option<i64>, log: &str, kernel: &str) -> Problem {
    let fatal: Vec<String> = log.lines().filter_map(fatal).take(SHOWN).collect();
    let how = exit.map(|code| format!(" with exit code {code}")).unwrap_or_default();
    let lines = if fatal.is_empty() {
        format!("Its log has no fatal line, and ends:\n{}", last_lines(log))
    } else {
        format!("The fatal lines of its log:\n{}", indented(&fatal))
    };
    let says = |text: &str| fatal.iter().any(|line| line.contains(text));
    let (variable, value) = machine::KERNEL_REMEDY;
    let help = if exit == Some(SIGILL) || says("AVX") {
        Some(machine::no_avx().to_string())
    } else if says("Address already in use") {
        Some(port_in_use(address))
    } else if says("No space left") {
        Some("the disk is full: free some space, or point LAB_HOME at another disk".to_owned())
    } else if says("Too many open files") {
        Some("there are too few file descriptors: raise the limit with `ulimit -n 64000`".to_owned())
    } else if machine::kernel_crashes_mongod(kernel) && (exit == Some(SIGSEGV) || says("kernel") || says("signal: 11"))
    {
        Some(format!(
            "MongoDB 8 does not run on Linux {kernel} unless {variable}={value} reaches it, so no wrapper may change that; or try --mongo 7.0"
        ))
    } else {
        (exit == Some(SIGKILL)).then(|| "something killed it, perhaps because memory ran out".to_owned())
    };
    Problem { help, ..Problem::trouble(format!("the member {address} died on its own{how}. {lines}")) }
}

pub fn port_in_use(address: &str) -> String {
    format!("the port of {address} is in use: end the program that has it, or let lab start a cluster on free ports")
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUIET: &str = r#"{"s":"I","ctx":"main","msg":"Multi threading initialized"}"#;

    #[test]
    fn an_illegal_instruction_means_no_avx() {
        assert!(death("a", Some(132), "", "6.8.0").help.unwrap().contains("no AVX"));
    }

    #[test]
    fn a_segmentation_fault_is_blamed_on_the_kernel_only_where_that_is_known() {
        assert!(death("a", Some(139), QUIET, "6.19.4-arch1-1").help.unwrap().contains("glibc.pthread.rseq=1"));
        assert_eq!(death("a", Some(139), QUIET, "6.18.0").help, None);
    }

    #[test]
    fn only_fatal_lines_are_shown_and_they_name_the_cause() {
        let fatal = r#"{"s":"E","ctx":"a","msg":"WiredTiger error","attr":{"error_str":"No space left on device"}}"#;
        let problem = death("a", Some(134), &format!("{QUIET}\n{fatal}\n{QUIET}"), "6.8.0");
        assert!(problem.message.contains("WiredTiger error") && !problem.message.contains("threading"));
        assert!(problem.help.unwrap().contains("disk is full"));
    }
}
