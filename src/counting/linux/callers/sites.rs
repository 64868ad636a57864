//! Adds samples up by stack, call and file, and works out what comes between one read or write and the next.
//!
//! Samples are far apart, so they show no sequence of calls. But they show proportions: a file that is synced as often as
//! it is written is synced after each write.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use indexmap::IndexMap;

use super::files::Files;
use crate::model::callers::{Breaks, Callers, Entry, Site, Stack, TimedPath, Times};
use crate::model::counts::{COPIES, READS, RECEIVES, SENDS, SYNCS, WRITES};

/// One sample of a way into the kernel.
pub struct Observation {
    pub stack: usize,
    pub entry: Entry,
    pub file: Option<usize>,
    /// The number through which the call used that file.
    pub descriptor: Option<u32>,
    /// What the call asked to move. It is zero if that was not seen.
    pub bytes: f64,
    /// Where in the file, for a call that says so.
    pub offset: Option<u64>,
    pub thread: u32,
    /// How many runs of the work came before this one.
    pub run: usize,
    pub weight: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Read,
    Write,
    Sync,
    Seek,
    Close,
}

/// A group of calls whose numbers are compared with each other, which is usually those on one file. A pipe goes only one
/// way, so a reply comes through another, and all the pipes of a thread count as one channel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Channel {
    File(usize),
    PipesOf(u32),
}

fn use_of(call: &str) -> Option<Use> {
    match call {
        _ if READS.contains(&call) || RECEIVES.contains(&call) => Some(Use::Read),
        _ if WRITES.contains(&call) || SENDS.contains(&call) || COPIES.contains(&call) => Some(Use::Write),
        _ if SYNCS.contains(&call) => Some(Use::Sync),
        // A file that is cut back between writes is being overwritten, which a buffer cannot help either.
        "lseek" | "_llseek" | "ftruncate" => Some(Use::Seek),
        "close" => Some(Use::Close),
        _ => None,
    }
}

/// Whether the call's first argument is a descriptor that is worth looking up.
pub fn takes_a_file(call: &str) -> bool {
    use_of(call).is_some()
}

pub fn is_transfer(call: &str) -> bool {
    matches!(use_of(call), Some(Use::Read | Use::Write))
}

/// A transfer whose descriptor was gone is taken to be on the kind of file that its stack last used, but gets no name.
/// Otherwise it would be priced as a write to a disk, which may cost ten times too much. In short-lived processes a stack
/// may never be caught in time, and then it gets the kind that its program last had under the same descriptor.
pub fn fill_in_files(observations: &mut [Observation], stacks: &[Stack], files: &mut Files) {
    let doubted = files.doubted();
    for file in observations.iter_mut().filter_map(|seen| seen.file.as_mut()) {
        if doubted.contains(file) {
            *file = files.unnamed(*file);
        }
    }
    fill_in_from_like_calls(observations, files, |seen| &stacks[seen.stack]);
    fill_in_from_like_calls(observations, files, |seen| (&stacks[seen.stack].program, seen.descriptor));
}

/// Calls are alike if they have the same name and the same `likeness`.
fn fill_in_from_like_calls<Key: Eq + Hash>(
    observations: &mut [Observation],
    files: &mut Files,
    likeness: impl Fn(&Observation) -> Key,
) {
    let mut latest = HashMap::new();
    // The second round fills in the samples that came before the first one whose file is known.
    for _ in 0..2 {
        for seen in observations.iter_mut() {
            let likeness = likeness(seen);
            let (Entry::Call { name, variant }, Some(file)) = (&mut seen.entry, &mut seen.file) else { continue };
            let key = (likeness, name.clone());
            if !files.get(*file).kind.is_empty() {
                latest.insert(key, *file);
            } else if let Some(known) = latest.get(&key) {
                *file = files.unnamed(*known);
                if is_transfer(name) {
                    variant.clone_from(&files.get(*file).kind);
                }
            }
        }
    }
}

/// A server that gets a new port in each run is still one server. So ports that came up in only one run get one name.
pub fn join_passing_ports(observations: &mut [Observation], files: &mut Files) {
    let mut runs_of: HashMap<usize, HashSet<usize>> = HashMap::new();
    for seen in observations.iter() {
        if let Some(file) = seen.file {
            runs_of.entry(file).or_default().insert(seen.run);
        }
    }
    if observations.iter().all(|seen| seen.run == observations[0].run) {
        return;
    }
    for file in observations.iter_mut().filter_map(|seen| seen.file.as_mut()) {
        if runs_of[file].len() == 1 {
            *file = files.on_any_port(*file).unwrap_or(*file);
        }
    }
}

/// `observations` come in the order in which they happened.
pub fn of(observations: &[Observation], weights: &[f64], stacks: &[Stack], files: &Files) -> Vec<Site> {
    let channel_and_use = |seen: &Observation| {
        let (Entry::Call { name, .. }, Some(file)) = (&seen.entry, seen.file) else { return None };
        let channel = if files.get(file).kind == "pipe" { Channel::PipesOf(seen.thread) } else { Channel::File(file) };
        Some((channel, use_of(name)?))
    };
    let mut totals: HashMap<(Channel, Use), f64> = HashMap::new();
    for seen in observations {
        if let Some(key) = channel_and_use(seen) {
            *totals.entry(key).or_default() += weights[seen.weight];
        }
    }
    let mut groups: IndexMap<(&Stack, &Entry, Option<usize>), Vec<&Observation>> = IndexMap::new();
    for seen in observations {
        groups.entry((&stacks[seen.stack], &seen.entry, seen.file)).or_default().push(seen);
    }
    let mut sites = Vec::new();
    for ((stack, entry, file), group) in groups {
        let file = file.map(|file| files.get(file).clone());
        let is_stream = file.as_ref().is_some_and(|file| !["file", "device"].contains(&file.kind.as_str()));
        let (mut count, mut bytes, mut breaks) = (0.0, 0.0, Breaks::default());
        let mut count_with_size = 0.0;
        for seen in &group {
            let weight = weights[seen.weight];
            count += weight;
            bytes += weight * seen.bytes;
            if seen.bytes > 0.0 {
                count_with_size += weight;
            }
            let Some((channel, direction @ (Use::Read | Use::Write))) = channel_and_use(seen) else { continue };
            let part_of =
                |other| weight * totals.get(&(channel, other)).unwrap_or(&0.0) / totals[&(channel, direction)];
            breaks.jumps += part_of(Use::Seek);
            breaks.closes += part_of(Use::Close);
            if direction == Use::Write {
                breaks.syncs += part_of(Use::Sync);
            }
            if is_stream {
                breaks.replies += part_of(if direction == Use::Read { Use::Write } else { Use::Read });
            }
        }
        // Some samples may lack a size. If most have one, the others are taken to be like them.
        bytes = if count_with_size >= count / 2.0 { bytes * count / count_with_size } else { 0.0 };
        if group[0].offset.is_some() && !is_sequential(&group, weights) {
            breaks.jumps = count;
        }
        sites.push(Site {
            stack: stack.clone(),
            entry: entry.clone(),
            file,
            samples: group.len() as u32,
            count,
            bytes,
            breaks,
        });
    }
    sites
}

/// Whether the offsets advance about as far as the calls between two samples would move them.
fn is_sequential(group: &[&Observation], weights: &[f64]) -> bool {
    const LEAST_STEPS: usize = 8;
    // Other calls count towards the period too, so the number of this site's calls between two samples varies.
    const SLACK: f64 = 4.0;
    let is_in_step = |pair: &&[&Observation]| {
        let advance = pair[1].offset.zip(pair[0].offset).and_then(|(later, earlier)| later.checked_sub(earlier));
        advance.is_some_and(|advance| advance > 0 && advance as f64 <= SLACK * weights[pair[1].weight] * pair[1].bytes)
    };
    let steps = group.len() - 1;
    steps >= LEAST_STEPS && 4 * group.windows(2).filter(is_in_step).count() >= 3 * steps
}

/// Turns `ticks`, the samples of the clock, into shares of the CPU time. Paths are kept only for the functions that were
/// seen to enter the kernel.
pub fn times(callers: &Callers, ticks: &[(usize, bool)], stacks: &[Stack], slowdown: f64) -> Option<Times> {
    /// Fewer would leave a share of the time uncertain by more than a tenth of the whole.
    const LEAST_TICKS: usize = 100;
    if ticks.len() < LEAST_TICKS {
        return None;
    }
    let share = slowdown / ticks.len() as f64;
    let payers: HashSet<usize> =
        callers.sites.iter().filter_map(|site| callers.path(&site.stack).first().copied()).collect();
    let mut by_stack: IndexMap<usize, [f64; 2]> = IndexMap::new();
    for (stack, in_kernel) in ticks {
        by_stack.entry(*stack).or_default()[usize::from(*in_kernel)] += share;
    }
    let mut by_path: IndexMap<&[usize], [f64; 2]> = IndexMap::new();
    for (stack, [user, kernel]) in &by_stack {
        let path = callers.path(&stacks[*stack]);
        if path.first().is_some_and(|function| payers.contains(function)) {
            let sums = by_path.entry(path).or_default();
            *sums = [sums[0] + user, sums[1] + kernel];
        }
    }
    let paths = by_path.into_iter().map(|(path, [user, kernel])| TimedPath { functions: path.to_vec(), kernel, user });
    Some(Times { kernel: by_stack.values().map(|[_, kernel]| kernel).sum(), paths: paths.collect() })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_stack_that_was_never_caught_in_time_gets_the_kind_of_its_descriptor() {
        const NO_PROCESS: u32 = u32::MAX;
        let (device, mut files) = (std::fs::File::open("/dev/null").unwrap(), Files::default());
        let seen_in_time = files.of(std::process::id(), device.as_raw_fd() as u32, "test");
        let gone = files.of(NO_PROCESS, 3, "test");
        let stacks =
            [0, 1, 2].map(|function| Stack { program: "test".into(), functions: vec![function], is_whole: true });
        let calls = [(0, 3, gone), (1, 3, seen_in_time), (2, 4, gone)];
        let mut observations = calls.map(|(stack, descriptor, file)| Observation {
            stack,
            entry: Entry::Call { name: "write".into(), variant: String::new() },
            file: Some(file),
            descriptor: Some(descriptor),
            bytes: 0.0,
            offset: None,
            thread: 0,
            run: 0,
            weight: 0,
        });
        fill_in_files(&mut observations, &stacks, &mut files);
        assert_eq!(observations.map(|seen| files.get(seen.file.unwrap()).kind.as_str()), ["device", "device", ""]);
    }

    #[test]
    fn a_server_with_a_new_port_in_each_run_is_one_server() {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut files = Files::default();
        let [first, second, lasting] =
            listeners.each_ref().map(|listener| files.of(std::process::id(), listener.as_raw_fd() as u32, "test"));
        let mut observations = [(0, first), (0, lasting), (1, second), (1, lasting)].map(|(run, file)| Observation {
            stack: 0,
            entry: Entry::Wait,
            file: Some(file),
            descriptor: None,
            bytes: 0.0,
            offset: None,
            thread: 0,
            run,
            weight: 0,
        });
        join_passing_ports(&mut observations, &mut files);
        let names = observations.map(|seen| files.get(seen.file.unwrap()).name.clone().unwrap());
        let own = format!("TCP clients of {}", listeners[2].local_addr().unwrap());
        assert_eq!(names, ["TCP clients of 127.0.0.1:*", &own, "TCP clients of 127.0.0.1:*", &own]);
    }
}
