//! A report as plain text in a few shapes. Only the renderers escape it, each for its own medium.

use super::chart::Chart;

pub enum Block {
    Title(String),
    Heading(String),
    /// Lines that belong together.
    Text(Vec<String>),
    Marks(Vec<Marked>),
    Table(Table),
    /// A schedule: the number of a step, and then a column for each actor.
    Lanes(Table),
    /// Steps in order, whose last column may be their `result`.
    Timeline(Table),
    /// Detail that only the HTML page has room for.
    PageTable(Table),
    /// Left out where there are no pictures.
    Chart(Box<Chart>),
    /// Small charts side by side, under one title.
    Charts(String, Vec<Chart>),
    /// Routes against routes, on the HTML page.
    Grid(Grid),
    /// Where a cell of that leads.
    Anchor(String),
}

pub struct Grid {
    /// Each route with a cell for its faults, and one for each route. What was not tried has none.
    pub rows: Vec<(String, Vec<Option<GridCell>>)>,
}

pub struct GridCell {
    pub mark: Mark,
    pub title: String,
    pub anchor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Good,
    Bad,
    Doubt,
    Note,
}

pub struct Marked {
    pub mark: Mark,
    pub text: String,
    /// Indented below it.
    pub details: Vec<String>,
}

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns at the left say what a row is about.
    pub keys: usize,
}

impl Block {
    pub fn line(text: impl Into<String>) -> Self {
        Self::Text(vec![text.into()])
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(lines) => lines.is_empty(),
            Self::Marks(marks) => marks.is_empty(),
            Self::Table(table) | Self::PageTable(table) | Self::Timeline(table) => table.rows.is_empty(),
            Self::Chart(chart) => chart.is_blank,
            Self::Charts(_, charts) => charts.is_empty(),
            Self::Grid(grid) => grid.rows.is_empty(),
            _ => false,
        }
    }
}

impl Mark {
    pub fn symbol(self) -> char {
        match self {
            Self::Good => '✓',
            Self::Bad => '✗',
            Self::Doubt => '?',
            Self::Note => '·',
        }
    }

    pub fn on(self, text: impl Into<String>) -> Marked {
        Marked { mark: self, text: text.into(), details: Vec::new() }
    }
}

impl Table {
    pub fn new(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: rows.into_iter().collect(), keys: 1 }
    }

    /// Without the columns that have nothing in them.
    pub fn tidy(mut self) -> Self {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_empty()) {
                self.header.remove(column);
                self.keys -= usize::from(column < self.keys);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }

    /// For each column, whether it holds figures, which line up on the right.
    pub fn numeric(&self) -> Vec<bool> {
        let is_figure = |cell: &str| cell.chars().all(|each| each.is_ascii_digit() || " .,%+-–()<".contains(each));
        (0..self.header.len()).map(|column| self.rows.iter().all(|row| is_figure(&row[column]))).collect()
    }
}
