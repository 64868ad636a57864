//! Follows some processes and their descendants, and knows what code each has at each address.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexSet;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps, Stat};

use super::records::Record;
use crate::sys::proc;

/// The name of a child between its birth and its exec.
pub const STARTING: &str = "[starting]";

/// A place in code, in terms that outlive the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The root of every stack: the program's name, as a place in [`Processes::texts`].
    Program(usize),
    Kernel(u64),
    /// `path` is a place in [`Processes::texts`].
    File {
        path: usize,
        offset: u64,
    },
    /// Code in anonymous memory, which only the process can name.
    Compiled {
        process: u32,
        address: u64,
    },
    Unmapped,
}

#[derive(Default)]
pub struct Processes {
    /// The names of programs and the paths of files.
    pub texts: IndexSet<String>,
    /// The thread whose children are followed.
    launcher: Option<u32>,
    spaces: HashMap<u32, AddressSpace>,
}

#[derive(Clone)]
struct AddressSpace {
    name: usize,
    /// Where two mappings overlap, the later one holds.
    mappings: Vec<CodeMapping>,
}

#[derive(Clone, Copy)]
struct CodeMapping {
    start: u64,
    length: u64,
    offset: u64,
    /// Absent for anonymous memory.
    path: Option<usize>,
}

impl Processes {
    /// Follows whatever the thread `launcher` starts.
    pub fn started_by(launcher: u32) -> Self {
        Self { launcher: Some(launcher), ..Self::default() }
    }

    /// Follows a process that is already running, as /proc shows it now.
    pub fn follow(&mut self, process: u32) {
        self.begin(process, &proc::read::<Stat>(process, "stat").map(|stat| stat.comm).unwrap_or_default());
        let maps = proc::read::<MemoryMaps>(process, "maps").into_iter().flatten();
        maps.filter_map(|map| code(process, map)).for_each(|mapped| self.note(mapped));
    }

    /// Takes note of a birth, an exec or new code.
    pub fn note(&mut self, record: Record) {
        match record {
            Record::Forked { process, parent_thread, .. } if Some(parent_thread) == self.launcher => {
                self.begin(process, STARTING);
            }
            Record::Forked { process, parent, .. } => match self.spaces.get(&parent).cloned() {
                Some(copy) => drop(self.spaces.insert(process, copy)),
                // A stranger may be given the id of a measured process that has ended.
                None => drop(self.spaces.remove(&process)),
            },
            Record::Executed { process, name } if self.spaces.contains_key(&process) => self.begin(process, &name),
            Record::Mapped { process, start, length, offset, file } => {
                if let Some(space) = self.spaces.get_mut(&process) {
                    let path = if is_anonymous(&file) { None } else { Some(self.texts.insert_full(file).0) };
                    space.mappings.retain(|old| (old.start, old.length) != (start, length));
                    space.mappings.push(CodeMapping { start, length, offset, path });
                }
            }
            Record::Executed { .. } | Record::Sample { .. } | Record::Dropped => {}
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.spaces.keys().copied()
    }

    /// The place of its program's name in `texts`, if `process` is followed.
    pub fn program(&self, process: u32) -> Option<usize> {
        self.spaces.get(&process).map(|space| space.name)
    }

    /// The path of its `libjvm.so`, if `process` is a JVM.
    pub fn libjvm(&self, process: u32) -> Option<&Path> {
        let mappings = self.spaces.get(&process)?.mappings.iter();
        mappings
            .filter_map(|mapping| Some(Path::new(&self.texts[mapping.path?])))
            .find(|path| path.ends_with("libjvm.so"))
    }

    pub fn frame_at(&self, process: u32, address: u64) -> Frame {
        match self.mapping_at(process, address) {
            Some(&CodeMapping { path: Some(path), start, offset, .. }) => {
                Frame::File { path, offset: offset.wrapping_add(address - start) }
            }
            Some(_) => Frame::Compiled { process, address },
            None => Frame::Unmapped,
        }
    }

    /// The addresses of the mapping that holds `address`.
    pub fn range_at(&self, process: u32, address: u64) -> Option<Range<u64>> {
        self.mapping_at(process, address).map(|mapping| mapping.start..mapping.start + mapping.length)
    }

    fn mapping_at(&self, process: u32, address: u64) -> Option<&CodeMapping> {
        self.spaces.get(&process)?.mappings.iter().rfind(|mapping| address.wrapping_sub(mapping.start) < mapping.length)
    }

    fn begin(&mut self, process: u32, name: &str) {
        let name = self.texts.insert_full(name.to_owned()).0;
        self.spaces.insert(process, AddressSpace { name, mappings: Vec::new() });
    }
}

fn is_anonymous(file: &str) -> bool {
    file.is_empty() || ["//anon", "[anon", "[heap", "/anon_hugepage", "/dev/zero"].iter().any(|it| file.starts_with(it))
}

fn code(process: u32, map: MemoryMap) -> Option<Record> {
    if !map.perms.contains(MMPermissions::EXECUTE) {
        return None;
    }
    let file = match map.pathname {
        MMapPath::Path(path) => path.display().to_string(),
        MMapPath::Vdso => "[vdso]".to_owned(),
        _ => String::new(),
    };
    let (start, end) = map.address;
    Some(Record::Mapped { process, start, length: end - start, offset: map.offset, file })
}
