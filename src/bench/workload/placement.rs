//! Divides the CPUs between a server and its load generator.

use crate::model::workload::WorkloadCase;
use crate::sys::affinity;

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub measured: Vec<usize>,
    pub load: Vec<usize>,
    /// Whether server and load generator have a core in common, if only as SMT siblings.
    pub shares_core: bool,
}

/// An ssh destination that reaches the server on loopback is this machine.
pub fn is_loaded_from_afar(case: &WorkloadCase) -> bool {
    case.remote.as_ref().is_some_and(|remote| !remote.listen.is_loopback())
}

/// `asked` is what the measured side may use, and `all` what the worker may.
pub fn place(case: &WorkloadCase, asked: &[usize], all: &[usize]) -> Placement {
    if case.server.is_some() && case.remote.is_none() {
        return divide(asked, all, core_of);
    }
    Placement {
        measured: asked.to_vec(),
        load: all.to_vec(),
        shares_core: case.server.is_some() && !is_loaded_from_afar(case),
    }
}

/// A core goes by the number of its first thread.
fn core_of(cpu: usize) -> usize {
    let siblings = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    siblings.ok().and_then(|list| affinity::parse_list(&list)?.first().copied()).unwrap_or(cpu)
}

fn divide(asked: &[usize], all: &[usize], core_of: impl Fn(usize) -> usize) -> Placement {
    let those = |keep: &dyn Fn(usize) -> bool| -> Vec<usize> { all.iter().copied().filter(|cpu| keep(*cpu)).collect() };
    let cores_of = |cpus: &[usize]| cpus.iter().map(|cpu| core_of(*cpu)).collect::<std::collections::BTreeSet<_>>();
    let cores = Vec::from_iter(cores_of(all));
    // The load generator gets the odd core, since it must outrun the server, and the first, which takes interrupts.
    let measured = match cores.get(cores.len().div_ceil(2)) {
        _ if all.iter().any(|cpu| !asked.contains(cpu)) => asked.to_vec(),
        Some(first) => those(&|cpu| core_of(cpu) >= *first),
        None => all[all.len() / 2..].to_vec(),
    };
    let taken = cores_of(&measured);
    let choices = [those(&|cpu| !taken.contains(&core_of(cpu))), those(&|cpu| !measured.contains(&cpu))];
    let shares_core = choices[0].is_empty();
    let load = choices.into_iter().find(|cpus| !cpus.is_empty()).unwrap_or_else(|| all.to_vec());
    Placement { measured, load, shares_core }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divided(asked: &[usize], all: &[usize], cores: usize) -> (Vec<usize>, Vec<usize>, bool) {
        let placement = divide(asked, all, |cpu| cpu % cores);
        (placement.measured, placement.load, placement.shares_core)
    }

    #[test]
    fn each_side_gets_whole_cores() {
        assert_eq!(divided(&[0, 1, 2], &[0, 1, 2], 3), (vec![2], vec![0, 1], false));
        assert_eq!(divided(&[0, 1, 2, 3], &[0, 1, 2, 3], 2), (vec![1, 3], vec![0, 2], false));
        assert_eq!(divided(&[0], &[0, 1, 2, 3], 2), (vec![0], vec![1, 3], false));
    }

    #[test]
    fn one_core_is_shared_and_said_to_be() {
        assert_eq!(divided(&[0], &[0], 1), (vec![0], vec![0], true));
        assert_eq!(divided(&[0, 1], &[0, 1], 1), (vec![1], vec![0], true));
    }
}
