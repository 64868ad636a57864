//! Tables as people save them. Each spelling becomes a grid, and one reader takes it from there:
//! `header` finds the titles, `layout` what each column is for, `rows` which rows count, and `body` the samples.

mod body;
mod column;
mod decimal;
mod figure;
mod grid;
mod header;
mod label;
mod layout;
mod markdown;
mod metrics;
mod numbering;
mod rows;
mod sections;
mod separated;
mod summaries;
mod values;
mod words;
mod workbook;

use anyhow::Result;

use self::body::Body;
use self::grid::Grid;
use self::header::Header;
use self::layout::Layout;
pub use self::markdown::first_rule as markdown_rule;
pub use self::workbook::recognises as is_workbook;
use super::Request;
use super::collector::Collector;

pub fn read_text(text: &str, request: Request, collector: &mut Collector) -> Result<()> {
    let grid = if markdown_rule(text).is_some() { markdown::parse(text) } else { separated::parse(text)? };
    read(&grid, request, collector)
}

pub fn read_workbook(bytes: &[u8], request: Request, collector: &mut Collector) -> Result<()> {
    read(&workbook::parse(bytes, request.hints.sheet.as_deref())?, request, collector)
}

fn read(grid: &Grid, request: Request, collector: &mut Collector) -> Result<()> {
    let header = Header::find(grid)?;
    header.note_numbers_above(collector);
    let layout = Layout::decide(column::survey(grid, &header), &header, grid.origin, request.hints.rows, collector)?;
    Body::new(grid, &header, &layout, request).read(collector)
}
