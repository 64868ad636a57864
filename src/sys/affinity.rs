//! Which CPUs a thread may run on. Only Linux lets a program choose.

use anyhow::{Result, bail};

use crate::model::benchmark::Pin;

/// The CPUs that the calling thread may use, in ascending order.
#[cfg(target_os = "linux")]
pub fn allowed() -> Vec<usize> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).collect(),
        Err(_) => all(),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn allowed() -> Vec<usize> {
    all()
}

fn all() -> Vec<usize> {
    (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
}

/// Confines the calling thread, and whatever it starts from now on.
#[cfg(target_os = "linux")]
pub fn confine(cpus: &[usize]) -> Result<()> {
    use anyhow::Context;
    let mut set = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|cpu| set.set(*cpu));
    rustix::thread::sched_setaffinity(None, &set).with_context(|| format!("cannot run on CPUs {cpus:?}"))
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_cpus: &[usize]) -> Result<()> {
    Ok(())
}

/// The CPUs that `pin` means among `allowed`.
pub fn resolve(pin: &Pin, allowed: &[usize]) -> Result<Vec<usize>> {
    match pin {
        // The first CPU takes most of the interrupts.
        Pin::OneCpu => Ok(allowed.last().copied().into_iter().collect()),
        Pin::Anywhere => Ok(allowed.to_vec()),
        Pin::Cpus(cpus) => match cpus.iter().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => bail!("--pin names CPU {cpu}, which is not available: choose from {allowed:?}"),
            None => Ok(cpus.clone()),
        },
    }
}

/// Reads the kernel's list syntax: `0,2-3`.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    const MOST_CPUS: usize = 1 << 16;
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last >= MOST_CPUS || cpus.len() >= MOST_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_ranges_and_limits() {
        assert_eq!(parse_list("0,2-4\n"), Some(vec![0, 2, 3, 4]));
        for bad in ["", "3-1", "0-99999999999", "a"] {
            assert_eq!(parse_list(bad), None, "{bad}");
        }
    }

    #[test]
    fn pins_stay_within_the_allowed_cpus() {
        assert_eq!(resolve(&Pin::OneCpu, &[2, 5]).unwrap(), [5]);
        assert!(resolve(&Pin::Cpus(vec![3]), &[2, 5]).is_err());
    }
}
