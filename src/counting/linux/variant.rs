//! Tells apart calls of one name that do very different work: a write to a socket runs 15 times the code of one to
//! /dev/null.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::probes::Syscall;
use crate::model::counts::{COPIES, READS, RECEIVES, RUN_GUEST, SENDS, WRITES};

/// A descriptor's number may be used again for something else.
const TRUSTED_FOR: Duration = Duration::from_millis(10);
const TRUSTED_IF_UNCHANGED: Duration = Duration::from_secs(1);
const KVM_RUN: u32 = 0xae80;

pub fn of(name: &str, call: &Syscall, descriptors: &mut Descriptors) -> Option<&'static str> {
    let has = |argument: usize, flag: libc::c_int| call.arguments[argument] & flag as u64 != 0;
    match name {
        "open" if has(1, libc::O_CREAT) => Some("create"),
        "openat" if has(2, libc::O_CREAT) => Some("create"),
        "mmap" | "mmap2" if !has(3, libc::MAP_ANONYMOUS) => Some("file"),
        "clone" if has(0, libc::CLONE_THREAD) => Some("thread"),
        "clone" if has(0, libc::CLONE_VM) => Some("vfork"),
        "fcntl" => {
            let locks = [libc::F_GETLK, libc::F_SETLK, libc::F_SETLKW, libc::F_OFD_SETLK, libc::F_OFD_SETLKW];
            if locks.contains(&(call.arguments[1] as libc::c_int)) { Some("lock") } else { None }
        }
        "ioctl" if call.arguments[1] as u32 == KVM_RUN => Some(RUN_GUEST),
        "copy_file_range" => Some("file"),
        _ if [&READS[..], &WRITES, &COPIES, &RECEIVES, &SENDS].iter().any(|names| names.contains(&name)) => {
            descriptors.open_on(call.process, call.arguments[0] as u32)
        }
        _ => None,
    }
}

/// Zero where the size is in the caller's memory.
pub fn bytes(name: &str, call: &Syscall) -> f64 {
    /// The kernel moves no more in one call.
    const MOST: u64 = 1 << 31;
    let size = match name {
        "read" | "write" | "pread64" | "pwrite64" | "recvfrom" | "sendto" => call.arguments[2],
        "sendfile" | "sendfile64" => call.arguments[3],
        "copy_file_range" => call.arguments[4],
        _ => 0,
    };
    size.min(MOST) as f64
}

/// How many messages or requests a call hands over at once. It is zero for a call that takes no batch.
pub fn batch(name: &str, call: &Syscall) -> f64 {
    let (asked, most) = match name {
        "sendmmsg" => (call.arguments[2], 1024),
        "io_submit" | "io_uring_enter" => (call.arguments[1], 32_768),
        _ => return 0.0,
    };
    (asked as u32).min(most).into()
}

/// What one of io_uring's operations does, by the numbers of the kernel's `enum io_uring_op`.
pub fn ring_operation(opcode: u8) -> &'static str {
    match opcode {
        0 => "nop",
        1 | 4 | 22 | 49 | 60 => "read",
        2 | 5 | 23 | 61 => "write",
        9 | 26 | 47 | 48 => "send",
        10 | 27 | 58 => "receive",
        3 | 8 => "fsync",
        6 | 7 => "poll",
        11 | 15 => "nanosleep",
        13 => "accept",
        16 => "connect",
        18 | 28 => "open",
        19 => "close",
        21 => "stat",
        29 => "epoll_ctl",
        30 | 33 => "sendfile",
        35 => "rename",
        36 => "unlink",
        37 => "mkdir",
        45 => "socket",
        _ => "other",
    }
}

/// What each process's descriptors were open on when they were last looked up.
#[derive(Default)]
pub struct Descriptors {
    known: HashMap<(u32, u32), Descriptor>,
    /// Whether a descriptor that is found unchanged is then trusted for longer.
    is_sparing: bool,
}

#[derive(Clone, Copy)]
struct Descriptor {
    variant: Option<&'static str>,
    seen: Instant,
    trusted_for: Duration,
}

impl Descriptors {
    /// For a watch, where looking up a busy server's every socket in every window would be its largest cost.
    pub fn sparing() -> Self {
        Self { is_sparing: true, ..Self::default() }
    }

    /// Keeps the memory of a watch that goes on for ever within bounds.
    pub fn forget_old(&mut self) {
        self.known.retain(|_, descriptor| descriptor.seen.elapsed() < 2 * TRUSTED_IF_UNCHANGED);
    }

    /// A traced call is read a moment later. A descriptor that is closed by then is taken to be what it last was.
    fn open_on(&mut self, process: u32, number: u32) -> Option<&'static str> {
        let last = self.known.get(&(process, number)).copied();
        let was = last.and_then(|last| last.variant);
        if was.is_some() && last.is_some_and(|last| last.seen.elapsed() < last.trusted_for) {
            return was;
        }
        let found = look_up(&format!("/proc/{process}/fd/{number}"));
        let is_unchanged = found.is_some() && found == was;
        let trusted_for = if self.is_sparing && is_unchanged { TRUSTED_IF_UNCHANGED } else { TRUSTED_FOR };
        let variant = found.or(was);
        self.known.insert((process, number), Descriptor { variant, seen: Instant::now(), trusted_for });
        variant
    }
}

/// Goes by the link's text, since following it could wait for a file server.
pub fn look_up(link: &str) -> Option<&'static str> {
    let target = std::fs::read_link(link).ok()?;
    match target.to_string_lossy().as_ref() {
        "/dev/null" | "/dev/zero" => Some("device"),
        path if path.starts_with('/') => Some("file"),
        pipe if pipe.starts_with("pipe:") => Some("pipe"),
        socket if socket.starts_with("socket:") => {
            let mut protocol = [0; 32];
            rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol).ok()?;
            match &protocol[..3] {
                b"TCP" | b"MPT" => Some("tcp"),
                b"UNI" => Some("unix"),
                _ => Some("udp"),
            }
        }
        _ => Some("event"),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::net::{TcpListener, UdpSocket};
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_write_is_told_by_what_its_descriptor_is_open_on() {
        let descriptors: [(OwnedFd, &str); 6] = [
            (tempfile::tempfile().unwrap().into(), "file"),
            (File::open("/dev/null").unwrap().into(), "device"),
            (std::io::pipe().unwrap().1.into(), "pipe"),
            (TcpListener::bind("127.0.0.1:0").unwrap().into(), "tcp"),
            (UdpSocket::bind("127.0.0.1:0").unwrap().into(), "udp"),
            (UnixStream::pair().unwrap().0.into(), "unix"),
        ];
        for (descriptor, expected) in descriptors {
            let arguments = [descriptor.as_raw_fd() as u64, 0, 7, 0, 0, 0];
            let call = Syscall { process: std::process::id(), number: 0, is_32_bit: false, arguments };
            assert_eq!((of("write", &call, &mut Descriptors::default()), bytes("write", &call)), (Some(expected), 7.0));
        }
    }
}
