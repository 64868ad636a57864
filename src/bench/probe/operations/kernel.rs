//! Operations on the kernel's files and descriptors.

use std::fs::{self, File};
use std::io::{self, Write};

use super::{Operation, each_round};

#[cfg(target_os = "linux")]
pub const EPOLL_CTL: Option<fn() -> io::Result<Operation>> = Some(epoll_ctl);
#[cfg(not(target_os = "linux"))]
pub const EPOLL_CTL: Option<fn() -> io::Result<Operation>> = None;

/// Switches between waiting to read and waiting to write, as a server does for each request.
#[cfg(target_os = "linux")]
fn epoll_ctl() -> io::Result<Operation> {
    use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
    let watcher = epoll::create(CreateFlags::CLOEXEC)?;
    let sockets = std::os::unix::net::UnixStream::pair()?;
    let mut events = EventFlags::IN;
    epoll::add(&watcher, &sockets.0, EventData::new_u64(0), events)?;
    Ok(each_round(move || {
        // Borrowing the whole pair moves the far end in here too, which keeps it open.
        let (socket, _far_end) = &sockets;
        events.toggle(EventFlags::IN | EventFlags::OUT);
        Ok(epoll::modify(&watcher, socket, EventData::new_u64(0), events)?)
    }))
}

pub fn create_file() -> io::Result<Operation> {
    let name = format!("probe-{}", std::process::id());
    Ok(each_round(move || {
        File::create_new(&name)?.write_all(&[b'x'; 32])?;
        fs::remove_file(&name)
    }))
}
