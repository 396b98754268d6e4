//! Standard output for results; standard error for progress, warnings and errors.

use std::cell::{Cell, RefCell};
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use super::Exit;
use crate::notice::Notices;
use crate::problem::{Context, Kind, Place, Problem, Result};
use crate::report::{Block, terminal};
use crate::text::printable;

const PLAIN_PROGRESS: Duration = Duration::from_secs(5);
const WIDEST_EXCERPT: usize = 160;

/// A reader that has gone away is no error, and must not cut a run or its clearing up short.
pub fn out(text: &str) -> Result<()> {
    let mut stream = anstream::stdout().lock();
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_trouble("cannot write to standard output"),
    }
}

pub fn blocks(blocks: &[Block]) -> Result<()> {
    out(&terminal(blocks, width()))
}

/// Of the terminal. Output that goes elsewhere has no limit, unless COLUMNS sets one.
pub fn width() -> usize {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|columns| *columns > 0);
    let of_terminal = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
    given.or_else(of_terminal).unwrap_or(usize::MAX)
}

fn err(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Lines that start with `head`, and then line up under its end.
fn headed(head: &str, style: Style, text: &str) -> String {
    let lines: Vec<String> = text.lines().map(printable).collect();
    format!("{style}{head}{style:#} {}\n", lines.join(&format!("\n{:1$}", "", head.len() + 1)))
}

pub fn warning(text: &str) {
    err(&headed("warning:", AnsiColor::Yellow.on_default().bold(), text));
}

pub fn problem(problem: &Problem) -> Exit {
    if problem.kind != Kind::Interrupted {
        let place = problem.place.as_deref().map(excerpt).unwrap_or_default();
        let help = problem.help.as_ref().map(|help| headed(" help:", Style::new().bold(), help)).unwrap_or_default();
        err(&(headed("error:", AnsiColor::Red.on_default().bold(), &problem.message) + &place + &help));
    }
    problem.into()
}

fn excerpt(place: &Place) -> String {
    let mut text = format!("   at: {}\n", printable(&place.to_string()));
    if let Some(source) = &place.excerpt {
        // Of a very long line, the part around the column.
        let skipped =
            place.column.filter(|column| *column > WIDEST_EXCERPT).map_or(0, |column| column - WIDEST_EXCERPT / 2);
        let source: String = source.replace('\t', " ").chars().skip(skipped).collect();
        text += &format!("{:>5} | {}\n", place.line, printable(&crate::text::quoted(&source, WIDEST_EXCERPT)));
        text.extend(
            place.column.filter(|_| source.is_ascii()).map(|column| format!("      | {:>1$}\n", "^", column - skipped)),
        );
    }
    text
}

/// clap's help, version or complaint. A complaint may quote an argument, which may hold a password.
pub fn usage(error: &clap::Error) -> Exit {
    if !error.use_stderr() {
        return out(&error.render().ansi().to_string()).map_or_else(|it| problem(&it), |()| Exit::Held);
    }
    err(&error.render().to_string().lines().map(|line| printable(line) + "\n").collect::<String>());
    Exit::Mistake
}

/// A progress bar on a terminal, and plain lines elsewhere.
#[derive(Default)]
pub struct Console {
    bar: RefCell<Option<ProgressBar>>,
    last_line: Cell<Option<Instant>>,
}

impl Notices for Console {
    fn say(&self, text: &str) {
        let say = || err(&(printable(text) + "\n"));
        self.bar.borrow().as_ref().map_or_else(say, |bar| bar.suspend(say));
    }

    fn progress(&self, what: &str, share: f64) {
        if std::io::stderr().is_terminal() {
            let style = || {
                ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}")
                    .expect("a valid template")
            };
            let mut bar = self.bar.borrow_mut();
            let bar = bar.get_or_insert_with(|| ProgressBar::new(1000).with_style(style()));
            bar.set_position((share * 1000.0) as u64);
            bar.set_message(printable(what));
        } else if self.last_line.get().is_none_or(|last| last.elapsed() >= PLAIN_PROGRESS)
            && self.last_line.replace(Some(Instant::now())).is_some()
        {
            self.say(&if share.is_nan() { what.to_owned() } else { format!("{what}: {:.0}%", share * 100.0) });
        }
    }

    fn progress_ended(&self) {
        self.last_line.take();
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
