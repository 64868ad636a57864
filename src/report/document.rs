//! A report as headings, sentences and tables, laid out for a terminal or as Markdown.
//!
//! Text goes in raw and is escaped here, so no report can forget to.

use anstyle::{AnsiColor, Style};
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Color, Padding};
use unicode_width::UnicodeWidthStr;

use super::bars::Bars;
use super::text::{markdown, printable};

/// Terminal output fits this many columns.
pub const WIDTH: usize = 100;
const GAP: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub enum Block {
    Heading(String),
    Paragraph(Text),
    Bullets(Vec<String>),
    /// A line to copy and run, which is never wrapped.
    Command(String),
    Table(Table),
    /// Drawn on the web page, and left out everywhere else.
    Bars(Bars),
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub text: String,
    pub tone: Tone,
}

/// Colour repeats what the words say, and never says more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Quiet,
    Good,
    Caution,
    Bad,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Text>>,
}

#[derive(Clone, Debug)]
pub struct Column {
    /// A table whose titles are all empty has no header.
    pub title: String,
    /// Numbers align right, and are never wrapped.
    pub numeric: bool,
    /// Whether backticks in its cells mark code, as in a paragraph. In a user's name for something they do not.
    pub marks_code: bool,
}

impl Column {
    pub fn words(title: impl Into<String>) -> Self {
        Self { title: title.into(), numeric: false, marks_code: false }
    }

    pub fn numbers(title: impl Into<String>) -> Self {
        Self { title: title.into(), numeric: true, marks_code: false }
    }

    /// For spectax's own sentences.
    pub fn sentences(title: impl Into<String>) -> Self {
        Self { marks_code: true, ..Self::words(title) }
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

impl Tone {
    pub fn of(self, text: impl Into<String>) -> Text {
        Text { text: text.into(), tone: self }
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Quiet => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        }
    }

    fn paint(self, lines: &str) -> String {
        let style = self.style();
        lines.lines().map(|line| format!("{style}{line}{style:#}")).collect::<Vec<_>>().join("\n")
    }
}

impl Document {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<Text>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub fn bullets(&mut self, items: impl IntoIterator<Item = String>) {
        let items: Vec<String> = items.into_iter().collect();
        if !items.is_empty() {
            self.blocks.push(Block::Bullets(items));
        }
    }

    pub fn command(&mut self, line: impl Into<String>) {
        self.blocks.push(Block::Command(line.into()));
    }

    pub fn table(&mut self, columns: Vec<Column>, rows: Vec<Vec<Text>>) {
        if !rows.is_empty() {
            self.blocks.push(Block::Table(Table { columns, rows }));
        }
    }

    pub fn bars(&mut self, bars: Bars) {
        self.blocks.push(Block::Bars(bars));
    }

    pub fn append(&mut self, other: Self) {
        self.blocks.extend(other.blocks);
    }

    /// With colour codes, which the caller strips where they are not wanted.
    pub fn to_terminal(&self) -> String {
        let mut page = String::new();
        let mut gap = "";
        for block in &self.blocks {
            let text = match block {
                Block::Heading(text) => Tone::Strong.paint(&wrap(text, WIDTH)),
                Block::Paragraph(text) => text.tone.paint(&wrap(&text.text, WIDTH)),
                Block::Bullets(items) => {
                    lines(items, |item| format!("- {}", wrap(item, WIDTH - 2).replace('\n', "\n  ")))
                }
                Block::Command(line) => format!("    {}", printable(line)),
                Block::Table(table) => table.to_terminal(),
                Block::Bars(_) => continue,
            };
            page += &format!("{gap}{text}\n");
            gap = if matches!(block, Block::Heading(_)) { "" } else { "\n" };
        }
        page
    }

    pub fn to_markdown(&self) -> String {
        let mut pieces = Vec::new();
        for block in &self.blocks {
            pieces.push(match block {
                Block::Heading(text) => format!("### {}", markdown(text)),
                Block::Paragraph(text) => markdown(&text.text),
                Block::Bullets(items) => lines(items, |item| format!("- {}", markdown(item))),
                Block::Command(line) => {
                    let longest_run = line.split(|c| c != '`').map(str::len).max().unwrap_or_default();
                    let fence = "`".repeat(longest_run.max(2) + 1);
                    format!("{fence}sh\n{}\n{fence}", printable(line))
                }
                Block::Table(table) => table.to_markdown(),
                Block::Bars(_) => continue,
            });
        }
        pieces.join("\n\n") + "\n"
    }
}

impl Table {
    pub fn has_header(&self) -> bool {
        self.columns.iter().any(|column| !column.title.is_empty())
    }

    fn to_terminal(&self) -> String {
        let widths = self.fitted_widths();
        let titles: Vec<Text> = self.columns.iter().map(|column| Tone::Quiet.of(&column.title)).collect();
        let rows = || self.has_header().then_some(&titles).into_iter().chain(&self.rows);
        let fit = |(text, width): (&Text, &usize)| wrap_cell(&text.text, *width);
        let mut table = Builder::from_iter(rows().map(|row| row.iter().zip(&widths).map(fit))).build();
        // Colour comes last, because measuring text around its codes takes longer than all the rest.
        for (row, cells) in rows().enumerate() {
            for (column, cell) in cells.iter().enumerate().filter(|(_, cell)| !cell.text.is_empty()) {
                let style = cell.tone.style();
                table.modify((row, column), Color::new(format!("{style}"), format!("{style:#}")));
            }
        }
        table.with(tabled::settings::Style::empty()).with(Padding::new(0, GAP, 0, 0));
        for (place, _) in self.columns.iter().enumerate().filter(|(_, column)| column.numeric) {
            table.modify(Columns::one(place), Alignment::right());
        }
        table.to_string().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    /// Takes width from whichever column has most to spare, until the table fits.
    fn fitted_widths(&self) -> Vec<usize> {
        const NARROWEST: usize = 12;
        let mut widths = Vec::new();
        let mut floors = Vec::new();
        for (place, column) in self.columns.iter().enumerate() {
            let cells = self.rows.iter().filter_map(|row| row.get(place)).map(|cell| printable(&cell.text).width());
            let widest = cells.max().unwrap_or_default();
            widths.push(widest.max(printable(&column.title).width()).clamp(1, WIDTH));
            floors.push(if column.numeric { widest.max(NARROWEST / 2) } else { NARROWEST });
        }
        while widths.iter().sum::<usize>() + GAP * (widths.len() - 1) > WIDTH {
            let spare = |place: &usize| widths[*place].saturating_sub(floors[*place]);
            let Some(place) = (0..widths.len()).filter(|place| spare(place) > 0).max_by_key(spare) else { break };
            widths[place] -= 1;
        }
        widths
    }

    fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let header = line(self.columns.iter().map(|column| markdown(&column.title)).collect());
        let rule =
            line(self.columns.iter().map(|column| if column.numeric { "---:" } else { "---" }.to_owned()).collect());
        let body = lines(&self.rows, |row| line(row.iter().map(|cell| markdown(&cell.text)).collect()));
        format!("{header}\n{rule}\n{body}")
    }
}

/// Escapes and wraps. Lines break at spaces only, so that flags and paths stay whole if they can.
pub fn wrap(text: &str, width: usize) -> String {
    let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options)
}

/// A long name breaks after its slash, since `getpid/libc` above `32` would read as another benchmark.
fn wrap_cell(text: &str, width: usize) -> String {
    let is_one_long_word = text.width() > width && !text.contains(' ');
    if is_one_long_word && let Some(slash) = text.rfind('/') {
        return format!("{}\n{}", wrap(&text[..=slash], width), wrap(&text[slash + 1..], width));
    }
    wrap(text, width)
}

fn lines<T>(items: &[T], line: impl Fn(&T) -> String) -> String {
    items.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hostile() -> Document {
        let mut document = Document::default();
        let row = vec![format!("a|b\x1b[2J{}", "x".repeat(300)).into(), "1,234 ns".into()];
        document.table(vec![Column::words("name"), Column::numbers("a long title ".repeat(9))], vec![row]);
        document
    }

    #[test]
    fn a_table_fits_and_loses_no_text() {
        let page = anstream::adapter::strip_str(&hostile().to_terminal()).to_string();
        assert!(page.lines().all(|line| line.width() <= WIDTH), "{page}");
        assert_eq!(page.matches('x').count(), 300);
        assert!(page.contains("1,234 ns") && page.contains(r"\u{1b}[2J"));
    }

    #[test]
    fn a_long_name_breaks_after_its_slash() {
        assert_eq!([12, 13].map(|width| wrap_cell("getpid/libc32", width)), ["getpid/\nlibc32", "getpid/libc32"]);
    }

    #[test]
    fn a_pipe_does_not_start_a_markdown_column() {
        assert!(hostile().to_markdown().contains(r"| a\|b"));
    }
}
