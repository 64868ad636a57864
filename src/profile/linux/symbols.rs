//! Turns counted addresses into the names of functions.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};

use super::jit::{PerfMap, Runtimes};
use super::kallsyms::Kallsyms;
use super::permission;
use super::processes::Frame;
use super::stacks::StackCounts;
use crate::bench::BenchContext;
use crate::model::attachment::{JIT_MARK, KERNEL_MARK, UNNAMED};
use crate::model::warning::Warning;

const NO_JVM_NAMES: &str = "a JVM gave no perf map, so its Java methods have no names: it needs Java 17 or later, \
    with jcmd on PATH for a server, or -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit for a command";

pub struct SymbolResolver {
    /// Read after the first samples, so that it lists the BPF programs that the benchmark loaded.
    kernel: LazyCell<Kallsyms>,
    files: Symbolizer,
    runtimes: Runtimes,
}

impl SymbolResolver {
    pub fn new(context: &BenchContext) -> Self {
        let files = Symbolizer::builder().enable_code_info(false).enable_inlined_fns(false).build();
        Self { kernel: LazyCell::new(Kallsyms::read), files, runtimes: Runtimes::new(context.outside.clone()) }
    }

    /// Each stack in folded form, with its ticks.
    pub fn folded(&mut self, counts: &StackCounts, warnings: &mut Vec<Warning>) -> Vec<(String, u64)> {
        let maps = self.perf_maps(counts, warnings);
        let mut names: HashMap<Frame, String> = HashMap::new();
        for frame in counts.stacks.keys().flatten() {
            // The folded form reserves these two characters.
            names.entry(*frame).or_insert_with(|| self.name(*frame, counts, &maps).replace([';', '\n'], ":"));
        }
        if names.keys().any(|frame| matches!(frame, Frame::Kernel(_))) && self.kernel.is_hidden() {
            warnings.push(permission::kernel_names_hidden());
        }
        counts.stacks.iter().map(|(stack, ticks)| (fold(stack.iter().map(|frame| &*names[frame])), *ticks)).collect()
    }

    pub fn clean_up(&mut self) {
        self.runtimes.clean_up();
    }

    fn perf_maps(&mut self, counts: &StackCounts, warnings: &mut Vec<Warning>) -> HashMap<u32, PerfMap> {
        let compiler = |frame: &Frame| if let Frame::Compiled { process, .. } = frame { Some(*process) } else { None };
        let mut maps = HashMap::new();
        for process in counts.stacks.keys().flatten().filter_map(compiler).collect::<BTreeSet<_>>() {
            let libjvm = counts.processes.libjvm(process);
            match self.runtimes.map_of(process, libjvm) {
                Some(map) => drop(maps.insert(process, map)),
                None if libjvm.is_some() => warnings.push(Warning::new("no-perf-map", NO_JVM_NAMES)),
                None => {}
            }
        }
        maps
    }

    fn name(&self, frame: Frame, counts: &StackCounts, maps: &HashMap<u32, PerfMap>) -> String {
        match frame {
            Frame::Program(name) => counts.processes.texts[name].clone(),
            Frame::Kernel(_) if self.kernel.is_hidden() => format!("[kernel]{KERNEL_MARK}"),
            Frame::Kernel(address) => format!("{}{KERNEL_MARK}", self.kernel.name(address).unwrap_or(UNNAMED)),
            Frame::File { path, offset } => self.in_file(&counts.processes.texts[path], offset),
            Frame::Compiled { process, address } => {
                format!("{}{JIT_MARK}", maps.get(&process).and_then(|map| map.name(address)).unwrap_or(UNNAMED))
            }
            Frame::Unmapped => UNNAMED.to_owned(),
        }
    }

    /// The function, or else the file in brackets.
    fn in_file(&self, path: &str, offset: u64) -> String {
        if !path.starts_with('/') {
            return path.to_owned();
        }
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(path) });
        match self.files.symbolize_single(&source, Input::FileOffset(offset)).ok().and_then(|found| found.into_sym()) {
            Some(symbol) if !symbol.name.is_empty() => symbol.name.into_owned(),
            _ => format!("[{}]", path.trim_end_matches(" (deleted)").rsplit('/').next().unwrap_or(path)),
        }
    }
}

/// Joins frames, starting from the root. Neighbouring frames that have no name and lie in the same file become one.
fn fold<'a>(frames: impl Iterator<Item = &'a str>) -> String {
    const UNLISTED: &str = "[unknown]_[k]";
    let mut kept: Vec<&str> = Vec::new();
    for frame in frames {
        let caller = kept.last().copied().unwrap_or_default();
        // The kernel does not list seccomp filters, and stores them among the BPF programs that it does list. So a filter
        // would be named after whichever program lies before it.
        let frame = if frame.starts_with("bpf_prog_") && caller.contains("seccomp") { UNLISTED } else { frame };
        if frame != caller || !frame.starts_with('[') {
            kept.push(frame);
        }
    }
    kept.join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nameless_runs_shrink_and_recursion_stays() {
        let folded = |stack: &str| fold(stack.split(';'));
        assert_eq!(folded("sh;[dash];[dash];walk;walk"), "sh;[dash];walk;walk");
        assert_eq!(
            folded("dd;__seccomp_filter_[k];bpf_prog_ab_sd_devices_[k]"),
            "dd;__seccomp_filter_[k];[unknown]_[k]"
        );
        assert_eq!(folded("dd;tc_run_[k];bpf_prog_ab_egress_[k]"), "dd;tc_run_[k];bpf_prog_ab_egress_[k]");
    }
}
