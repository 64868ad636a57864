//! What the kernel writes to the rings, put back in the order in which it happened.

use perf_event::{Sampler, data};

/// The flag in a record's header that tells an exec from a mere change of name.
const COMM_EXEC: u16 = 1 << 13;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// `chain` runs from the leaf, with markers between its kernel and user parts.
    Sample {
        process: u32,
        ticks: u64,
        chain: Vec<u64>,
    },
    Forked {
        process: u32,
        parent: u32,
        parent_thread: u32,
    },
    Executed {
        process: u32,
        name: String,
    },
    Mapped {
        process: u32,
        start: u64,
        length: u64,
        offset: u64,
        file: String,
    },
    /// A ring overflowed, or the kernel held the rate down.
    Dropped,
}

/// Sorts the records of all CPUs by time. A process can be born on one CPU, load a library on a second and be sampled on
/// a third, and the sample can be understood only after the other two.
#[derive(Default)]
pub struct ReorderBuffer {
    pending: Vec<(u64, Record)>,
    /// No ring can still hold a record older than this.
    settled: u64,
    latest: u64,
}

impl ReorderBuffer {
    pub fn drain(&mut self, rings: &mut [Sampler]) {
        self.settled = self.latest;
        for ring in rings {
            while let Some(record) = ring.next_record() {
                self.pending.extend(decode(&record));
            }
        }
        self.pending.sort_by_key(|(time, _)| *time);
        self.latest = self.pending.last().map_or(self.latest, |(time, _)| *time);
    }

    pub fn settled(&mut self) -> impl Iterator<Item = Record> {
        let count = self.pending.partition_point(|(time, _)| *time <= self.settled);
        self.pending.drain(..count).map(|(_, record)| record)
    }

    pub fn rest(self) -> impl Iterator<Item = Record> {
        self.pending.into_iter().map(|(_, record)| record)
    }
}

/// The record and its time.
pub fn decode(raw: &perf_event::Record) -> Option<(u64, Record)> {
    // The parser returns a name together with the fields that follow it, so it is cut at its first zero byte.
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).split('\0').next().unwrap_or_default().to_owned();
    let record = match raw.parse_record() {
        Ok(data::Record::Sample(sample)) => {
            let chain = sample.callchain()?.to_vec();
            return Some((sample.time()?, Record::Sample { process: sample.pid()?, ticks: sample.period()?, chain }));
        }
        Ok(data::Record::Fork(fork)) if fork.pid != fork.ppid => {
            Record::Forked { process: fork.pid, parent: fork.ppid, parent_thread: fork.ptid }
        }
        Ok(data::Record::Comm(comm)) if raw.misc() & COMM_EXEC != 0 => {
            Record::Executed { process: comm.pid, name: text(&comm.comm) }
        }
        Ok(data::Record::Mmap(map)) => {
            let file = text(&map.filename);
            Record::Mapped { process: map.pid, start: map.addr, length: map.len, offset: map.pgoff, file }
        }
        Ok(data::Record::Lost(_) | data::Record::LostSamples(_) | data::Record::Throttle(_)) | Err(_) => {
            Record::Dropped
        }
        Ok(_) => return None,
    };
    // With the fields that were asked for, every other record ends in its time.
    Some((u64::from_ne_bytes(*raw.to_contiguous().last_chunk()?), record))
}
