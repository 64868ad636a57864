//! Finds the size of a `writev`, a `sendmsg` or one of their kin, whose arguments only point to a list of buffers.
//!
//! Most programs build that list on the stack, and so it is in the sample. A list on the heap is not read from the
//! process, because it may have changed in the milliseconds since the call.

use crate::counting::linux::probes::Syscall;
use crate::profile::linux::unwind::Snapshot;

/// The layouts of `struct msghdr` and `struct iovec` in a 64-bit process, which is the only kind that has snapshots.
const MESSAGE_LIST_AT: u64 = 16;
const MESSAGE_LIST_LENGTH_AT: u64 = 24;
const BUFFER_SIZE_AT: u64 = 8;
const BYTES_IN_AN_ENTRY: u64 = 16;
/// The kernel refuses a longer list, and moves no more bytes than this in one call.
const MOST_BUFFERS: u64 = 1024;
const MOST_BYTES: u64 = 1 << 31;

/// What the call asks to move. It is `None` for a call that takes no list, and for a list that is not on the stack.
pub fn bytes(name: &str, call: &Syscall, snapshot: &Snapshot) -> Option<f64> {
    let word = |start: u64, offset: u64| snapshot.word(start.checked_add(offset)?);
    let [_, pointer, length, ..] = call.arguments;
    let (list, buffers) = match name {
        "readv" | "writev" | "preadv" | "pwritev" | "preadv2" | "pwritev2" => (pointer, length),
        "sendmsg" | "recvmsg" => (word(pointer, MESSAGE_LIST_AT)?, word(pointer, MESSAGE_LIST_LENGTH_AT)?),
        _ => return None,
    };
    if buffers > MOST_BUFFERS {
        return None;
    }
    let mut bytes = 0;
    for buffer in 0..buffers {
        bytes += word(list, buffer * BYTES_IN_AN_ENTRY + BUFFER_SIZE_AT)?.min(MOST_BYTES);
    }
    Some(bytes.min(MOST_BYTES) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::linux::unwind::Registers;

    #[test]
    fn a_size_is_known_only_if_the_whole_list_is_on_the_stack() {
        // A list of two buffers lies at 0x1000, and a message that points to it at 0x1020.
        let words: [u64; 8] = [0x9000, 8, 0x9100, 16, 0, 0, 0x1000, 2];
        let snapshot = Snapshot {
            registers: Registers { instruction: 0, stack: 0x1000, frame: 0, link: 0 },
            stack: words.iter().flat_map(|word| word.to_ne_bytes()).collect(),
        };
        let size = |name, pointer, length| {
            let call = Syscall { process: 1, number: 0, is_32_bit: false, arguments: [3, pointer, length, 0, 0, 0] };
            bytes(name, &call, &snapshot)
        };
        assert_eq!(size("writev", 0x1000, 2), Some(24.0));
        assert_eq!(size("sendmsg", 0x1020, 0), Some(24.0));
        assert_eq!(size("writev", 0x1000, 5), None);
        assert_eq!(size("writev", 0x500, 2), None);
        assert_eq!(size("sendmsg", u64::MAX, 0), None);
    }
}
