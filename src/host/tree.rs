//! The files of a machine, under some root.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

/// Room for the /proc/cpuinfo of the largest machines, and a bound on a stray link to a device.
const LONGEST_FILE: u64 = 32 << 20;

pub struct Tree {
    root: PathBuf,
}

impl Tree {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    fn open(&self, path: &str) -> Option<impl Read + use<>> {
        // A named pipe in a copied tree must not hang the reader.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.root.join(path));
        Some(file.ok()?.take(LONGEST_FILE))
    }

    /// A file's text without the space around it, unless that is empty.
    pub fn text(&self, path: &str) -> Option<String> {
        let mut bytes = Vec::with_capacity(256);
        self.open(path)?.read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes).replace('\0', " ");
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A file that holds `0` or `1`.
    pub fn flag(&self, path: &str) -> Option<bool> {
        self.text(path)?.parse::<u8>().ok().map(|number| number != 0)
    }

    /// Reads no further than the caller does, so the kernel writes no more than that.
    pub fn lines(&self, path: &str) -> impl Iterator<Item = String> + use<> {
        let lines = self.open(path).into_iter().flat_map(|file| BufReader::with_capacity(4096, file).split(b'\n'));
        lines.map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// The names in a folder, sorted, without its sub-folders and hidden files.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
        let mut names: Vec<String> = files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }
}

/// The two sides of a `name: value` line.
pub fn field(line: &str) -> Option<(&str, &str)> {
    line.split_once(':').map(|(name, value)| (name.trim(), value.trim()))
}
