//! The `syscall_delay` that equals a bill, so that what such a cost does to some work can be measured with no reboot.
//!
//! A delay can only add to today's time. So it is the one that adds the bill's percentage to that time, and a bill of 25%
//! gives an `ab` whose cost should be 25% too.

use serde::{Deserialize, Serialize};

use super::Estimate;
use crate::model::benchmark::shell_line;
use crate::model::counts::Stretch;
use crate::model::recording::{Recording, Rerun, Scope};

/// A smaller bill, in per cent, is lost in the noise of a measurement.
const LEAST_PCT: f64 = 1.0;
/// The `process` rig cannot add much more than this to a call.
const LONGEST_NS: f64 = 15_000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EqualDelay {
    pub syscall_delay_ns: u64,
    /// The `ab` that measures it. Absent for work that spectax did not start.
    pub command: Option<String>,
    /// The same at half of the peak load, where the workload can be loaded so.
    pub latency_command: Option<String>,
}

/// `None` where no delay can stand for the bill: it is small or only a floor, or the work makes too few calls to carry it.
pub(super) fn of(estimate: &Estimate, recording: &Recording) -> Option<EqualDelay> {
    let (cost_pct, counts) = (estimate.cost_pct?, &estimate.counts);
    if cost_pct < LEAST_PCT || counts.floor || recording.scope != Scope::Subject {
        return None;
    }
    // This is the time of which the bill is a share. Any shorter time would give a delay that is less than the bill.
    let elapsed = if counts.per == Stretch::Run { counts.seconds } else { 0.0 };
    let seconds = counts.cpu_seconds.max(elapsed);
    let nanoseconds = (1e9 * seconds * cost_pct / 100.0 / counts.syscalls as f64).round();
    if !(1.0..=LONGEST_NS).contains(&nanoseconds) {
        return None;
    }
    let ab = |rerun: &Rerun, more: &str| {
        let words: Vec<String> = rerun.arguments.iter().map(|word| quoted(word)).collect();
        format!("spectax ab default syscall_delay={nanoseconds}ns {}{more}", words.join(" "))
    };
    let rerun = recording.rerun.as_ref();
    Some(EqualDelay {
        syscall_delay_ns: nanoseconds as u64,
        command: rerun.map(|rerun| ab(rerun, "")),
        latency_command: rerun.filter(|rerun| rerun.takes_a_share).map(|rerun| ab(rerun, " --set rate=50%")),
    })
}

/// A command is printed on one line, with no control characters. Those survive only in the shell's `$'...'`.
fn quoted(word: &str) -> String {
    if !word.contains(char::is_control) {
        return shell_line(&[word]);
    }
    let mut escaped = String::new();
    for character in word.chars() {
        match character {
            '\n' => escaped += r"\n",
            '\'' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => {
                escaped.extend(character.to_string().bytes().map(|byte| format!("\\{byte:03o}")))
            }
            _ => escaped.push(character),
        }
    }
    format!("$'{escaped}'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_every_word_back_as_it_was() {
        let words = ["plain", "", "it's $HOME; `id` *", "two\nlines\t1 \\n 'é' \u{1b}7\u{85}"];
        let line = format!("printf '[%s]' {}", words.map(quoted).join(" "));
        assert!(!line.contains(char::is_control), "{line}");
        let printed = std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.map(|word| format!("[{word}]")).concat());
    }
}
