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
    /// Rows that need no header. Where one does not fit a line, what is after its keys goes below them.
    List(Table),
    /// The headline of a finding, with its evidence.
    Finding(Marked),
    /// Sentences that belong to a finding, perhaps below a line of code and its location.
    Remarks(Option<[String; 2]>, Vec<String>),
    /// The steps of a finding.
    Steps(Steps),
    /// The same on the HTML page alone, where it opens under this title.
    PageSteps(String, Steps),
    /// What only that page tells.
    PageOnly(Vec<Block>),
    /// Commands to copy, on the HTML page alone.
    PageCommands(Vec<String>),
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

pub struct Steps {
    pub actors: Vec<String>,
    pub rows: Vec<StepRow>,
}

pub struct StepRow {
    /// Its place among the actors.
    pub actor: usize,
    pub text: String,
    pub location: String,
    pub is_blamed: bool,
    /// It stands for steps that are left out.
    pub is_folded: bool,
}

impl Steps {
    /// With a column for each actor.
    pub fn table(&self) -> Table {
        let row = |step: &StepRow| {
            let lanes =
                (0..self.actors.len()).map(|at| if at == step.actor { step.text.clone() } else { String::new() });
            lanes.chain([step.location.clone()]).collect()
        };
        Table::new(self.actors.iter().map(String::as_str).chain(["line"]), self.rows.iter().map(row)).tidy()
    }

    pub fn has_locations(&self) -> bool {
        self.rows.iter().any(|row| !row.location.is_empty())
    }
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

    /// As the HTML page has it.
    pub fn on_a_page(self) -> Vec<Self> {
        if let Self::PageOnly(blocks) = self { blocks } else { vec![self] }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(lines) | Self::Remarks(None, lines) | Self::PageCommands(lines) => lines.is_empty(),
            Self::Marks(marks) => marks.is_empty(),
            Self::Table(table) | Self::PageTable(table) | Self::Timeline(table) | Self::List(table) => {
                table.rows.is_empty()
            }
            Self::Steps(steps) | Self::PageSteps(_, steps) => steps.rows.is_empty(),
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
