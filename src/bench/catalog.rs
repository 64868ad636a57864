//! The built-in benchmarks, and how `-b` picks among them.

use anyhow::{Result, bail};
use serde::Serialize;
use wildmatch::WildMatch;

use super::{probe, workload};
use crate::model::benchmark::Benchmark;
use crate::model::suggest::did_you_mean;
use crate::model::warning::Warning;

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// `family/variant`, or a single word.
    pub name: String,
    pub group: &'static str,
    pub description: String,
    /// What this machine lacks to run it, and how to get that.
    pub lacks: Option<String>,
}

#[derive(Debug, Default)]
pub struct Selection {
    pub benchmarks: Vec<Benchmark>,
    /// What was skipped, and why.
    pub notes: Vec<Warning>,
}

pub fn entries() -> Vec<Entry> {
    [probe::entries(), workload::entries()].concat()
}

/// Resolves names, families, globs, groups and workload files. A benchmark that cannot run here
/// is an error if it was named, and is skipped with a note if it only came with others.
pub fn select(patterns: &[String], options: &workload::Options) -> Result<Selection> {
    let mut selection = Selection::default();
    let mut workloads = Vec::new();
    let probes = probe::entries();
    for pattern in patterns {
        if pattern.ends_with(".toml") {
            workloads.push(workload::Source::File(pattern.into()));
            continue;
        }
        // Looking for the workloads' programs takes time that a probe need not wait for.
        let only_probes =
            probes.iter().any(|entry| [&entry.name, entry.group, family(entry)].contains(&pattern.as_str()));
        for entry in runnable(
            pattern,
            &if only_probes { probes.clone() } else { [probes.clone(), options.entries()].concat() },
            &mut selection.notes,
        )? {
            if entry.group == workload::GROUP {
                workloads.push(workload::Source::BuiltIn(entry.name));
            } else {
                selection.add(Benchmark::Probe(entry.name))?;
            }
        }
    }
    for case in workload::load(&workloads, options)? {
        selection.add(Benchmark::Workload(Box::new(case)))?;
    }
    Ok(selection)
}

impl Selection {
    pub fn add(&mut self, benchmark: Benchmark) -> Result<()> {
        match self.benchmarks.iter().find(|chosen| chosen.name() == benchmark.name()) {
            None => self.benchmarks.push(benchmark),
            Some(chosen) if *chosen == benchmark => {}
            Some(_) => bail!("two different benchmarks are named `{}`: rename one", benchmark.name()),
        }
        Ok(())
    }
}

fn family(entry: &Entry) -> &str {
    entry.name.split('/').next().unwrap_or_default()
}

/// The entries that `pattern` picks, whether or not they can run here.
pub fn matching(pattern: &str, entries: &[Entry]) -> Result<Vec<Entry>> {
    let glob = WildMatch::new(pattern);
    let picked = |entry: &&Entry| entry.group == pattern || glob.matches(&entry.name) || glob.matches(family(entry));
    let matched: Vec<Entry> = entries.iter().filter(picked).cloned().collect();
    if matched.is_empty() {
        let names = entries.iter().flat_map(|entry| [&entry.name, family(entry), entry.group]);
        bail!("there is no benchmark `{pattern}`{}; `spectax list` shows them all", did_you_mean(pattern, names));
    }
    Ok(matched)
}

fn runnable(pattern: &str, entries: &[Entry], notes: &mut Vec<Warning>) -> Result<Vec<Entry>> {
    let (ready, lacking): (Vec<_>, Vec<_>) =
        matching(pattern, entries)?.into_iter().partition(|entry| entry.lacks.is_none());
    for same_lack in lacking.chunk_by(|a, b| a.lacks == b.lacks) {
        let lack = same_lack[0].lacks.as_deref().unwrap_or_default();
        if ready.is_empty() {
            bail!("`{pattern}` cannot run here: it lacks {lack}");
        }
        let names: Vec<&str> = same_lack.iter().map(|entry| entry.name.as_str()).collect();
        notes.push(Warning::new("skipped", format!("skipped {} for lack of {lack}", names.join(", "))));
    }
    Ok(ready)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(pattern: &str) -> Result<(Vec<String>, usize)> {
        let entry = |name: &str, group, lacks: Option<&str>| Entry {
            name: name.into(),
            group,
            description: String::new(),
            lacks: lacks.map(Into::into),
        };
        let entries = [
            entry("read/raw", "syscalls", None),
            entry("read/libc32", "syscalls", Some("a toolchain")),
            entry("fork", "os", None),
        ];
        let mut notes = Vec::new();
        let picked = runnable(pattern, &entries, &mut notes)?;
        Ok((picked.into_iter().map(|entry| entry.name).collect(), notes.len()))
    }

    #[test]
    fn groups_families_and_globs_skip_what_cannot_run() {
        for pattern in ["syscalls", "read", "re*"] {
            assert_eq!(pick(pattern).unwrap(), (vec!["read/raw".to_owned()], 1), "{pattern}");
        }
    }

    #[test]
    fn naming_what_cannot_run_or_does_not_exist_is_an_error() {
        assert!(pick("read/libc32").unwrap_err().to_string().contains("a toolchain"));
        assert!(pick("frok").unwrap_err().to_string().contains("did you mean `fork`"));
    }
}
