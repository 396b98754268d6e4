//! The geometry of a chart. `chart.html` draws it.

use askama::Template;

use super::Block;
use super::looks::Look;

const WIDE: f64 = 860.0;
const NARROW: f64 = 300.0;
const MARGIN: f64 = 24.0;
const TOP: f64 = 14.0;
const AXIS_ROOM: f64 = 46.0;
const LANE: f64 = 30.0;
const MOST_DOTS: usize = 12;

#[derive(Template)]
#[template(path = "chart.html", config = "src/report/askama.toml")]
pub struct Chart {
    title: String,
    /// It would show nothing but zeros.
    pub is_blank: bool,
    width: f64,
    /// The height of each, and its name.
    limits: Vec<(f64, String)>,
    left: f64,
    bottom: f64,
    x: Ticks,
    y: Ticks,
    lines: Vec<Line>,
    boxes: Vec<Rect>,
}

pub struct Series {
    pub name: String,
    pub look: Look,
    pub points: Vec<(f64, f64)>,
    /// Each at an x, from a low to a high.
    pub intervals: Vec<[f64; 3]>,
    /// Categories are not, since nothing lies between them.
    pub is_joined: bool,
}

/// A chart of points, before it has a size. An axis is its title, with the unit, and its scale.
pub struct Plot {
    pub title: String,
    pub x: (String, Scale),
    pub y: (String, Scale),
    pub series: Vec<Series>,
    /// From top to bottom behind the lines.
    pub shades: Vec<Bar>,
    /// Requirements, as their bounds and names.
    pub limits: Vec<(f64, String)>,
}

pub struct Bar {
    pub from: f64,
    pub to: f64,
    pub tone: Tone,
    pub label: String,
    pub tip: String,
}

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Plain,
    Error,
    Fault,
}

#[derive(Clone)]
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
    look: Look,
    intervals: Vec<[f64; 3]>,
    is_joined: bool,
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
                let every = if last - first > 8 { 3 } else { 1 };
                let first = first / every * every;
                let last = last.next_multiple_of(every);
                round(-6).take(last + 1).skip(first).step_by(every).map(tick).collect()
            }
            _ => {
                let most = if let Scale::Linear(at_least) = scale { most.max(at_least) } else { 1.0 };
                let spaces = ((pixels.1 - pixels.0).abs() / 40.0).min(10.0);
                let step = round(-3).find(|step| most / step <= spaces).unwrap_or(1.0);
                (0..=((most / step).ceil() as u32).max(1)).map(|index| tick(f64::from(index) * step)).collect()
            }
        };
        Self { ticks, is_log, pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.is_log { value.ln() } else { value };
        let low = warp(self.ticks[0].0);
        let high = warp(self.ticks[self.ticks.len() - 1].0);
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
        let x = self.pixel(bar.from);
        let class = bar.tone.into();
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

impl Scale {
    /// At 0, 1, 2 and so on. A narrow chart has room for few letters.
    pub fn categories(names: &[String], is_narrow: bool) -> Self {
        let room = if is_narrow { 36 } else { 120 };
        let every = names.len().div_ceil(room / 5);
        let name = |at: usize| {
            if at.is_multiple_of(every) {
                crate::text::shortened(&names[at], room * every / names.len())
            } else {
                String::new()
            }
        };
        let edges = [-0.5, names.len() as f64 - 0.5].map(|edge| (edge, String::new()));
        let [first, last] = edges;
        Self::Named([first].into_iter().chain((0..names.len()).map(|at| (at as f64, name(at)))).chain([last]).collect())
    }
}

impl Series {
    pub fn line(name: impl Into<String>, look: Look, points: Vec<(f64, f64)>) -> Self {
        Self { name: name.into(), look, points, intervals: Vec::new(), is_joined: true }
    }

    /// Sets the dots of several series at one category a little apart.
    pub fn dodge(all: &mut [Self]) {
        let count = all.len() as f64;
        for (series, index) in all.iter_mut().zip(0..) {
            let shift = (f64::from(index) - (count - 1.0) / 2.0) * (0.6 / count).min(0.12);
            for point in &mut series.points {
                point.0 += shift;
            }
            for interval in &mut series.intervals {
                interval[0] += shift;
            }
        }
    }
}

impl Plot {
    pub fn new(title: impl Into<String>, x: (&str, Scale), y: (&str, Scale), series: Vec<Series>) -> Self {
        let x = (x.0.to_owned(), x.1);
        let y = (y.0.to_owned(), y.1);
        Self { title: title.into(), x, y, series, shades: Vec::new(), limits: Vec::new() }
    }

    fn values(&self) -> Vec<f64> {
        let of_series = |it: &Series| {
            it.points
                .iter()
                .map(|point| point.1)
                .chain(it.intervals.iter().flat_map(|it| [it[1], it[2]]))
                .collect::<Vec<_>>()
        };
        self.series.iter().flat_map(of_series).collect()
    }

    pub fn is_blank(&self) -> bool {
        self.values().iter().all(|value| *value == 0.0)
    }

    pub fn wide(self, height: f64) -> Block {
        Block::Chart(self.draw(WIDE, height, &[]).into())
    }

    pub fn narrow(self) -> Chart {
        self.draw(NARROW, 140.0, &[])
    }

    /// One plot takes the whole width. Several share their scale, so that they can be compared by eye.
    pub fn side_by_side(title: &str, mut plots: Vec<Self>) -> Block {
        if let Some(only) = (plots.len() == 1).then(|| plots.remove(0)) {
            let title = if only.title == "all" { title.to_owned() } else { format!("{title}: {}", only.title) };
            return Self { title, ..only }.wide(220.0);
        }
        plots.retain(|plot| !plot.is_blank());
        let all: Vec<f64> =
            plots.iter().flat_map(|it| it.values().into_iter().chain(it.limits.iter().map(|it| it.0))).collect();
        Block::Charts(title.to_owned(), plots.into_iter().map(|plot| plot.draw(NARROW, 140.0, &all)).collect())
    }

    /// The y axis takes in `also`.
    fn draw(self, width: f64, height: f64, also: &[f64]) -> Chart {
        let left = if width < WIDE { 58.0 } else { 72.0 };
        let bottom = TOP + height;
        let is_blank = self.is_blank();
        let heights = self.values().into_iter().chain(also.iter().copied()).chain(self.limits.iter().map(|it| it.0));
        let y = Axis::new(self.y.1, heights, (bottom, TOP));
        let x =
            Axis::new(self.x.1, self.series.iter().flat_map(|it| &it.points).map(|it| it.0), (left, width - MARGIN));
        let line = |series: Series| Line {
            has_dots: !series.is_joined || series.points.len() <= MOST_DOTS,
            points: series.points.iter().map(|point| (x.pixel(point.0), y.pixel(point.1))).collect(),
            intervals: series.intervals.iter().map(|it| [x.pixel(it[0]), y.pixel(it[1]), y.pixel(it[2])]).collect(),
            name: series.name,
            look: series.look,
            is_joined: series.is_joined,
        };
        Chart {
            lines: self.series.into_iter().filter(|series| !series.points.is_empty()).map(line).collect(),
            boxes: self.shades.into_iter().map(|shade| x.rect(shade, TOP, height)).collect(),
            limits: self.limits.into_iter().map(|(bound, name)| (y.pixel(bound), name)).collect(),
            x: x.titled(&self.x.0),
            y: y.titled(&self.y.0),
            title: self.title,
            is_blank,
            width,
            left,
            bottom,
        }
    }
}

impl Chart {
    /// Horizontal bars in named lanes.
    pub fn bars(title: &str, x_title: &str, lanes: Vec<(String, Vec<Bar>)>) -> Self {
        let left = 210.0;
        let bottom = TOP + LANE * lanes.len() as f64;
        let axis = Axis::new(
            Scale::Linear(1.0),
            lanes.iter().flat_map(|(_, bars)| bars).map(|bar| bar.to),
            (left, WIDE - MARGIN),
        );
        let mut marks = Vec::new();
        let mut boxes = Vec::new();
        for (index, (name, bars)) in lanes.into_iter().enumerate() {
            let middle = TOP + LANE * (index as f64 + 0.5);
            marks.push((middle, crate::text::shortened(&name, 30)));
            boxes.extend(bars.into_iter().map(|bar| axis.rect(bar, middle - 7.0, 14.0)));
        }
        let y = Ticks { title: String::new(), marks };
        let x = axis.titled(x_title);
        Self {
            title: title.to_owned(),
            is_blank: boxes.is_empty(),
            width: WIDE,
            left,
            bottom,
            x,
            y,
            lines: Vec::new(),
            boxes,
            limits: Vec::new(),
        }
    }
}
