//! One program or shared library: its tables for unwinding, and the names of its functions.
//!
//! All addresses here are the file's own, whatever address a process has loaded it at. So processes can share one.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment};

use super::origin;
use super::registers::{self, TableUnwinder};

pub struct Binary {
    /// The path as the process sees it, which may be inside a container.
    pub path: String,
    pub unwinder: TableUnwinder<Vec<u8>>,
    /// It is kept open, because the process may end or the file be replaced before names are looked up.
    file: File,
    /// A distribution's package of debug symbols for it, if that is installed.
    debug_file: Option<PathBuf>,
    segments: Vec<Segment>,
}

struct Segment {
    offset: u64,
    length: u64,
    address: u64,
}

impl Binary {
    /// `None` unless it is a 64-bit ELF file.
    pub fn read(path: &str, file: File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let segments = Vec::from_iter(elf.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            Segment { offset, length, address: segment.address() }
        }));
        let start = segments.iter().map(|segment| segment.address).min()?;
        let end = segments.iter().map(|segment| segment.address.saturating_add(segment.length)).max()?;
        let addresses = |name| elf.section_by_name(name).map(|it| it.address()..it.address().saturating_add(it.size()));
        let bytes = |name| Some(elf.section_by_name(name)?.data().ok()?.to_vec());
        let sections = ExplicitModuleSectionInfo {
            base_svma: start,
            text_svma: addresses(".text"),
            got_svma: addresses(".got"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame: bytes(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame_hdr: bytes(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let mut unwinder = TableUnwinder::new();
        unwinder.add_module(Module::new(path.to_owned(), start..end, start, sections));
        let debug_file = elf.build_id().ok().flatten().and_then(debug_file);
        let path = path.trim_end_matches(" (deleted)").to_owned();
        Some(Self { path, unwinder, file: cache.into_inner(), debug_file, segments })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.length)?;
        segment.address.checked_add(offset - segment.offset)
    }

    /// The package that installed it. A container's file has none, even if the host has a file at the same path.
    pub fn package(&self) -> Option<String> {
        let (opened, on_host) = (self.file.metadata().ok()?, std::fs::metadata(&self.path).ok()?);
        if (opened.dev(), opened.ino()) != (on_host.dev(), on_host.ino()) {
            return None;
        }
        origin::package_of(&self.path)
    }

    pub fn name(&self, symbolizer: &Symbolizer, address: u64) -> Option<String> {
        self.symbol(symbolizer, address).map(|(_, name)| name)
    }

    /// The function that the call before `return_address` names. A function that ends by jumping to another leaves no
    /// frame of its own, and this is the only trace of it.
    pub fn called_before(&self, symbolizer: &Symbolizer, return_address: u64) -> Option<String> {
        let mut before = [0; 5];
        let address = return_address.checked_sub(5)?;
        let segment = self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.length)?;
        self.file.read_exact_at(&mut before, segment.offset.checked_add(address - segment.address)?).ok()?;
        let target = registers::call_target(before, return_address)?;
        let (start, name) = self.symbol(symbolizer, target)?;
        // A retpoline's thunk only stands in for an indirect call.
        let is_thunk = name.starts_with("__x86_") || name.starts_with("__llvm_");
        if start != target || is_thunk {
            return None;
        }
        Some(name)
    }

    /// Where the function that holds `address` starts, and its name.
    fn symbol(&self, symbolizer: &Symbolizer, address: u64) -> Option<(u64, String)> {
        let own = || format!("/proc/self/fd/{}", self.file.as_raw_fd()).into();
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(self.debug_file.clone().unwrap_or_else(own)) });
        let symbol = symbolizer.symbolize_single(&source, Input::VirtOffset(address)).ok()?.into_sym()?;
        if symbol.name.is_empty() {
            return None;
        }
        Some((symbol.addr, as_written(&symbol.name).to_owned()))
    }
}

fn debug_file(build_id: &[u8]) -> Option<PathBuf> {
    let digits: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, rest) = digits.split_at_checked(2)?;
    let path = PathBuf::from(format!("/usr/lib/debug/.build-id/{folder}/{rest}.debug"));
    if path.is_file() { Some(path) } else { None }
}

/// A name as its author wrote it: without the marks of a compiler's copies, and without C++'s types.
fn as_written(symbol: &str) -> &str {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _version)| name);
    let mut name = symbol.split_once(" [clone ").map_or(symbol, |(name, _)| name).trim_end_matches(".cold");
    for mark in [".cold.", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."] {
        if let Some((head, number)) = name.split_once(mark)
            && number.starts_with(|next: char| next.is_ascii_digit())
        {
            name = head;
        }
    }
    without_parameters(name).map_or(name, without_result)
}

fn without_parameters(name: &str) -> Option<&str> {
    let name = name.trim_end_matches([' ', '&']).trim_end_matches(" const").strip_suffix(')')?;
    let mut depth = 1;
    for (place, character) in name.char_indices().rev() {
        depth += i32::from(character == ')') - i32::from(character == '(');
        if depth == 0 {
            return Some(&name[..place]).filter(|head| !head.is_empty());
        }
    }
    None
}

/// A C++ template's symbol begins with its return type. The name starts after the last space outside any brackets.
fn without_result(name: &str) -> &str {
    let (mut depth, mut start) = (0, 0);
    for (place, character) in name[..name.find("operator").unwrap_or(name.len())].char_indices() {
        match character {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth -= 1,
            ' ' if depth == 0 => start = place + 1,
            _ => {}
        }
    }
    &name[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_the_compiler_added() {
        let cases = [
            ("log_line.constprop.0.isra.0", "log_line"),
            ("write@@GLIBC_2.2.5", "write"),
            ("log_line.cold", "log_line"),
            ("main.(*Log).part.func1", "main.(*Log).part.func1"),
            ("app::Log::line(char const*, void (*)(int)) const [clone .cold]", "app::Log::line"),
            ("(anonymous namespace)::save(int)", "(anonymous namespace)::save"),
            (
                "std::ostream& std::endl<char, std::char_traits<char> >(std::ostream&)",
                "std::endl<char, std::char_traits<char> >",
            ),
            ("std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<< <char>"),
            ("<app::Log as std::io::Write>::write", "<app::Log as std::io::Write>::write"),
        ];
        for (symbol, name) in cases {
            assert_eq!(as_written(symbol), name);
        }
    }
}
