//! Works out each value's unit and direction from all the places where a table may give them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::grid::Cell;
use super::words::{self, Title};
use crate::formats::import::collector::Collector;
use crate::formats::import::{Hints, quote};
use crate::model::results::{Better, Metric};
use crate::model::unit;

/// What a table says beside one value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stated<'a> {
    pub name: Option<&'a str>,
    pub unit: Option<&'a str>,
    pub better: Option<&'a str>,
}

pub struct Metrics<'a> {
    hints: &'a Hints,
    /// What the headings say about the whole table.
    table_unit: Option<&'a str>,
    table_better: Option<Better>,
    known: HashMap<Stated<'a>, Metric>,
}

impl<'a> Metrics<'a> {
    /// `headings` go from the nearest to the farthest.
    pub fn new(hints: &'a Hints, headings: &[&'a str]) -> Self {
        let table_unit = headings.iter().find_map(|text| Title::parse(text).unit);
        let table_better = headings.iter().find_map(|text| words::direction(text).filter(|_| text.contains(' ')));
        Self { hints, table_unit, table_better, known: HashMap::new() }
    }

    pub fn get(&mut self, stated: Stated<'a>, cell: Cell, collector: &mut Collector) -> Result<&Metric> {
        if !self.known.contains_key(&stated) {
            let metric = self.work_out(stated, cell, collector)?;
            self.known.insert(stated, metric);
        }
        Ok(&self.known[&stated])
    }

    fn work_out(&self, stated: Stated, cell: Cell, collector: &mut Collector) -> Result<Metric> {
        let flag = self.hints.unit.as_deref();
        let own = stated.unit.or(self.table_unit.filter(|_| flag.is_none()));
        if let Some((own, _)) = own.zip(flag).filter(|(own, flag)| unit::factor(own, flag) != Some(1.0)) {
            collector.note("flag-unused", "--unit does not apply where the file gives another unit", &quote(own));
        }
        let unit = unit::symbol(own.or(flag).unwrap_or_default());
        let better = match stated.better {
            Some(word) => words::direction(word)
                .with_context(|| format!("{} is no direction: write `higher` or `lower`", quote(word)))?,
            None => self.direction(unit, own.is_some(), cell, collector)?,
        };
        Ok(Metric::new(stated.name.unwrap_or(unit::metric_name(unit)), unit, better))
    }

    fn direction(&self, unit: &str, is_from_file: bool, cell: Cell, collector: &mut Collector) -> Result<Better> {
        let usual = unit::direction(unit);
        // One flag for a table's unfamiliar unit must not turn its times upside down.
        if let Some(usual) = usual.filter(|_| is_from_file && unit::settles_direction(unit)) {
            if self.hints.better.is_some_and(|better| better != usual) {
                collector.note(
                    "flag-unused",
                    "--better does not apply to times and rates that the file labels",
                    &quote(unit),
                );
            }
            return Ok(usual);
        }
        match self.hints.better.or(self.table_better).or(usual) {
            Some(better) => Ok(better),
            None if unit.is_empty() => {
                bail!("{} has no unit: pass --unit, such as --unit s, --unit req/s or --unit score", cell.describe())
            }
            None => bail!(
                "{} is in {}, which could be better either way: pass --better higher or --better lower",
                cell.describe(),
                quote(unit)
            ),
        }
    }
}
