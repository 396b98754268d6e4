//! The HTML report, in a real browser.

use std::fs;
use std::path::{Path, PathBuf};

use crate::need;
use crate::saved_runs::with_fixtures;
use crate::support::{Lab, output_of};

/// Run in the page. Lists what a reader would find wrong with its charts.
const INSPECTOR: &str = "<script>
    const faults = [];
    for (const figure of document.querySelectorAll('figure')) {
        const name = figure.querySelector('figcaption').textContent, frame = figure.getBoundingClientRect();
        if (!figure.querySelector(':scope > svg polyline, rect, circle')) faults.push(name + ' is empty');
        for (const part of figure.querySelectorAll('text, polyline, rect, circle')) {
            const box = part.getBoundingClientRect();
            if (part.outerHTML.includes('NaN') || box.width && (box.left < frame.left - 1 || box.right > frame.right + 1))
                faults.push(name + ' spills ' + part.textContent);
        }
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push('the page scrolls sideways');
    document.title = 'faults: [' + faults + '] on ' + getComputedStyle(document.body).backgroundColor;
</script>";

/// Runs that share a page, and what that page must have.
const PAGES: [(&str, &[&str]); 7] = [
    (
        "load load script app",
        &[
            "by percentile",
            "Attempts for each request",
            "over time",
            "class=\"fault\"",
            "server: write conflicts",
            "by clients",
            "Hot documents",
            "Sessions over time",
            "B: cb",
        ],
    ),
    ("service race programs", &["balance is 800, not 900", "left is -1, not 0", "rent"]),
    ("mix", &["browse"]),
    ("ramp", &["100–120"]),
    ("rates", &["by rate"]),
    ("shards", &["by rtt_ms"]),
    ("shards script mix", &["by rtt_ms", ">not set<"]),
];

#[test]
fn every_kind_of_run_is_drawn_within_its_frame_in_light_and_dark() {
    let chromium = need!(chromium(), "Chromium");
    let lab = with_fixtures();
    for (runs, parts) in PAGES {
        lab.run(&format!("report {runs} -o page.html")).exits(0);
        let page = fs::read_to_string(lab.path("page.html")).unwrap();
        parts.iter().for_each(|part| assert!(page.contains(part), "{runs}: {part}"));
        assert!(!["src=", "href=", "url(", "<script"].iter().any(|outside| page.contains(outside)));

        write_probe(&lab, INSPECTOR);
        for (scheme, paper) in [(1, "rgb(255, 255, 255)"), (0, "rgb(20, 23, 27)")] {
            assert_eq!(title_of_probe(&lab, &chromium, scheme), format!("faults: [] on {paper}"), "{runs}");
        }
    }
}

#[test]
fn a_cell_of_the_grid_leads_to_its_finding() {
    let chromium = need!(chromium(), "Chromium");
    let lab = with_fixtures();
    lab.run("report api -o page.html").exits(0);
    let clicker = "<script>
        const led = [...document.querySelectorAll('.routes a[href]')].map((cell) => {
            cell.click();
            const target = document.querySelector(':target'), top = target.getBoundingClientRect().top;
            return top > -1 && top < innerHeight && target.nextElementSibling.textContent.includes(cell.title) && cell.title;
        });
        document.title = led.sort().join(' ') + (document.documentElement.scrollWidth > innerWidth ? ', too wide' : '');
    </script>";
    write_probe(&lab, clicker);
    // The race of two routes has a cell on each side of the diagonal.
    let led = "duplicated-eb1429 half-done-f3103d race-2846fa race-6a04a4 race-6a04a4 race-f76304";
    assert_eq!(title_of_probe(&lab, &chromium, 1), led);
}

fn chromium() -> Option<PathBuf> {
    ["chromium", "chromium-browser", "google-chrome"].iter().find_map(|name| which::which(name).ok())
}

/// The page, with a script that its own policy would forbid.
fn write_probe(lab: &Lab, script: &str) {
    let page = fs::read_to_string(lab.path("page.html")).unwrap();
    lab.write("probe.html", page.replace("default-src 'none'", "script-src 'unsafe-inline'") + script);
}

fn title_of_probe(lab: &Lab, chromium: &Path, scheme: u8) -> String {
    let mut browser = lab.program(chromium);
    browser.args(["--headless", "--no-sandbox", "--user-data-dir=profile", "--window-size=1100,900", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    let dom =
        output_of(browser.arg(format!("--blink-settings=preferredColorScheme={scheme}")).arg(lab.path("probe.html")));
    dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0.to_owned()
}
