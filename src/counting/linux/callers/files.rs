//! Says what the descriptor of a sampled call was open on.
//!
//! A sample is read some milliseconds after its call, and by then the number may stand for another file. So a descriptor
//! that keeps changing gets a name only when two looks in a row agree. One that goes back and forth between files gets none
//! at all, since it can go there and back between two looks.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::sockets::Sockets;
use crate::counting::linux::variant;
use crate::model::callers::OpenFile;

/// The dynamic loader opens libraries with a descriptor's number before the program gets it, so one change is usual.
const USUAL_CHANGES: u32 = 1;

#[derive(Default)]
pub struct Files {
    all: IndexSet<OpenFile>,
    /// The latest look at each descriptor, by process and descriptor.
    looks: HashMap<(u32, u32), Look>,
    /// The files that each descriptor has been open on, and how often it came back to one of them.
    histories: HashMap<(u32, u32), (HashMap<String, usize>, u32)>,
    /// The first descriptor through which each process used a socket or pipe. Its copies take its name, so that a request
    /// through one and the reply through another are seen to belong together.
    first_descriptors: HashMap<(u32, String), u32>,
    round: u64,
    sockets: Sockets,
}

struct Look {
    round: u64,
    /// The text of its link in /proc.
    link: Option<String>,
    file: usize,
    /// How often a look has found another link than the one before.
    changes: u32,
}

impl Files {
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    /// A short run could otherwise be over before any of its sockets is looked up.
    pub fn next_run(&mut self) {
        self.sockets.end_rest();
    }

    pub fn get(&self, file: usize) -> &OpenFile {
        &self.all[file]
    }

    /// The index of a file that is like `file`, but has no name.
    pub fn unnamed(&mut self, file: usize) -> usize {
        self.all.insert_full(OpenFile { name: None, ..self.all[file].clone() }).0
    }

    /// The index of a file that is like `file`, but stands for any port, if its own is one that the kernel hands out.
    pub fn on_any_port(&mut self, file: usize) -> Option<usize> {
        const FIRST_PORT_HANDED_OUT: u16 = 32768;
        let known = &self.all[file];
        let (rest, port) = known.name.as_ref()?.rsplit_once(':')?;
        if !["tcp", "udp"].contains(&known.kind.as_str()) || port.parse::<u16>().ok()? < FIRST_PORT_HANDED_OUT {
            return None;
        }
        let general = OpenFile { name: Some(format!("{rest}:*")), ..known.clone() };
        Some(self.all.insert_full(general).0)
    }

    /// The files whose descriptors went back and forth. Calls on one may have been taken for calls on another.
    pub fn doubted(&self) -> HashSet<usize> {
        let restless = self.histories.values().filter(|(_, returns)| *returns > USUAL_CHANGES);
        restless.flat_map(|(files, _)| files.values().copied()).collect()
    }

    /// What `descriptor` is open on, as an index for [`Self::get`]. Each descriptor is looked up once in a round.
    pub fn of(&mut self, process: u32, descriptor: u32, program: &str) -> usize {
        let last = self.looks.get(&(process, descriptor));
        if let Some(last) = last
            && last.round == self.round
        {
            return last.file;
        }
        let path = format!("/proc/{process}/fd/{descriptor}");
        let link = std::fs::read_link(&path).ok().map(|link| link.to_string_lossy().into_owned());
        let is_steady = link.is_some() && last.is_some_and(|last| last.link == link);
        let changes = last.map_or(0, |last| last.changes + u32::from(!is_steady && link.is_some()));
        let is_trusted = is_steady || changes <= USUAL_CHANGES;
        let file = match (last.map(|last| last.file), &link) {
            (Some(last), _) if is_steady && self.all[last].name.is_some() => last,
            // It has just been closed, or its process has ended.
            (Some(last), None) if is_trusted => last,
            (Some(last), None) => self.unnamed(last),
            (None, None) => self.all.insert_full(OpenFile::default()).0,
            (_, Some(link)) => {
                let kind = variant::look_up(&path).unwrap_or_default();
                let name = if is_trusted { self.name(process, descriptor, program, link, kind) } else { None };
                let flags = if kind == "file" { flags(process, descriptor).unwrap_or_default() } else { 0 };
                let (is_direct, is_synchronous) = (flags & libc::O_DIRECT != 0, flags & libc::O_DSYNC != 0);
                let keeps_messages = socket_inode(link).is_some_and(|inode| self.sockets.keeps_messages(inode));
                let kind = kind.to_owned();
                self.all.insert_full(OpenFile { name, kind, is_direct, is_synchronous, keeps_messages }).0
            }
        };
        if let Some(link) = link.as_ref().filter(|link| link.starts_with('/')) {
            let (files, returns) = self.histories.entry((process, descriptor)).or_default();
            let is_known = files.contains_key(link);
            *returns += u32::from(is_known && !is_steady && files.len() > 1);
            if self.all[file].name.is_some() || !is_known {
                files.insert(link.clone(), file);
            }
        }
        self.looks.insert((process, descriptor), Look { round: self.round, link, file, changes });
        file
    }

    fn name(&mut self, process: u32, descriptor: u32, program: &str, link: &str, kind: &str) -> Option<String> {
        if link.starts_with('/') {
            return Some(link.to_owned());
        }
        let inode = socket_inode(link);
        let address = inode.and_then(|inode| self.sockets.name(process, inode));
        // An inode's number would differ from run to run, and tells the reader nothing.
        let what = match kind {
            _ if address.is_some() => return address,
            "tcp" => return None,
            // A descriptor that has no name is looked up again, and then its address and type may be known.
            "unix" if inode.is_some_and(|inode| !self.sockets.has_searched_for(inode)) => return None,
            "pipe" => "pipe",
            "unix" => "Unix socket",
            "udp" => "socket",
            _ => link.trim_start_matches("anon_inode:").trim_matches(['[', ']']),
        };
        let descriptor = match kind {
            "pipe" | "unix" | "udp" => *self.first_descriptors.entry((process, link.to_owned())).or_insert(descriptor),
            // All eventfds have the same link, and so do other such kinds, so there the link does not show a copy.
            _ => descriptor,
        };
        Some(format!("{what} (descriptor {descriptor} of {program})"))
    }
}

fn socket_inode(link: &str) -> Option<u64> {
    link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The flags with which the file was opened. `O_SYNC` has the bit of `O_DSYNC` in it.
fn flags(process: u32, descriptor: u32) -> Option<i32> {
    let text = std::fs::read_to_string(format!("/proc/{process}/fdinfo/{descriptor}")).ok()?;
    i32::from_str_radix(text.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8).ok()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::{AsRawFd, OwnedFd};

    use super::*;

    fn look(files: &mut Files, descriptor: &impl AsRawFd) -> OpenFile {
        files.next_round();
        let file = files.of(std::process::id(), descriptor.as_raw_fd() as u32, "test");
        files.get(file).clone()
    }

    #[test]
    fn a_connection_is_named_after_its_server_at_both_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (client, (server, _)) = (TcpStream::connect(address).unwrap(), listener.accept().unwrap());
        let mut files = Files::default();
        assert_eq!(look(&mut files, &client).name, Some(format!("TCP to {address}")));
        assert_eq!(look(&mut files, &server).name, Some(format!("TCP clients of {address}")));
    }

    #[test]
    fn a_number_that_goes_back_and_forth_loses_even_its_earlier_names() {
        let mut descriptor = OwnedFd::from(File::open("/dev/null").unwrap());
        let mut files = Files::default();
        let first = files.of(std::process::id(), descriptor.as_raw_fd() as u32, "test");
        for path in ["/dev/zero", "/dev/null", "/dev/zero"] {
            assert!(files.doubted().is_empty());
            rustix::io::dup2(File::open(path).unwrap(), &mut descriptor).unwrap();
            look(&mut files, &descriptor);
        }
        assert!(files.doubted().contains(&first));
    }

    #[test]
    fn a_number_that_keeps_changing_has_no_name_until_it_is_steady() {
        let mut descriptor = OwnedFd::from(File::open("/dev/null").unwrap());
        let mut files = Files::default();
        assert_eq!(look(&mut files, &descriptor).name.as_deref(), Some("/dev/null"));
        rustix::io::dup2(File::open("/dev/urandom").unwrap(), &mut descriptor).unwrap();
        assert_eq!(look(&mut files, &descriptor).name.as_deref(), Some("/dev/urandom"));
        rustix::io::dup2(File::open("/dev/zero").unwrap(), &mut descriptor).unwrap();
        assert_eq!(look(&mut files, &descriptor).name, None);
        assert_eq!(look(&mut files, &descriptor).name.as_deref(), Some("/dev/zero"));
    }
}
