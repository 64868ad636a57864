//! Names sockets by their addresses, from the tables in /proc. All connections to one server get one name.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use procfs::net::TcpState;
use procfs::process::Process;

#[derive(Default)]
pub struct Sockets {
    /// Each socket's name, by its inode. A socket that has no address is here too, so that it is not searched for again.
    names: HashMap<u64, Option<String>>,
    /// The inodes of the Unix sockets that are not streams.
    of_messages: HashSet<u64>,
    /// A busy server's tables take long to read. So after each reading, they are left alone for ten times as long.
    rests_until: Option<Instant>,
}

impl Sockets {
    pub fn name(&mut self, process: u32, inode: u64) -> Option<String> {
        if !self.names.contains_key(&inode) && self.rests_until.is_none_or(|until| Instant::now() >= until) {
            let began = Instant::now();
            self.names.insert(inode, None);
            if let Ok(process) = Process::new(process.cast_signed()) {
                self.read_tables(&process);
            }
            self.rests_until = Some(Instant::now() + 10 * began.elapsed());
        }
        self.names.get(&inode).cloned().flatten()
    }

    /// Lets the next new socket be searched for at once.
    pub fn end_rest(&mut self) {
        self.rests_until = None;
    }

    /// Whether the tables have been searched for this socket.
    pub fn has_searched_for(&self, inode: u64) -> bool {
        self.names.contains_key(&inode)
    }

    /// Whether it is a Unix socket that keeps each message apart. That is known once [`Self::name`] has found it.
    pub fn keeps_messages(&self, inode: u64) -> bool {
        self.of_messages.contains(&inode)
    }

    /// Reads the tables of the network namespace that `process` is in.
    fn read_tables(&mut self, process: &Process) {
        let streams = Vec::from_iter([process.tcp(), process.tcp6()].into_iter().flatten().flatten());
        let listeners = streams.iter().filter(|socket| socket.state == TcpState::Listen);
        let served: HashSet<u16> = listeners.map(|socket| socket.local_address.port()).collect();
        for socket in &streams {
            let name = if served.contains(&socket.local_address.port()) {
                format!("TCP clients of {}", socket.local_address)
            } else {
                format!("TCP to {}", socket.remote_address)
            };
            self.names.insert(socket.inode, Some(name));
        }
        for socket in [process.udp(), process.udp6()].into_iter().flatten().flatten() {
            let name = match socket.remote_address.port() {
                0 => format!("UDP on {}", socket.local_address),
                _ => format!("UDP to {}", socket.remote_address),
            };
            self.names.insert(socket.inode, Some(name));
        }
        for socket in process.unix().into_iter().flatten() {
            if i32::from(socket.socket_type) != libc::SOCK_STREAM {
                self.of_messages.insert(socket.inode);
            }
            self.names.insert(socket.inode, socket.path.map(|path| format!("Unix socket {}", path.display())));
        }
    }
}
