//! Counts the stacks of the measured processes. All other samples are dropped.

use std::collections::HashMap;

use super::processes::{Frame, Processes};
use super::records::Record;
use crate::sys::tree;

/// Values in a call chain from here up are markers, which say whose addresses follow.
const MARKERS: u64 = -4095_i64 as u64;
const KERNEL_FOLLOWS: u64 = -128_i64 as u64;
const USER_FOLLOWS: u64 = -512_i64 as u64;

#[derive(Default)]
pub struct StackCounts {
    /// The ticks spent in each stack, whose frames run from the root.
    pub stacks: HashMap<Vec<Frame>, u64>,
    pub processes: Processes,
    pub samples: u64,
    /// The sum of the squares of the samples' ticks.
    pub squares: f64,
    pub incomplete: bool,
}

impl StackCounts {
    /// Follows `running`, whatever the thread `launcher` starts, and the descendants of both.
    pub fn new(launcher: u32, running: &[u32]) -> Self {
        let mut processes = Processes::started_by(launcher);
        for process in running.iter().flat_map(|root| tree::living(*root)) {
            processes.follow(process);
        }
        Self { processes, ..Self::default() }
    }

    pub fn take(&mut self, record: Record) {
        match record {
            Record::Sample { process, ticks, chain } => self.count(process, ticks, &chain),
            Record::Dropped => self.incomplete = true,
            change => self.processes.note(change),
        }
    }

    fn count(&mut self, id: u32, ticks: u64, chain: &[u64]) {
        let Some(program) = self.processes.program(id) else { return };
        let mut frames = Vec::with_capacity(chain.len());
        let (mut context, mut is_caller) = (0, false);
        for &value in chain {
            if value >= MARKERS {
                (context, is_caller) = (value, false);
                continue;
            }
            // A return address may lie just past the end of the function that made the call.
            let address = value.saturating_sub(is_caller.into());
            is_caller = true;
            let frame = match context {
                KERNEL_FOLLOWS => Frame::Kernel(address),
                USER_FOLLOWS => self.processes.frame_at(id, address),
                _ => Frame::Unmapped,
            };
            // Without frame pointers the kernel reports stray words of the stack as callers, so those in no mapping are dropped.
            if frame != Frame::Unmapped || frames.is_empty() {
                frames.push(frame);
            }
        }
        frames.push(Frame::Program(program));
        frames.reverse();
        *self.stacks.entry(frames).or_default() += ticks;
        self.samples += 1;
        self.squares += (ticks as f64).powi(2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAUNCHER: u32 = 11;

    fn sample(process: u32) -> Record {
        Record::Sample { process, ticks: 5, chain: vec![KERNEL_FOLLOWS, 0x900, 0x800, USER_FOLLOWS, 0x1010, 7, 0x1020] }
    }

    fn forked(process: u32, parent: u32, parent_thread: u32) -> Record {
        Record::Forked { process, parent, parent_thread }
    }

    #[test]
    fn only_the_launchers_descendants_are_counted() {
        let mut counts = StackCounts::new(LAUNCHER, &[]);
        let (child, grandchild, load) = (forked(20, 10, LAUNCHER), forked(21, 20, 20), forked(30, 10, 12));
        let stranger_with_a_reused_id = forked(21, 30, 30);
        for record in [child, grandchild, load, sample(20), sample(21), sample(30), sample(10)] {
            counts.take(record);
        }
        counts.take(stranger_with_a_reused_id);
        counts.take(sample(21));
        assert_eq!((counts.samples, counts.squares), (2, 50.0));
    }

    #[test]
    fn addresses_become_places_in_files_until_an_exec() {
        let mut counts = StackCounts::new(LAUNCHER, &[]);
        let executed = |name: &str| Record::Executed { process: 20, name: name.to_owned() };
        let file = "/opt/my app".to_owned();
        let mapped = Record::Mapped { process: 20, start: 0x1000, length: 0x1000, offset: 0x3000, file };
        for record in [forked(20, 10, LAUNCHER), executed("app"), mapped, sample(20), executed("next"), sample(20)] {
            counts.take(record);
        }
        let text = |text| counts.processes.texts.get_index_of(text).unwrap();
        let file = |offset| Frame::File { path: text("/opt/my app"), offset };
        let kernel = [Frame::Kernel(0x7ff), Frame::Kernel(0x900)];
        let before = [&[Frame::Program(text("app")), file(0x301f), file(0x3010)][..], &kernel].concat();
        let after = [&[Frame::Program(text("next"))][..], &kernel].concat();
        assert_eq!(counts.stacks, HashMap::from([(before, 5), (after, 5)]));
    }
}
