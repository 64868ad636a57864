//! Describes the parts of a bill for which no function can be named, and says how to get names for them.

use super::figures::Remainder;
use super::steadiness;
use crate::model::callers::{Callers, Nameless, Stack};

/// Why a part of the bill has no stack that could be blamed.
pub enum Reason {
    Preemption,
    Devices,
    NotSampled,
    Burst,
    OtherKernelWork,
}

impl Reason {
    pub fn remainder(&self, share_pct: f64) -> Remainder {
        let (code, what) = match self {
            Self::Preemption => ("preemption", "preemption, which has no caller"),
            Self::Devices => ("interrupts", "interrupts and devices, which have no caller"),
            Self::NotSampled => ("not-sampled", "events that no sample met"),
            Self::Burst => ("burst", "work that was over before the stacks were sampled"),
            Self::OtherKernelWork => ("other-kernel-work", "other work in the kernel"),
        };
        let remedy = matches!(self, Self::Burst).then(|| steadiness::REMEDY.to_owned());
        Remainder { code: code.to_owned(), what: what.to_owned(), share_pct, remedy, calls: Vec::new() }
    }
}

/// The part of the bill that belongs to `stack`, in which the function to blame has no name.
pub fn nameless_part(sampled: &Callers, stack: &Stack, nameless: Nameless, share_pct: f64) -> Remainder {
    let part = |code: &str, what: &str, remedy: Option<&str>| Remainder {
        code: code.to_owned(),
        what: what.to_owned(),
        share_pct,
        remedy: remedy.map(str::to_owned),
        calls: Vec::new(),
    };
    match nameless {
        Nameless::Stripped { path, below } => {
            let mut what = format!("code without symbols in {}", sampled.known_name(&path, stack));
            if let Some(caller) = below {
                what += &format!(", below {caller}");
            }
            let package = sampled.origins.get(&path).and_then(|origin| origin.package.as_deref());
            part("stripped", &what, Some(&how_to_get_symbols(package)))
        }
        Nameless::Compiled => part(
            "no-perf-map",
            "unnamed code that was compiled at run time",
            Some("A JVM gives names from Java 17 on, with jcmd on PATH."),
        ),
        Nameless::Interpreted => part(
            "interpreted",
            "Java methods that were not compiled yet",
            Some("Let it run for longer, so that the JVM compiles them."),
        ),
        Nameless::Runtime => part("runtime", "start-up and the language's runtime", None),
        Nameless::NotUnwound => part(
            "not-unwound",
            "stacks that could not be unwound",
            Some("Unwinding needs 64-bit code with .eh_frame or frame pointers, and a caller within 16 KiB of stack."),
        ),
    }
}

fn how_to_get_symbols(package: Option<&str>) -> String {
    match package {
        Some(package) => format!(
            "Install the debug symbols of the package {package}, and run this again. They are usually in \
             `{package}-dbgsym`, in Debian's debian-debug archive or Ubuntu's ddebs."
        ),
        None => {
            "Use a build that is not stripped, or install its debug symbols under /usr/lib/debug/.build-id. On Fedora \
                 and RHEL, `dnf debuginfo-install PACKAGE` does that."
                .to_owned()
        }
    }
}

/// Adds `part` to the remainder that has the same description, or else to the end of the list.
pub fn add_remainder(remainders: &mut Vec<Remainder>, part: Remainder) {
    let Some(known) = remainders.iter_mut().find(|known| known.what == part.what) else {
        if part.share_pct > 0.0 {
            remainders.push(part);
        }
        return;
    };
    known.share_pct += part.share_pct;
    for call in part.calls {
        match known.calls.iter_mut().find(|known| known.call == call.call) {
            Some(same) => {
                same.count += call.count;
                same.share_pct += call.share_pct;
            }
            None => known.calls.push(call),
        }
    }
    known.calls.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
}
