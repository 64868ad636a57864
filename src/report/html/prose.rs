//! Sentences and tables as markup.

use askama::Template;

use crate::report::document::{Column, Table, Text, Tone};
use crate::report::text::printable;

/// On a phone, a table with more columns than this shows each row as a card.
const MOST_COLUMNS_ON_A_PHONE: usize = 3;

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
pub struct Grid<'a> {
    table: &'a Table,
    as_cards: bool,
}

impl askama::filters::HtmlSafe for Grid<'_> {}

pub fn table(table: &Table) -> Grid<'_> {
    Grid { table, as_cards: table.columns.len() > MOST_COLUMNS_ON_A_PHONE }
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

fn cell_class(column: &Column, cell: &Text) -> String {
    // A word this long may break anywhere, or it would push the table off the page.
    const LONG_WORD: usize = 24;
    let is_long = cell.text.split(' ').any(|word| word.chars().count() > LONG_WORD);
    let kind = match (column.numeric, is_long) {
        (_, true) => "long",
        (true, _) => "n",
        _ => "",
    };
    format!("{kind} {}", tone_class(cell)).trim().to_owned()
}
