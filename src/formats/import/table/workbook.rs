//! Excel workbooks (xlsx).

use std::io::{BufReader, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use quick_xml::events::Event;

use super::grid::{Grid, Origin};
use crate::formats::import::{quote, source};

const SECONDS_IN_A_DAY: f64 = 86_400.0;
const MOST_COLUMNS: u32 = 16_384;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The sheet that was asked for, or the only one with numbers.
pub fn parse(bytes: &[u8], wanted: Option<&str>) -> Result<Grid> {
    check_limits(bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets = sheets.filter(|sheet| wanted.is_some() || sheet.visible == SheetVisible::Visible);
    let names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let listed = || names.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        let name = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
        let name = name.with_context(|| format!("there is no sheet {}: choose from {}", quote(wanted), listed()))?;
        return read_sheet(&mut workbook, name);
    }
    let mut found = None;
    for name in &names {
        let grid = read_sheet(&mut workbook, name)?;
        let has_figures = grid.rows_from(0).any(|row| row.cells().any(|cell| cell.is_figure()));
        if has_figures && found.replace(grid).is_some() {
            bail!("several sheets hold numbers: pass --sheet with one of {}", listed());
        }
    }
    found.context("no sheet holds any numbers: check that it is the right file")
}

fn read_sheet(workbook: &mut Xlsx<Cursor<&[u8]>>, name: &str) -> Result<Grid> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let mut grid = Grid::new(Origin::Workbook);
    let mut previous = None;
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (row, column) = cell.get_position();
        if previous.replace((row, column)) >= Some((row, column)) || column >= MOST_COLUMNS {
            return Err(damaged("its cells are out of place"));
        }
        let is_number = matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_));
        grid.push(row.saturating_add(1), column as usize, &text(cell.get_value()), is_number);
        // Any number of cells may share one long string.
        source::check_size(grid.bytes() as u64)?;
    }
    Ok(grid)
}

fn text(value: &DataRef) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let milliseconds = (time.as_f64() * SECONDS_IN_A_DAY * 1e3).round();
            format!("{}:{:06.3}", (milliseconds / 6e4).floor(), milliseconds % 6e4 / 1e3)
        }
        DataRef::DateTime(date) if date.as_f64() < 3e6 => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
        DataRef::DateTime(_) => "#NUM!".to_owned(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// Unpacks every part and keeps none, because the sizes that an archive declares may be false.
fn check_limits(bytes: &[u8]) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let declared = archive.decompressed_size().unwrap_or_default();
    source::check_size(declared.try_into().unwrap_or(u64::MAX)).context("once unpacked")?;
    let mut room = source::LARGEST + 1;
    for place in 0..archive.len() {
        let mut part = BufReader::new(archive.by_index(place).map_err(damaged)?.take(room));
        check_depth(&mut part)?;
        std::io::copy(&mut part, &mut std::io::sink()).map_err(damaged)?;
        room = part.get_ref().limit();
        source::check_size(source::LARGEST + 1 - room).context("once unpacked")?;
    }
    Ok(())
}

/// Parts that are not XML, such as pictures, end the check at once.
fn check_depth(part: &mut impl std::io::BufRead) -> Result<()> {
    let mut reader = quick_xml::Reader::from_reader(part);
    let (mut depth, mut buffer) = (0_usize, Vec::new());
    loop {
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(_)) => depth += 1,
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(_) => {}
        }
        source::check_depth(depth)?;
        buffer.clear();
    }
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("this is not a readable xlsx workbook ({cause}): save it again as xlsx or CSV")
}
