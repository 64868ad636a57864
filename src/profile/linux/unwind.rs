//! Walks copies of threads' stacks, and names the functions in them.
//!
//! Code from a file is unwound by that file's `.eh_frame`, and by its frame pointer where it has no table, as in Go.
//! Walking must be quick, since samples keep coming. Naming is slow, and is left until the work is over.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use blazesym::symbolize::Symbolizer;
use framehop::{FrameAddress, Unwinder as _};

use super::binary::Binary;
use super::hotspot::{self, JavaFrame};
use super::jit::{PerfMap, Runtimes};
use super::origin;
use super::processes::{Frame, Processes};
pub use super::registers::Registers;
use super::registers::{Cache, TableUnwinder};
use crate::model::callers::{Function, Origin};
use crate::sys::launcher::Launcher;

const MOST_FRAMES: usize = 128;

/// A thread in user space at one moment.
pub struct Snapshot {
    pub registers: Registers,
    /// The memory from the stack pointer up.
    pub stack: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Walk {
    /// The innermost frame comes first.
    places: Vec<Place>,
    /// Whether it reached the start of the thread.
    pub is_whole: bool,
}

/// An address inside an instruction. For a caller, that is the last byte of its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Place {
    Binary {
        binary: usize,
        address: u64,
    },
    /// In a file that could not be read. The number is a place in [`Processes::texts`].
    Unread(usize),
    Compiled {
        process: u32,
        address: u64,
    },
}

pub struct Unwinder {
    pub processes: Processes,
    binaries: Vec<Binary>,
    /// Indices into `binaries`, by device and inode. In two containers, one path can be two files.
    by_identity: HashMap<(u64, u64), Option<usize>>,
    /// The same indices by process and path, so that a process's file is opened only once.
    by_mapping: HashMap<(u32, usize), Option<usize>>,
    /// The binary that each path last led to. It stands in when a process has ended before its file could be opened.
    by_path: HashMap<usize, usize>,
    /// For a program's name and a binary, whether that name is a link to the binary.
    links: HashMap<(usize, usize), bool>,
    java_frames: HashMap<(u32, u64), Option<JavaFrame>>,
    /// An unwinder that is given no tables, and so follows frame pointers.
    by_frame_pointer: TableUnwinder<Vec<u8>>,
    cache: Cache,
    runtimes: Runtimes,
}

/// Names the functions of many walks, and looks up each address once.
pub struct Namer<'a> {
    unwinder: &'a mut Unwinder,
    symbolizer: Symbolizer,
    maps: HashMap<u32, Option<PerfMap>>,
    /// Each place's function, and the one that its call instruction names.
    known: HashMap<Place, (Function, Option<Function>)>,
}

impl Walk {
    pub const EMPTY_AND_WHOLE: Self = Self { places: Vec::new(), is_whole: true };
}

impl Snapshot {
    /// The eight bytes at `address`, if they lie in the part of the stack that was copied.
    pub fn word(&self, address: u64) -> Option<u64> {
        let start = usize::try_from(address.checked_sub(self.registers.stack)?).ok()?;
        Some(u64::from_ne_bytes(*self.stack.get(start..)?.first_chunk()?))
    }
}

impl Unwinder {
    /// `launcher` starts the tool that asks a JVM for its names.
    pub fn new(processes: Processes, launcher: Launcher) -> Self {
        Self {
            processes,
            binaries: Vec::new(),
            by_identity: HashMap::new(),
            by_mapping: HashMap::new(),
            by_path: HashMap::new(),
            links: HashMap::new(),
            java_frames: HashMap::new(),
            by_frame_pointer: TableUnwinder::new(),
            cache: Cache::new(),
            runtimes: Runtimes::new(launcher),
        }
    }

    pub fn walk(&mut self, process: u32, snapshot: &Snapshot) -> Walk {
        let (mut walk, mut registers) = (Walk::default(), snapshot.registers);
        while walk.places.len() < MOST_FRAMES {
            let is_caller = !walk.places.is_empty();
            let Some(place) = self.place(process, registers.instruction.wrapping_sub(is_caller.into())) else { break };
            walk.places.push(place);
            match self.step(place, is_caller, registers, snapshot) {
                Ok(Some(of_caller)) => registers = of_caller,
                end => {
                    walk.is_whole = end.is_ok();
                    break;
                }
            }
        }
        walk
    }

    pub fn namer(&mut self) -> Namer<'_> {
        let symbolizer = Symbolizer::builder().enable_code_info(false).enable_inlined_fns(false).build();
        Namer { unwinder: self, symbolizer, maps: HashMap::new(), known: HashMap::new() }
    }

    /// What is known of the file at `path`, which some stack has passed through.
    pub fn origin_of(&self, path: &str) -> Origin {
        let mut origin = Origin::default();
        for (&(program, binary), &is_link) in &self.links {
            if is_link && self.binaries[binary].path == path {
                origin.links.insert(self.processes.texts[program].clone());
            }
        }
        origin.package = self.binaries.iter().filter(|binary| binary.path == path).find_map(Binary::package);
        origin
    }

    /// Removes the sockets that jcmd left behind for JVMs that have now ended.
    pub fn clean_up(&mut self) {
        self.runtimes.clean_up();
    }

    fn place(&mut self, process: u32, address: u64) -> Option<Place> {
        match self.processes.frame_at(process, address) {
            Frame::File { path, offset } => Some(match self.binary(process, path, address) {
                Some(binary) => Place::Binary { binary, address: self.binaries[binary].address_of(offset)? },
                None => Place::Unread(path),
            }),
            Frame::Compiled { process, address } => Some(Place::Compiled { process, address }),
            _ => None,
        }
    }

    /// The caller's registers, or `None` at the start of the thread.
    fn step(
        &mut self,
        place: Place,
        is_caller: bool,
        registers: Registers,
        snapshot: &Snapshot,
    ) -> Result<Option<Registers>, ()> {
        let (tables, address) = match place {
            Place::Binary { binary, address } => (&self.binaries[binary].unwinder, address),
            Place::Compiled { process, address } => {
                if cfg!(target_arch = "x86_64") && self.processes.libjvm(process).is_some() {
                    return self.step_in_java(process, address, registers, snapshot).map(Some).ok_or(());
                }
                (&self.by_frame_pointer, address)
            }
            Place::Unread(path) if self.processes.texts[path] == "[vdso]" => (&self.by_frame_pointer, 1),
            // Following the frame pointer here could skip the very function that is to blame, so the walk ends.
            Place::Unread(_) => return Err(()),
        };
        let address = if is_caller {
            FrameAddress::from_return_address(address.wrapping_add(1)).ok_or(())?
        } else {
            FrameAddress::from_instruction_pointer(address)
        };
        let mut unwound = registers.for_tables();
        let mut read = |address| snapshot.word(address).ok_or(());
        let found = tables.unwind_frame(address, &mut unwound, &mut self.cache, &mut read).map_err(drop)?;
        Ok(found.map(|return_address| Registers::of_caller(return_address, &unwound)))
    }

    fn step_in_java(
        &mut self,
        process: u32,
        address: u64,
        registers: Registers,
        snapshot: &Snapshot,
    ) -> Option<Registers> {
        let code = self.processes.range_at(process, address)?;
        let kind = *self
            .java_frames
            .entry((process, address))
            .or_insert_with(|| hotspot::frame_at(process, code.start, address));
        // The kind is unknown if the JVM has ended. Then spectax started it, and told it to keep frame pointers.
        let saved_at = match kind.unwrap_or(JavaFrame::Pointed) {
            JavaFrame::Sized(size) => registers.stack.checked_add(size)?,
            JavaFrame::Pointed | JavaFrame::Interpreted => registers.frame,
        };
        if saved_at < registers.stack {
            return None;
        }
        let (frame, instruction) = (snapshot.word(saved_at)?, snapshot.word(saved_at + 8)?);
        let mut stack = saved_at + 16;
        if kind == Some(JavaFrame::Interpreted) {
            let saved = snapshot.word(saved_at.wrapping_sub(8));
            stack = saved.filter(|saved| *saved > stack && snapshot.word(*saved).is_some()).unwrap_or(stack);
        }
        Some(Registers { instruction, stack, frame, link: 0 })
    }

    /// Reads the file that `process` has at `address`, unless that has been done.
    fn binary(&mut self, process: u32, path: usize, address: u64) -> Option<usize> {
        if let Some(known) = self.by_mapping.get(&(process, path)) {
            return *known;
        }
        let (name, range) = (self.processes.texts[path].clone(), self.processes.range_at(process, address)?);
        // The first way also finds a file that an update has replaced, but needs privilege.
        let ways = [
            format!("/proc/{process}/map_files/{:x}-{:x}", range.start, range.end),
            format!("/proc/{process}/root{name}"),
        ];
        let found = match ways.iter().find_map(|way| open(way)) {
            _ if !name.starts_with('/') => None,
            Some(file) => self.read(&name, file),
            // The process has ended.
            None => self.by_path.get(&path).copied().or_else(|| self.read(&name, open(&name)?)),
        };
        self.by_path.extend(found.map(|binary| (path, binary)));
        self.by_mapping.insert((process, path), found);
        if let (Some(binary), Some(program)) = (found, self.processes.program(process)) {
            let (name, path) = (&self.processes.texts[program], &self.binaries[binary].path);
            self.links.entry((program, binary)).or_insert_with(|| origin::is_link_to(name, path, process));
        }
        found
    }

    fn read(&mut self, path: &str, file: File) -> Option<usize> {
        let metadata = file.metadata().ok()?;
        *self.by_identity.entry((metadata.dev(), metadata.ino())).or_insert_with(|| {
            self.binaries.push(Binary::read(path, file)?);
            Some(self.binaries.len() - 1)
        })
    }
}

/// Only a regular file is opened, since opening a device can have effects, and opening a pipe can wait for ever.
fn open(path: &str) -> Option<File> {
    if !std::fs::metadata(path).ok()?.is_file() {
        return None;
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

impl Namer<'_> {
    /// The functions of `walk`, with the outermost first.
    pub fn functions(&mut self, walk: &Walk) -> Vec<Function> {
        let mut functions: Vec<Function> = Vec::new();
        for place in &walk.places {
            if !self.known.contains_key(place) {
                let found = self.look_up(*place);
                self.known.insert(*place, found);
            }
            let (function, called) = &self.known[place];
            if let (Some(called), Some(callee)) = (called, functions.last())
                && called != callee
            {
                functions.push(called.clone());
            }
            functions.push(function.clone());
        }
        functions.reverse();
        functions
    }

    fn look_up(&mut self, place: Place) -> (Function, Option<Function>) {
        let Unwinder { processes, binaries, runtimes, .. } = &mut *self.unwinder;
        match place {
            Place::Binary { binary, address } => {
                let binary = &binaries[binary];
                let function = |name| Function { name, file: Some(binary.path.clone()) };
                let called = binary.called_before(&self.symbolizer, address.wrapping_add(1));
                (function(binary.name(&self.symbolizer, address)), called.map(|name| function(Some(name))))
            }
            Place::Unread(path) => (Function { name: None, file: Some(processes.texts[path].clone()) }, None),
            Place::Compiled { process, address } => {
                let map =
                    self.maps.entry(process).or_insert_with(|| runtimes.map_of(process, processes.libjvm(process)));
                let name = map.as_ref().and_then(|map| map.name(address)).map(str::to_owned);
                (Function { name, file: None }, None)
            }
        }
    }
}
