//! The file work of a developer's tree, with no compiler: many small files, written and read back.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

const FILES_PER_FOLDER: usize = 16;
const FOLDERS_PER_AREA: usize = 16;
const TEXT_BYTES: usize = 1 << 18;
/// As a compiler's buffered output does.
const WRITE_BYTES: usize = 4096;

/// Every file is a slice of one text, so that making up content takes none of the measured time.
pub struct SourceTree<'a> {
    root: &'a Path,
    text: Vec<u8>,
    files: Vec<Range<usize>>,
}

impl<'a> SourceTree<'a> {
    pub fn new(root: &'a Path, files: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let text = text(&mut random);
        // Like source files, most are small and a few are large: from 256 bytes to 32 KiB.
        let slice = |_| {
            let least = 256 << random.u32(..7);
            let length = random.u32(least..2 * least) as usize;
            let start = random.u32(..(TEXT_BYTES - length) as u32) as usize;
            start..start + length
        };
        Self { root, text, files: (0..files).map(slice).collect() }
    }

    fn folder(&self, file: usize) -> PathBuf {
        let folder = file / FILES_PER_FOLDER;
        self.root.join(format!("area{}/part{folder}", folder / FOLDERS_PER_AREA))
    }

    fn source(&self, file: usize) -> PathBuf {
        self.folder(file).join(format!("{file}.c"))
    }

    pub fn create(&self) -> Result<usize> {
        for (file, slice) in self.files.iter().enumerate() {
            if file % FILES_PER_FOLDER == 0 {
                fs::create_dir_all(self.folder(file))?;
            }
            write_in_pieces(&self.source(file), &self.text[slice.clone()])?;
        }
        Ok(self.files.len())
    }

    /// Reads each source, writes an object under a temporary name, and adds it to its folder's library.
    pub fn compile(&self) -> Result<usize> {
        for file in 0..self.files.len() {
            let source = self.source(file);
            let object = fs::read(&source)?;
            write_in_pieces(&source.with_extension("tmp"), &object)?;
            fs::rename(source.with_extension("tmp"), source.with_extension("o"))?;
            File::options().append(true).create(true).open(self.folder(file).join("library.a"))?.write_all(&object)?;
        }
        Ok(self.files.len())
    }

    /// Walks the tree, and checks that every source, and every object that is there, is as written.
    pub fn read_back(&self) -> Result<usize> {
        let (mut sources, mut objects) = (0, 0);
        let mut folders = vec![self.root.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                match path.extension().and_then(|extension| extension.to_str()) {
                    _ if path.symlink_metadata()?.is_dir() => folders.push(path),
                    Some(kind @ ("c" | "o")) => {
                        self.verify(&path)?;
                        *(if kind == "c" { &mut sources } else { &mut objects }) += 1;
                    }
                    _ => {}
                }
            }
        }
        ensure!(sources == self.files.len(), "it has {sources} of {} sources", self.files.len());
        Ok(sources + objects)
    }

    fn verify(&self, path: &Path) -> Result<()> {
        let slice = path.file_stem().and_then(|stem| self.files.get(stem.to_str()?.parse::<usize>().ok()?));
        let slice = slice.with_context(|| format!("{} does not belong there", path.display()))?;
        ensure!(fs::read(path)? == self.text[slice.clone()], "{} is not as it was written", path.display());
        Ok(())
    }
}

fn write_in_pieces(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = File::create_new(path)?;
    Ok(content.chunks(WRITE_BYTES).try_for_each(|piece| file.write_all(piece))?)
}

/// Lines of made-up words, which compress much as source code does.
pub fn text(random: &mut Rng) -> Vec<u8> {
    let word = |_| (0..random.u32(2..12)).map(|_| random.u8(b'a'..=b'z')).collect();
    let words: Vec<Vec<u8>> = (0..256).map(word).collect();
    let mut text = Vec::with_capacity(TEXT_BYTES + 16);
    while text.len() < TEXT_BYTES {
        text.extend(&words[usize::from(random.u8(..))]);
        text.push(if random.u8(..6) == 0 { b'\n' } else { b' ' });
    }
    text.truncate(TEXT_BYTES);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_back_finds_another_seed_and_a_lost_file() {
        let root = tempfile::tempdir().unwrap();
        let tree = SourceTree::new(root.path(), 20, 1);
        tree.create().unwrap();
        tree.compile().unwrap();
        assert_eq!(SourceTree::new(root.path(), 20, 1).read_back().unwrap(), 40);
        assert!(SourceTree::new(root.path(), 20, 2).read_back().is_err());
        fs::remove_file(tree.source(17)).unwrap();
        assert!(tree.read_back().unwrap_err().to_string().contains("19 of 20"));
    }
}
