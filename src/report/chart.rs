//! The geometry of a chart. `chart.html` draws it.

use askama::Template;

const WIDTH: f64 = 860.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 14.0;
const AXIS_ROOM: f64 = 46.0;
const LANE: f64 = 30.0;
/// Seven colours and four dashes tell this many lines apart.
pub const MOST_SERIES: usize = 28;

#[derive(Template)]
#[template(path = "chart.html", config = "src/report/askama.toml")]
pub struct Chart {
    title: String,
    left: f64,
    bottom: f64,
    x: Ticks,
    y: Ticks,
    lines: Vec<Line>,
    boxes: Vec<Rect>,
}

pub struct Series {
    pub name: String,
    /// Its colour and dashes, the same in every chart.
    pub look: usize,
    pub points: Vec<(f64, f64)>,
}

pub struct Bar {
    pub from: f64,
    pub to: f64,
    pub tone: Tone,
    pub label: String,
    pub tip: String,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Error,
    Fault,
}

pub enum Scale {
    /// From zero to this or to the greatest value.
    Linear(f64),
    Log,
    /// From the first of these ticks to the last.
    Named(Vec<(f64, String)>),
}

struct Ticks {
    title: String,
    marks: Vec<(f64, String)>,
}

struct Line {
    name: String,
    colour: usize,
    dashes: &'static str,
    points: Vec<(f64, f64)>,
    has_dots: bool,
}

struct Rect {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    class: &'static str,
    label: String,
    tip: String,
}

/// Maps values to pixels.
struct Axis {
    ticks: Vec<(f64, String)>,
    is_log: bool,
    pixels: (f64, f64),
}

fn tick(value: f64) -> (f64, String) {
    let text = if value >= 1000.0 {
        crate::text::thousands(value.round() as u64)
    } else {
        ((value * 1e6).round() / 1e6).to_string()
    };
    (value, text)
}

impl Axis {
    fn new(scale: Scale, values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let (least, most) =
            values.filter(|value| *value > 0.0).fold((f64::MAX, 0.0_f64), |(a, b), value| (a.min(value), b.max(value)));
        let round = |from: i32| (from..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
        let is_log = matches!(scale, Scale::Log) && most > 0.0;
        let ticks = match scale {
            Scale::Named(ticks) => ticks,
            Scale::Log if is_log => {
                let first = round(-6).take_while(|value| *value <= least).count().saturating_sub(1);
                let last = round(-6).take_while(|value| *value < most).count().max(first + 1);
                let every = if last - first > 9 { 3 } else { 1 };
                let (first, last) = (first / every * every, last.next_multiple_of(every));
                round(-6).take(last + 1).skip(first).step_by(every).map(tick).collect()
            }
            _ => {
                let most = if let Scale::Linear(at_least) = scale { most.max(at_least) } else { 1.0 };
                let spaces = ((pixels.1 - pixels.0).abs() / 34.0).min(10.0);
                let step = round(-3).find(|step| most / step <= spaces).unwrap_or(1.0);
                (0..=((most / step).ceil() as u32).max(1)).map(|index| tick(f64::from(index) * step)).collect()
            }
        };
        Self { ticks, is_log, pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.is_log { value.ln() } else { value };
        let (low, high) = (warp(self.ticks[0].0), warp(self.ticks[self.ticks.len() - 1].0));
        let share = if high > low { ((warp(value) - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 };
        ((self.pixels.0 + share * (self.pixels.1 - self.pixels.0)) * 10.0).round() / 10.0
    }

    fn titled(&self, title: &str) -> Ticks {
        Ticks {
            title: title.to_owned(),
            marks: self.ticks.iter().map(|(value, text)| (self.pixel(*value), text.clone())).collect(),
        }
    }

    fn rect(&self, bar: Bar, y: f64, height: f64) -> Rect {
        let (x, class) = (self.pixel(bar.from), ["plain", "error", "fault"][bar.tone as usize]);
        Rect {
            x,
            y,
            width: ((self.pixel(bar.to) - x).max(2.5) * 10.0).round() / 10.0,
            height,
            class,
            label: bar.label,
            tip: bar.tip,
        }
    }
}

impl Chart {
    /// An axis is its title, with the unit, and its scale. `shades` run from top to bottom behind the lines.
    pub fn lines(
        title: &str,
        height: f64,
        x: (&str, Scale),
        y: (&str, Scale),
        series: Vec<Series>,
        shades: Vec<Bar>,
    ) -> Self {
        let (left, bottom) = (72.0, TOP + height);
        let points = || series.iter().flat_map(|series| &series.points);
        let x_axis = Axis::new(x.1, points().map(|point| point.0), (left, RIGHT));
        let y_axis = Axis::new(y.1, points().map(|point| point.1), (bottom, TOP));
        let line = |series: Series| Line {
            colour: series.look % 7,
            dashes: ["none", "7 4", "2 3", "9 3 2 3"][series.look % 4],
            has_dots: series.points.len() <= 12,
            points: series.points.iter().map(|&(x, y)| (x_axis.pixel(x), y_axis.pixel(y))).collect(),
            name: series.name,
        };
        let lines = series.into_iter().filter(|series| !series.points.is_empty()).map(line).collect();
        let boxes = shades.into_iter().map(|shade| x_axis.rect(shade, TOP, height)).collect();
        Self { title: title.to_owned(), left, bottom, x: x_axis.titled(x.0), y: y_axis.titled(y.0), lines, boxes }
    }

    /// Horizontal bars in named lanes.
    pub fn bars(title: &str, x_title: &str, lanes: Vec<(String, Vec<Bar>)>) -> Self {
        let (left, bottom) = (210.0, TOP + LANE * lanes.len() as f64);
        let axis =
            Axis::new(Scale::Linear(1.0), lanes.iter().flat_map(|(_, bars)| bars).map(|bar| bar.to), (left, RIGHT));
        let (mut marks, mut boxes) = (Vec::new(), Vec::new());
        for (index, (name, bars)) in lanes.into_iter().enumerate() {
            let middle = TOP + LANE * (index as f64 + 0.5);
            marks.push((middle, crate::text::shortened(&name, 30)));
            boxes.extend(bars.into_iter().map(|bar| axis.rect(bar, middle - 7.0, 14.0)));
        }
        let y = Ticks { title: String::new(), marks };
        Self { title: title.to_owned(), left, bottom, x: axis.titled(x_title), y, lines: Vec::new(), boxes }
    }
}
