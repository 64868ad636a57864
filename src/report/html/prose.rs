//! Sentences and tables as markup.

use askama::Template;

use crate::report::document::{Column, Table, Text, Tone};
use crate::report::text::printable;

/// How many characters fit across a phone.
const PHONE_WIDTH: usize = 44;

/// Text in which backticks mark code. Unbalanced ones are only text.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for piece in pieces %}{% if loop.index0 % 2 == 1 %}<code>{{ piece }}</code>\
              {% else %}{{ piece }}{% endif %}{% endfor %}"
)]
pub struct Sentence {
    pieces: Vec<String>,
}

impl askama::filters::HtmlSafe for Sentence {}

pub fn sentence(text: &str) -> Sentence {
    let text = printable(text);
    let is_balanced = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    Sentence { pieces: if is_balanced { text.split('`').map(str::to_owned).collect() } else { vec![text] } }
}

#[derive(Template)]
#[template(path = "table.html", whitespace = "suppress")]
pub struct HtmlTable<'a> {
    table: &'a Table,
    /// Whether a phone shows each row as a card, for want of room.
    as_cards: bool,
}

impl askama::filters::HtmlSafe for HtmlTable<'_> {}

pub fn table(table: &Table) -> HtmlTable<'_> {
    let width = |(place, column): (usize, &Column)| {
        let cells = table.rows.iter().filter_map(|row| row.get(place)).map(|cell| &cell.text);
        cells.chain([&column.title]).map(|text| text.chars().count() + 2).max().unwrap_or_default()
    };
    let is_wide = table.columns.iter().enumerate().map(width).sum::<usize>() > PHONE_WIDTH;
    HtmlTable { table, as_cards: is_wide && table.columns.len() > 2 }
}

pub fn tone_class(text: &Text) -> &'static str {
    match text.tone {
        Tone::Plain => "",
        Tone::Strong => "strong",
        Tone::Quiet => "quiet",
        Tone::Good => "good",
        Tone::Caution => "caution",
        Tone::Bad => "bad",
    }
}

/// A long word may break anywhere, or it would push the table off the page.
fn has_a_long_word(text: &str) -> bool {
    long_words(text).any(|word| !is_parameter(word))
}

fn long_words(text: &str) -> impl Iterator<Item = &str> {
    const LONG_WORD: usize = 24;
    text.split(' ').filter(|word| word.chars().count() > LONG_WORD)
}

/// People copy a kernel parameter from the page, so it stays in one piece, as long as that fits across a phone.
fn is_parameter(word: &str) -> bool {
    const LONGEST: usize = 40;
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "_=,.:-".contains(letter);
    word.len() <= LONGEST && word.contains('_') && word.chars().all(is_plain)
}

fn title_class(column: &Column) -> &'static str {
    match (column.numeric, has_a_long_word(&column.title)) {
        (true, true) => "n long",
        (true, false) => "n",
        (false, true) => "long",
        (false, false) => "",
    }
}

fn cell_class(column: &Column, cell: &Text) -> String {
    let kind = match (column.numeric, has_a_long_word(&cell.text)) {
        (_, true) => "long",
        (true, _) => "n",
        _ if long_words(&cell.text).next().is_some() => "parameter",
        _ => "",
    };
    format!("{kind} {}", tone_class(cell)).trim().to_owned()
}
