//! Says which setting stands in the way of a profile, and how to change it.

use std::io;

use crate::model::warning::Warning;
use crate::sys::proc;

pub const NO_LOCKED_MEMORY: &str =
    "cannot lock memory for the samples: raise `ulimit -l` or kernel.perf_event_mlock_kb, or run as root";

const ALLOW_THE_KERNEL: &str = "run as root, or `sudo sysctl kernel.perf_event_paranoid=1`";

/// Why even user space cannot be sampled.
pub fn refusal(error: &io::Error, hertz: u32) -> String {
    let too_fast = proc::kernel_setting("perf_event_max_sample_rate").filter(|most| i64::from(hertz) > *most);
    explain(error, proc::perf_event_paranoid(), too_fast)
}

fn explain(error: &io::Error, paranoid: Option<i64>, exceeded_rate: Option<i64>) -> String {
    match (error.raw_os_error(), paranoid, exceeded_rate) {
        (Some(libc::EINVAL), _, Some(most)) => {
            format!("this kernel allows {most} samples a second: lower --rate, or raise kernel.perf_event_max_sample_rate")
        }
        (Some(libc::EACCES | libc::EPERM), Some(level @ 3..), _) => {
            format!("profiling is not allowed, because kernel.perf_event_paranoid is {level}: {ALLOW_THE_KERNEL}")
        }
        (Some(libc::EACCES | libc::EPERM), ..) => "a container or a security policy forbids perf_event_open: allow \
            it (for Docker, `--cap-add PERFMON`), with kernel.perf_event_paranoid at 1 or less unless you are root"
            .to_owned(),
        (Some(libc::ENOSYS | libc::ENOENT | libc::ENODEV), ..) => "this kernel or sandbox has no perf_event_open: \
            use a kernel built with CONFIG_PERF_EVENTS, with kernel.perf_event_paranoid at 1 or less unless you are root"
            .to_owned(),
        (Some(libc::EMFILE), ..) => "profiling needs an open file for each CPU: raise `ulimit -n`".to_owned(),
        _ => format!("perf_event_open failed: {error}"),
    }
}

pub fn user_space_only() -> Warning {
    let level = proc::perf_event_paranoid().map_or_else(|| "unreadable".to_owned(), |level| level.to_string());
    let message = format!(
        "only user space was sampled, and most mitigations run in the kernel; kernel.perf_event_paranoid is {level}: \
         {ALLOW_THE_KERNEL}"
    );
    Warning::new("user-space-only", message)
}

pub fn kernel_names_hidden() -> Warning {
    let message = "/proc/kallsyms gives no addresses, so all time in the kernel is shown as [kernel]: run as root with \
                   kernel.kptr_restrict below 2, or `sudo sysctl kernel.kptr_restrict=0`";
    Warning::new("kernel-names-hidden", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_own_setting() {
        let said = |errno, paranoid, rate| explain(&io::Error::from_raw_os_error(errno), Some(paranoid), rate);
        assert!(said(libc::EACCES, 3, None).contains("kernel.perf_event_paranoid is 3"));
        assert!(said(libc::EPERM, 2, None).contains("PERFMON"));
        assert!(said(libc::EINVAL, 2, Some(250)).contains("250 samples a second"));
        assert!(said(libc::ENOSYS, 2, None).contains("CONFIG_PERF_EVENTS"));
    }
}
