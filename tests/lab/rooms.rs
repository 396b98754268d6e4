//! The table of imports in `docs/architecture.md` is true.

use std::collections::HashMap;
use std::fs::read_to_string;

use regex::Regex;

use crate::support::{entries, files, repository};

#[test]
fn imports_point_down_the_table_and_reports_run_nothing() {
    let page = read_to_string(repository("docs/architecture.md")).unwrap();
    let name = Regex::new(r"`(\w+)(/|\.rs)`").unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| In `src/`"))
        .take_while(|line| line.starts_with('|'))
        .skip(2);
    let rooms = |(row, line): (usize, &str)| {
        name.captures_iter(line.split('|').nth(1).unwrap()).map(|it| (it[1].to_owned(), row)).collect::<Vec<_>>()
    };
    let rows: HashMap<String, usize> = rows.enumerate().flat_map(rooms).collect();
    let import = Regex::new(r"crate::(\w+)::").unwrap();
    assert_eq!(rows.len(), entries(repository("src")).count());
    for room in entries(repository("src")) {
        let own = room.file_stem().unwrap().to_str().unwrap().to_owned();
        for file in files(room) {
            for other in import
                .captures_iter(&read_to_string(&file).unwrap())
                .map(|it| it[1].to_owned())
                .filter(|other| *other != own)
            {
                let runs_one = ["api", "app", "run", "processes", "engine"].contains(&other.as_str());
                let is_a_report = ["report", "compare", "explain"].contains(&own.as_str());
                assert!(rows[&other] > rows[&own] && !(is_a_report && runs_one), "{} imports {other}", file.display());
            }
        }
    }
}
