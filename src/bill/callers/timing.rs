//! Says how much of the work's CPU time each site's events took, by the samples of the clock.

use std::collections::HashMap;

use crate::model::callers::{Callers, Entry};

/// Time in a library counts as part of a system call if the two stacks differ only in this many innermost functions.
/// That takes in a wrapper's locking and copying, which batching saves. It leaves out the formatting in `printf`, which
/// branches off further out, and which batching does not save.
const WRAPPER_DEPTH: usize = 2;
/// Go wraps each call in more layers than that. These are how their names begin.
const GO_WRAPPERS: [&str; 6] =
    ["os.(*File).", "net.(*conn).", "net.(*netFD).", "internal/poll.", "syscall.", "internal/runtime/syscall"];

/// Shares of the CPU time, where 1 is all of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeShare {
    pub kernel: f64,
    pub wrapper: f64,
}

/// The time of each site, in the order of the sites. Those that share a path divide its time in proportion to their
/// `expected_seconds`.
pub fn of_sites(sampled: &Callers, expected_seconds: &[f64]) -> Option<Vec<TimeShare>> {
    let times = sampled.times.as_ref()?;
    let mut by_caller = HashMap::<usize, Vec<(usize, &[usize])>>::new();
    for (place, site) in sampled.sites.iter().enumerate() {
        let path = sampled.path(&site.stack);
        if let Some(caller) = path.first() {
            by_caller.entry(*caller).or_default().push((place, path));
        }
    }
    let is_call = |place: usize| matches!(sampled.sites[place].entry, Entry::Call { .. });
    let parts = |places: Vec<usize>| {
        let all: f64 = places.iter().map(|place| expected_seconds[*place]).sum();
        places.into_iter().filter(move |_| all > 0.0).map(move |place| (place, expected_seconds[place] / all))
    };
    let mut shares = vec![TimeShare::default(); sampled.sites.len()];
    for timed in &times.paths {
        let Some(sites) = timed.functions.first().and_then(|caller| by_caller.get(caller)) else { continue };
        let same_path = sites.iter().filter(|(_, path)| *path == timed.functions).map(|(place, _)| *place);
        for (place, part) in parts(same_path.collect()) {
            shares[place].kernel += part * timed.kernel;
        }
        let shared = |path: &[usize]| path.iter().zip(&timed.functions).take_while(|(a, b)| a == b).count();
        let calls = || sites.iter().filter(|(place, _)| is_call(*place));
        let longest = calls().map(|(_, path)| shared(path)).max().unwrap_or_default();
        let nearest = calls().filter(|(_, path)| {
            shared(path) == longest && longest >= 2 && longest + wrapper_depth(sampled, path) >= path.len()
        });
        for (place, part) in parts(nearest.map(|(place, _)| *place).collect()) {
            shares[place].wrapper += part * timed.user;
        }
    }
    Some(shares)
}

fn wrapper_depth(sampled: &Callers, path: &[usize]) -> usize {
    let is_go_wrapper = |place: &&usize| {
        let name = sampled.functions[**place].name.as_deref().unwrap_or_default();
        GO_WRAPPERS.iter().any(|start| name.starts_with(start))
    };
    path.iter().rev().take_while(is_go_wrapper).count().saturating_sub(1).max(WRAPPER_DEPTH)
}
