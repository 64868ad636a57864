//! Where every reader puts what it finds. Sorts values into runs and series.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};

use super::{quote, source};
use crate::model::results::{Basis, ConditionRecord, Facts, Metric, Run, Sample, Series};
use crate::model::unit;
use crate::model::warning::Warning;

/// The condition of a file that names none, until it is named after the file.
pub const UNNAMED: &str = "";
const MOST_EXAMPLES: usize = 3;

/// What a value is a measurement of.
#[derive(Clone, Copy, Debug, Default)]
pub struct SeriesKey<'a> {
    pub system: Option<&'a str>,
    /// The id of a run that spectax measured.
    pub run: Option<&'a str>,
    pub condition: &'a str,
    pub benchmark: &'a str,
    /// One `key=value` a line.
    pub settings: &'a str,
    pub basis: Option<Basis>,
}

impl<'a> SeriesKey<'a> {
    pub fn of(benchmark: &'a str) -> Self {
        Self { benchmark, ..Self::default() }
    }
}

/// A run, with the settings of each of its series.
#[derive(Debug, Default)]
pub struct ImportedRun {
    pub run: Run,
    pub settings: Vec<String>,
}

impl From<Run> for ImportedRun {
    fn from(run: Run) -> Self {
        Self { run, settings: Vec::new() }
    }
}

/// One warning, however many times its cause comes up.
struct PendingWarning {
    code: &'static str,
    lead: String,
    examples: Vec<String>,
    more: usize,
}

#[derive(Default)]
pub struct Collector {
    /// What the last digit of the values now being added is worth, where their text tells more than they do.
    pub last_digit: Option<f64>,
    /// The [`Series::leeway`] of the values now being added.
    pub leeway: f64,
    values: usize,
    parts: Vec<ImportedRun>,
    part_places: HashMap<(Option<String>, Option<String>), usize>,
    /// For each series, the index of its run and its index within that run.
    series_places: HashMap<String, (usize, usize)>,
    key: String,
    condition_ranks: HashMap<String, usize>,
    facts: HashMap<String, Facts>,
    notes: Vec<PendingWarning>,
}

impl Collector {
    /// Adds a value that is a replicate by itself.
    pub fn add(&mut self, key: SeriesKey, metric: &Metric, value: f64) {
        self.add_sample(key, metric, value, None, None);
    }

    pub fn add_sample(
        &mut self,
        key: SeriesKey,
        metric: &Metric,
        value: f64,
        replicate: Option<u32>,
        block: Option<u32>,
    ) {
        self.values += 1;
        if self.check_size().is_err() {
            return;
        }
        // Spectax's own samples have blocks, and all their digits. Counts are whole, and not rounded.
        let is_exact = block.is_some() || matches!(metric.unit.as_str(), "count" | "B");
        let last_digit = if is_exact { 0.0 } else { self.last_digit.unwrap_or_else(|| last_digit_of(value)) };
        let leeway = self.leeway;
        let (series, factor) = self.series(key, metric);
        series.leeway = series.leeway.max(leeway);
        let (scaled, rounding) = (value * factor, last_digit * factor);
        series.rounding = if series.samples.is_empty() { rounding } else { series.rounding.min(rounding) };
        if scaled.is_finite() && scaled >= 0.0 {
            let replicate = replicate.unwrap_or(series.samples.len() as u32);
            series.samples.push(Sample { value: scaled, replicate, block, ..Sample::default() });
        } else {
            let example = format!("{value:?} in {}", quote(key.benchmark));
            self.note("values-skipped", "skipped values that are negative or out of range", &example);
        }
    }

    pub fn check_size(&self) -> Result<()> {
        source::check_count(self.values, source::MOST_VALUES, "values")?;
        source::check_count(self.series_places.len(), source::MOST_SERIES, "series")
    }

    /// Gives a condition its place in the order, even if its first values are missing.
    pub fn declare(&mut self, condition: &str) {
        if !self.condition_ranks.contains_key(condition) {
            self.condition_ranks.insert(condition.to_owned(), self.condition_ranks.len());
        }
    }

    /// Records a detail that should match between the sides of a comparison.
    pub fn fact(&mut self, condition: &str, key: &str, value: &str) {
        self.facts.entry(condition.to_owned()).or_default().insert(key.to_owned(), value.trim().to_owned());
    }

    /// Warns with `lead: example`. Examples with one lead share a warning.
    pub fn note(&mut self, code: &'static str, lead: &str, example: &str) {
        match self.notes.iter_mut().find(|note| note.lead == lead) {
            Some(note) if note.examples.iter().any(|known| known == example) => {}
            Some(note) if note.examples.len() < MOST_EXAMPLES => note.examples.push(example.to_owned()),
            Some(note) => note.more += 1,
            None => self.notes.push(PendingWarning {
                code,
                lead: lead.to_owned(),
                examples: vec![example.to_owned()],
                more: 0,
            }),
        }
    }

    /// Warns of a line inside a report that its reader does not know.
    pub fn skip_line(&mut self, line: &str) {
        if !line.is_empty() {
            self.note("rows-skipped", "skipped lines that are not understood", &quote(line));
        }
    }

    /// Warnings start with `origin`.
    pub fn finish(mut self, origin: &str) -> Result<Vec<ImportedRun>> {
        self.check_size()?;
        let mut parts = std::mem::take(&mut self.parts);
        parts.iter_mut().for_each(|part| self.complete(part));
        parts.retain(|part| !part.run.series.is_empty());
        self.note_empty_conditions(&mut parts);
        let Some(first) = parts.first_mut() else {
            let reasons: String = self.notes.iter().map(|note| format!("; {}", note.message())).collect();
            bail!("the file holds no measurements{reasons}");
        };
        first.run.warnings =
            self.notes.iter().map(|note| Warning::new(note.code, format!("{origin}: {}", note.message()))).collect();
        Ok(parts)
    }

    /// Warns of conditions that have no values. If one was the first, the table would silently get another baseline.
    fn note_empty_conditions(&mut self, parts: &mut [ImportedRun]) {
        let filled: HashSet<&String> =
            parts.iter().flat_map(|part| &part.run.conditions).map(|one| &one.name).collect();
        let empty = self.condition_ranks.iter().filter(|(name, _)| *name != UNNAMED && !filled.contains(name));
        let empty: BTreeMap<usize, String> = empty.map(|(name, rank)| (*rank, quote(name))).collect();
        empty.values().for_each(|name| self.note("condition-empty", "left out conditions that have no values", name));
        let is_last_empty = empty.keys().any(|rank| rank + 1 == self.condition_ranks.len());
        parts.iter_mut().for_each(|part| part.run.ends_with_empty_condition = is_last_empty);
    }

    fn complete(&self, part: &mut ImportedRun) {
        let filled =
            part.run.series.drain(..).zip(part.settings.drain(..)).filter(|(series, _)| !series.samples.is_empty());
        (part.run.series, part.settings) = filled.unzip();
        let names: HashSet<&String> = part.run.series.iter().map(|series| &series.condition).collect();
        let mut names: Vec<&String> = names.into_iter().collect();
        names.sort_by_key(|name| self.condition_ranks.get(*name));
        let record = |name: &String| ConditionRecord {
            name: name.clone(),
            facts: self.facts.get(name).cloned().unwrap_or_default(),
            ..ConditionRecord::default()
        };
        part.run.conditions = names.into_iter().map(record).collect();
    }

    /// The series for a value, and the factor that brings the value to that series' unit.
    fn series(&mut self, key: SeriesKey, metric: &Metric) -> (&mut Series, f64) {
        let (part, place) = self.place(key, metric);
        let known = &self.parts[part].run.series[place].metric;
        match unit::factor(&metric.unit, &known.unit) {
            Some(factor) if known.better == metric.better => (&mut self.parts[part].run.series[place], factor),
            _ => {
                let example =
                    format!("{} beside {} in {}", quote(&metric.unit), quote(&known.unit), quote(key.benchmark));
                let lead = "values whose unit or direction does not fit the others are kept apart, as another metric";
                self.note("unlike-units", lead, &example);
                let name = format!("{} ({})", metric.name, metric.unit);
                self.series(key, &Metric { name, ..metric.clone() })
            }
        }
    }

    fn place(&mut self, key: SeriesKey, metric: &Metric) -> (usize, usize) {
        let SeriesKey { system, run, condition, benchmark, settings, basis } = key;
        let basis = basis.unwrap_or(Basis::Measured);
        self.key.clear();
        for name in [system.unwrap_or_default(), run.unwrap_or_default(), condition, benchmark, settings, &metric.name]
        {
            self.key.push_str(name);
            self.key.push('\0');
        }
        if let Some(&(part, place)) = self.series_places.get(&self.key) {
            let series = &mut self.parts[part].run.series[place];
            series.basis = series.basis.max(basis);
            return (part, place);
        }
        self.declare(condition);
        let (system, id) = (system.map(str::to_owned), run.map(str::to_owned));
        let part = *self.part_places.entry((system.clone(), id.clone())).or_insert(self.parts.len());
        if part == self.parts.len() {
            self.parts.push(Run { id, system, ..Run::default() }.into());
        }
        let (condition, benchmark) = (condition.to_owned(), benchmark.to_owned());
        let ImportedRun { run, settings: all_settings } = &mut self.parts[part];
        run.series.push(Series {
            condition,
            benchmark,
            metric: metric.clone(),
            basis,
            samples: Vec::new(),
            rounding: 0.0,
            leeway: 0.0,
        });
        all_settings.push(settings.to_owned());
        let found = (part, run.series.len() - 1);
        self.series_places.insert(self.key.clone(), found);
        found
    }
}

fn last_digit_of(value: f64) -> f64 {
    0.1_f64.powi(value.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32))
}

impl PendingWarning {
    fn message(&self) -> String {
        let more = if self.more > 0 { format!(" and {} more", self.more) } else { String::new() };
        format!("{}: {}{more}", self.lead, self.examples.join(", "))
    }
}
