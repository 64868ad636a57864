//! How to measure what a cost of a bill's size does to the same work, with no reboot.

use super::document::Document;
use crate::bill::EqualDelay;

/// The filter that adds a delay takes some time even when it is empty, and on some machines as much as this.
const MAY_BE_TOO_SHORT_NS: u64 = 100;

pub fn document(delay: Option<&EqualDelay>) -> Document {
    let mut document = Document::default();
    let Some(EqualDelay { syscall_delay_ns: nanoseconds, command, latency_command }) = delay else { return document };
    document.heading("To try a cost of this size on it, with no reboot");
    let lead = format!(
        "A delay of {nanoseconds} ns in each system call adds the same percentage to this work's time as the bill does. It \
         stands in for the mitigations, and is no check of the bill."
    );
    match command {
        Some(command) => {
            document.paragraph(lead);
            document.command(command);
        }
        None => {
            document.paragraph(
                lead + " Describe the service and its load in a file, for which `spectax init` prints a start:",
            );
            document.command(format!("spectax ab default syscall_delay={nanoseconds}ns -b service.toml"));
        }
    }
    if let Some(command) = latency_command {
        document.paragraph("For its latency at half of its peak load:");
        document.command(command);
    }
    if *nanoseconds < MAY_BE_TOO_SHORT_NS {
        document.paragraph("If `ab` cannot make so short a delay, it names its shortest, which gives an upper bound.");
    }
    document
}
