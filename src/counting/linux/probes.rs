//! The events that the kernel is asked to report, and how to read each report.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use perf_event::events::{Software, Tracepoint};
use perf_event::{Builder, SampleFlag};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::thread::CapabilitySet;

use super::ring;
use crate::sys::proc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Call,
    /// The end of a `recvmmsg`, which alone says how many messages it got.
    ReceivedBatch,
    RingSubmission,
    RingCompletion,
    Interrupt,
    Packet,
    DiskRequest,
    GuestExit,
    PageFault,
}

/// Each kind's tracepoint, and the fields that are read from it. Of several for one kind, a kernel has one.
const TRACEPOINTS: [(Kind, &str, &[&str]); 9] = [
    (Kind::Call, "raw_syscalls/sys_enter", &["id"]),
    (Kind::ReceivedBatch, "syscalls/sys_exit_recvmmsg", &["ret"]),
    (Kind::RingSubmission, "io_uring/io_uring_submit_req", &["opcode"]),
    (Kind::RingSubmission, "io_uring/io_uring_submit_sqe", &["opcode"]),
    (Kind::RingCompletion, "io_uring/io_uring_complete", &["res", "cflags"]),
    (Kind::Interrupt, "irq/irq_handler_entry", &[]),
    (Kind::Packet, "net/netif_receive_skb", &["name"]),
    (Kind::DiskRequest, "block/block_rq_issue", &[]),
    (Kind::GuestExit, "kvm/kvm_exit", &[]),
];

#[derive(Clone, Copy, Debug)]
pub struct Syscall {
    /// The caller, or any of its threads.
    pub process: u32,
    pub number: u64,
    /// Whether the number is one of the 32-bit interface's.
    pub is_32_bit: bool,
    pub arguments: [u64; 6],
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Call(Syscall),
    ReceivedBatch {
        messages: u32,
    },
    RingSubmission {
        opcode: u8,
    },
    /// An operation that repeats is submitted once, and completes each time that it has something.
    RingCompletion {
        result: i32,
        repeats: bool,
    },
    Interrupt,
    Packet {
        is_loopback: bool,
    },
    DiskRequest,
    GuestExit,
    PageFault,
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub kind: Kind,
    /// Absent for page faults, which are a software event.
    tracepoint: Option<u64>,
    /// Where its fields lie in a report. They differ between kernels.
    offsets: [usize; 2],
}

impl Probe {
    pub const PAGE_FAULTS: Self = Self { kind: Kind::PageFault, tracepoint: None, offsets: [0; 2] };

    /// The tracepoints that this kernel has. The one for calls comes first, and it is an error if that is missing.
    pub fn all() -> io::Result<Vec<Self>> {
        let tracefs = open_tracefs()?;
        let mut probes = Vec::new();
        for (kind, name, fields) in TRACEPOINTS {
            match read_format(&tracefs, name).and_then(|format| Self::parse(kind, &format, fields)) {
                Ok(probe) => probes.push(probe),
                Err(error) if kind == Kind::Call => return Err(error),
                // A kernel that lacks the feature does none of its work.
                Err(_) => {}
            }
        }
        Ok(probes)
    }

    fn parse(kind: Kind, format: &str, fields: &[&str]) -> io::Result<Self> {
        let (id, offsets) = Self::layout(format, fields)?;
        Ok(Self { kind, tracepoint: Some(id), offsets })
    }

    /// The id of a tracepoint that is no probe, and where one of its fields lies in a report.
    pub fn find(name: &str, field: &str) -> io::Result<(u64, usize)> {
        let (id, [offset, _]) = Self::layout(&read_format(&open_tracefs()?, name)?, &[field])?;
        Ok((id, offset))
    }

    fn layout(format: &str, fields: &[&str]) -> io::Result<(u64, [usize; 2])> {
        let unknown = || io::Error::other("a tracepoint has an unknown layout");
        let id = format.lines().find_map(|line| line.strip_prefix("ID: ")?.parse().ok()).ok_or_else(unknown)?;
        let mut offsets = [0; 2];
        for (offset, field) in offsets.iter_mut().zip(fields) {
            let (_, rest) = format.split_once(&format!(" {field};\toffset:")).ok_or_else(unknown)?;
            *offset = rest.split(';').next().and_then(|digits| digits.parse().ok()).ok_or_else(unknown)?;
        }
        Ok((id, offsets))
    }

    /// For an event that reports once in every `period` times.
    pub fn builder(&self, period: u64) -> Builder<'static> {
        let mut builder = match self.tracepoint {
            Some(id) => ring::builder(Tracepoint::with_id(id)),
            None => ring::builder(Software::PAGE_FAULTS),
        };
        builder.sample(SampleFlag::RAW).sample_period(period);
        if self.kind == Kind::Call {
            // Any one register brings the caller's word size with it.
            builder.sample(SampleFlag::REGS_USER).sample_regs_user(1);
        }
        builder
    }

    /// `report` is what a sample holds after its time: the length of the fields, the fields, and any registers.
    pub fn decode(&self, process: u32, report: &[u8]) -> Option<Event> {
        const MORE_TO_COME: u32 = 1 << 1;
        const ABI_32: u64 = 1;
        let (length, rest) = report.split_first_chunk()?;
        let (fields, registers) = rest.split_at_checked(u32::from_ne_bytes(*length) as usize)?;
        let field = |place: usize| fields.get(self.offsets[place]..);
        let word = |place: usize| Some(u32::from_ne_bytes(*field(place)?.first_chunk()?));
        Some(match self.kind {
            Kind::Call => {
                let words = field(0)?.as_chunks().0.first_chunk::<7>()?;
                let [number, arguments @ ..] = words.map(|word| usize::from_ne_bytes(word) as u64);
                let is_32_bit = u64::from_ne_bytes(*registers.first_chunk()?) == ABI_32;
                Event::Call(Syscall { process, number, is_32_bit, arguments })
            }
            Kind::ReceivedBatch => {
                Event::ReceivedBatch { messages: isize::from_ne_bytes(*field(0)?.first_chunk()?).max(0) as u32 }
            }
            Kind::RingSubmission => Event::RingSubmission { opcode: *field(0)?.first()? },
            Kind::RingCompletion => {
                Event::RingCompletion { result: word(0)?.cast_signed(), repeats: word(1)? & MORE_TO_COME != 0 }
            }
            // The low half of a text field says where the text is.
            Kind::Packet => Event::Packet { is_loopback: fields.get(word(0)? as u16 as usize..)?.starts_with(b"lo\0") },
            Kind::Interrupt => Event::Interrupt,
            Kind::DiskRequest => Event::DiskRequest,
            Kind::GuestExit => Event::GuestExit,
            Kind::PageFault => Event::PageFault,
        })
    }
}

fn read_format(tracefs: &OwnedFd, name: &str) -> io::Result<String> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let mut format = String::new();
    File::from(rustix::fs::openat(tracefs, format!("events/{name}/format"), flags, Mode::empty())?)
        .read_to_string(&mut format)?;
    Ok(format)
}

fn open_tracefs() -> io::Result<OwnedFd> {
    for folder in ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"] {
        if std::path::Path::new(folder).join("events").exists() {
            return Ok(File::open(folder)?.into());
        }
    }
    // A mount that is attached nowhere is seen by nobody, and goes when its last file is closed.
    let tracefs = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&tracefs)?;
    Ok(fsmount(&tracefs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?)
}

/// Why the kernel could not be traced, and what to do about it.
pub fn why_not_traced(error: &io::Error) -> String {
    let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let is_privileged = rustix::process::geteuid().is_root() || held.contains(CapabilitySet::PERFMON);
    let is_above_2 = proc::perf_event_paranoid().is_some_and(|level| level > 2);
    explain(error, is_privileged, is_above_2 && !held.contains(CapabilitySet::SYS_ADMIN))
}

fn explain(error: &io::Error, is_privileged: bool, needs_sys_admin: bool) -> String {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE) => {
            "tracing ran out of file descriptors: allow a dozen for each CPU, with `ulimit -n`".to_owned()
        }
        _ if !is_privileged => "tracing needs root: run it with sudo".to_owned(),
        Some(libc::EPERM | libc::EACCES) if needs_sys_admin => {
            "kernel.perf_event_paranoid is above 2, where Debian's and Ubuntu's kernels do not let CAP_PERFMON trace: \
             grant CAP_SYS_ADMIN, or set that to 2 and grant CAP_PERFMON"
                .to_owned()
        }
        Some(libc::EPERM | libc::EACCES) => "the right to trace is lacking here, as in most containers: run it on \
                                             the host, or grant CAP_PERFMON and mount /sys/kernel/tracing"
            .to_owned(),
        Some(libc::ENOENT | libc::ENODEV | libc::ENOSYS) => {
            "this kernel offers no tracepoint for system calls: it needs perf events, and tracefs mounted at \
             /sys/kernel/tracing"
                .to_owned()
        }
        _ => format!("the kernel refused to trace ({error})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_user_who_is_not_root_is_told_to_use_sudo() {
        let cause = |code, is_root| explain(&io::Error::from_raw_os_error(code), is_root, false);
        assert!(explain(&io::Error::from_raw_os_error(libc::EACCES), true, true).contains("CAP_SYS_ADMIN"));
        assert!(cause(libc::EACCES, false).contains("sudo"));
        assert!(cause(libc::EACCES, true).contains("CAP_PERFMON"));
        assert!(cause(libc::EMFILE, true).contains("ulimit -n"));
        assert!(cause(libc::ENOENT, true).contains("no tracepoint"));
    }

    #[test]
    fn fields_are_found_by_name_wherever_a_kernel_puts_them() {
        let format = "ID: 7\n\tfield:u64 extra_res;\toffset:0;\tsize:8;\n\tfield:int res;\toffset:8;\tsize:4;\n\
                      \tfield:unsigned cflags;\toffset:12;\tsize:4;\n";
        let probe = Probe::parse(Kind::RingCompletion, format, &["res", "cflags"]).unwrap();
        let report = [16_u32, 0, 0, 512, 2].map(u32::to_ne_bytes).concat();
        assert!(matches!(probe.decode(1, &report), Some(Event::RingCompletion { result: 512, repeats: true })));
        assert!(probe.decode(1, &report[..12]).is_none());
        assert!(Probe::parse(Kind::RingSubmission, format, &["opcode"]).is_err());
    }
}
