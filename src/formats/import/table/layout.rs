//! Decides what each column is for.
//!
//! Long and wide tables are one thing here: columns of labels say what a row's values are, and the
//! titles of the columns of values say the rest.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::column::Column;
use super::grid::Origin;
use super::header::{Header, is_long_header, is_value_title};
use super::words::{self, Role, Title};
use crate::formats::import::collector::Collector;
use crate::formats::import::{Rows, quote};

/// What the titles of the columns of values name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Across {
    Conditions,
    Benchmarks,
    Metrics,
    Runs,
}

pub struct Layout<'a> {
    pub across: Across,
    /// From left to right.
    pub values: Vec<Column<'a>>,
    pub labels: Vec<(Role, Column<'a>)>,
    /// Columns such as `threads`. Rows that differ in them are not repeats.
    pub settings: Vec<Column<'a>>,
    /// Whether the table has a `value` column, and so says everything in every row.
    pub is_long: bool,
}

impl<'a> Layout<'a> {
    pub fn decide(
        columns: Vec<Column<'a>>,
        header: &Header,
        origin: Origin,
        rows: Option<Rows>,
        collector: &mut Collector,
    ) -> Result<Self> {
        let is_long = header.titles.is_some_and(is_long_header);
        let (values, others) = if is_long {
            columns.into_iter().partition(|column| column.heading.is_some_and(is_value_title))
        } else {
            split_values(columns, rows)?
        };
        let values = without_derived(values, collector);
        check_titles(&values, &others, header, origin)?;
        let mut layout = Self { across: across(&values), values, labels: Vec::new(), settings: Vec::new(), is_long };
        let unknown = layout.assign_titled(others, rows)?;
        layout.assign_unknown(unknown, rows, collector)?;
        if layout.across == Across::Conditions && layout.label(Role::Condition).is_some() {
            layout.across = if layout.label(Role::Benchmark).is_some() { Across::Metrics } else { Across::Benchmarks };
        }
        Ok(layout)
    }

    pub fn label(&self, role: Role) -> Option<&Column<'a>> {
        self.labels.iter().find(|(known, _)| *known == role).map(|(_, column)| column)
    }

    pub fn names_conditions(&self) -> bool {
        self.across == Across::Conditions || self.label(Role::Condition).is_some()
    }

    /// Gives roles to the columns whose titles tell them, proper titles first. Returns the others.
    fn assign_titled(&mut self, mut columns: Vec<Column<'a>>, rows: Option<Rows>) -> Result<Vec<Column<'a>>> {
        let is_only_label = columns.len() == 1 && !self.is_long;
        columns.sort_by_key(|column| words::proper_role(column.title.name).is_none());
        let mut unknown = Vec::new();
        for column in columns {
            let is_proper = words::proper_role(column.title.name).is_some();
            match words::role(column.title.name) {
                // The corner of a wide table may describe its top row, or be a mere habit.
                Some(_) if is_only_label && (rows.is_some() || column.is_mostly_runs()) => unknown.push(column),
                Some(Role::Condition) if !is_proper && self.across == Across::Conditions => unknown.push(column),
                Some(role) if self.label(role).is_none() => self.labels.push((role, column)),
                Some(_) if is_proper => bail!("{} repeats a title: rename or remove that column", column.describe()),
                Some(Role::Replicate) => {}
                Some(_) => self.settings.push(column),
                None if words::is_remark(column.text()) && !is_only_label => {}
                None if column.is_parameter() && !(is_only_label && rows.is_some()) => self.settings.push(column),
                None => unknown.push(column),
            }
        }
        unknown.retain(|column| !column.cells.is_empty());
        unknown.sort_by_key(|column| column.index);
        Ok(unknown)
    }

    /// In a wide table, the unknown column nearest the left of the values labels the rows.
    fn assign_unknown(
        &mut self,
        columns: Vec<Column<'a>>,
        rows: Option<Rows>,
        collector: &mut Collector,
    ) -> Result<()> {
        let first_value = self.values.first().map_or(0, |column| column.index);
        let (mut left, right): (Vec<_>, Vec<_>) = columns.into_iter().partition(|column| column.index < first_value);
        left.reverse();
        let has_labels = !left.is_empty() || !self.labels.is_empty() || !self.settings.is_empty();
        for (place, column) in left.into_iter().chain(right).enumerate() {
            let is_label = !self.is_long && (column.index < first_value || (!has_labels && place == 0));
            if is_label {
                match self.role_by_content(&column, rows.filter(|_| place == 0), collector)? {
                    role if self.label(role).is_none() => self.labels.push((role, column)),
                    _ => self.settings.push(column),
                }
            } else if column.heading.is_some() || column.counts_up().is_none() {
                collector.note(
                    "columns-skipped",
                    "ignored columns, so rows that differ only there count as repeats",
                    &column.describe(),
                );
            }
        }
        Ok(())
    }

    fn role_by_content(&self, column: &Column, rows: Option<Rows>, collector: &mut Collector) -> Result<Role> {
        match rows {
            Some(Rows::Runs) => return Ok(Role::Replicate),
            Some(Rows::Benchmarks) => return Ok(Role::Benchmark),
            Some(Rows::Conditions) => return Ok(Role::Condition),
            None => {}
        }
        if column.is_mostly_runs() {
            if let Some(odd) = column.labels().find(|cell| !words::is_run(cell.text)) {
                bail!("{} stands among runs: remove its row, or pass --rows runs if it is one", odd.describe());
            }
            return Ok(Role::Replicate);
        }
        if self.across == Across::Runs && self.label(Role::Condition).is_none() {
            return Ok(Role::Condition);
        }
        if words::role(column.title.name) == Some(Role::Condition) && self.label(Role::Benchmark).is_none() {
            bail!(
                "{} could describe its row or its column: pass --rows conditions or --rows benchmarks",
                column.describe()
            );
        }
        match column.counts_up() {
            Some("") => {
                if !words::is_measure(column.title.name) {
                    collector.note(
                        "rows-assumed",
                        "took a column that counts up for the numbers of the runs",
                        &column.describe(),
                    );
                }
                return Ok(Role::Replicate);
            }
            Some(_) => {
                let lead = "took numbered rows for different benchmarks; pass --rows runs if they are repeats of one";
                collector.note("rows-assumed", lead, &column.cells[0].describe());
            }
            None => {}
        }
        Ok(Role::Benchmark)
    }
}

/// Parts the columns of values from those of labels, in a table with no `value` column.
fn split_values(columns: Vec<Column>, rows: Option<Rows>) -> Result<(Vec<Column>, Vec<Column>)> {
    let mut is_value: Vec<bool> = columns.iter().map(holds_values).collect();
    if let [first, second, ..] = &columns[..]
        && is_value[0]
        && is_value[1..].contains(&true)
    {
        is_value[0] = !is_numeric_label(first, second, is_value.contains(&false), rows)?;
    }
    let mut is_value = is_value.into_iter();
    Ok(columns.into_iter().partition(|_| is_value.next().unwrap_or_default()))
}

fn holds_values(column: &Column) -> bool {
    let name = column.title.name;
    let is_whole = column.labels().all(|cell| cell.text.parse::<u64>().is_ok());
    let is_label = match words::role(name) {
        // These are also names for what is measured or compared: `user` and `system`, `host` and `guest`.
        Some(Role::System) => column.cells.is_empty(),
        Some(Role::Replicate) => is_whole,
        _ => {
            words::proper_role(name).is_some() || (words::is_parameter(name) && is_whole && column.title.unit.is_none())
        }
    };
    column.is_numeric() && !is_label && !words::is_remark(name)
}

/// Whether a first column of numbers labels the rows.
fn is_numeric_label(first: &Column, second: &Column, has_other_labels: bool, rows: Option<Rows>) -> Result<bool> {
    let is_corner = first.title.name.is_empty() && !words::is_measure(second.title.name) && second.heading.is_some();
    let has_role = words::role(first.title.name).is_some_and(|role| role != Role::System)
        && !first.text().eq_ignore_ascii_case("test");
    if is_corner
        || has_role
        || words::is_parameter(first.title.name)
        || first.counts_up().is_some()
        || first.has_other_unit_than(second)
    {
        return Ok(true);
    }
    if rows.is_none() && !has_other_labels && first.climbs() && !second.climbs() {
        bail!(
            "{} could head values or labels: pass --rows runs for values, or --rows benchmarks for labels",
            first.describe()
        );
    }
    Ok(rows.is_some_and(|rows| rows != Rows::Runs) && !has_other_labels)
}

/// Drops columns that were worked out from the others. Where there are no others, means stand in.
fn without_derived<'a>(columns: Vec<Column<'a>>, collector: &mut Collector) -> Vec<Column<'a>> {
    let is_derived = |column: &Column| {
        words::is_derived(column.text()) || words::is_derived(column.title.name) || column.is_relative()
    };
    let is_measured = |column: &Column| !is_derived(column) && !column.cells.is_empty();
    let has_measured = columns.iter().any(is_measured);
    let centre = columns.iter().position(|column| words::is_centre(column.title.name));
    let mut kept = Vec::new();
    for (place, column) in columns.into_iter().enumerate() {
        let stands_in = centre.map_or(!words::is_derived(column.text()), |centre| centre == place);
        if if has_measured { !is_derived(&column) } else { stands_in } {
            kept.push(column);
        } else {
            collector.note("columns-skipped", "skipped columns that are worked out from others", &column.describe());
        }
    }
    kept
}

fn check_titles(values: &[Column], others: &[Column], header: &Header, origin: Origin) -> Result<()> {
    if values.is_empty() {
        bail!("found no column of measurements: give it the title `value`, or the name of its condition");
    }
    let Some(titles) = header.titles else { return Ok(()) };
    // An unquoted `1,234` pushes the rest of its row to the right.
    let last_title = titles.cells().last().map_or(0, |cell| cell.column);
    let pushed = others.iter().filter(|column| origin == Origin::Separated(b',') && column.index > last_title);
    if let Some(column) = values.iter().chain(pushed).find(|column| column.heading.is_none()) {
        bail!("{} has no title above it: add one, or put quotes around numbers that contain commas", column.describe());
    }
    let mut seen = HashMap::new();
    for column in values {
        let Title { name, unit } = column.title;
        if seen.insert((name, unit), ()).is_some() {
            bail!("{} repeats a title: give each column of {} a name of its own", column.describe(), quote(name));
        }
    }
    Ok(())
}

fn across(values: &[Column]) -> Across {
    let all = |test: fn(&str) -> bool| values.iter().all(|column| test(column.title.name));
    if all(words::is_run) {
        Across::Runs
    } else if all(|name| words::is_measure(name) || words::is_centre(name)) {
        Across::Metrics
    } else {
        Across::Conditions
    }
}
