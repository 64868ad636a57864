//! Picks the modules that a guest needs, with their dependencies, from a tree that depmod never saw.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const SUFFIXES: [&str; 4] = [".ko", ".ko.xz", ".ko.zst", ".ko.gz"];

pub struct Module {
    pub name: String,
    /// Uncompressed, since not every kernel can unpack its own.
    pub bytes: Vec<u8>,
}

pub struct ModuleTree {
    files: HashMap<String, PathBuf>,
    built_in: HashSet<String>,
}

impl ModuleTree {
    pub fn read(folder: &Path) -> Self {
        let list = fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
        let built_in = list.lines().filter_map(|line| name_of(Path::new(line))).collect();
        let mut tree = Self { files: HashMap::new(), built_in };
        tree.add_files(folder);
        tree
    }

    pub fn has(&self, name: &str) -> bool {
        self.built_in.contains(name) || self.files.contains_key(name)
    }

    /// What must be loaded to have all of `wanted`, each module after those that it needs.
    pub fn load_order(&self, wanted: &[&str]) -> Result<Vec<Module>> {
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        wanted.iter().try_for_each(|name| self.visit(name, &mut seen, &mut order))?;
        Ok(order)
    }

    fn visit(&self, name: &str, seen: &mut HashSet<String>, order: &mut Vec<Module>) -> Result<()> {
        if self.built_in.contains(name) || !seen.insert(name.to_owned()) {
            return Ok(());
        }
        let Some(path) = self.files.get(name) else { bail!("the module {name} is missing") };
        let bytes = unpack(path).with_context(|| format!("cannot read the module {}", path.display()))?;
        dependencies(&bytes).iter().try_for_each(|needed| self.visit(needed, seen, order))?;
        order.push(Module { name: name.to_owned(), bytes });
        Ok(())
    }

    /// Does not follow links to folders: `build` and `source` lead to whole source trees.
    fn add_files(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_files(&path);
            } else if let Some(name) = name_of(&path) {
                self.files.insert(name, path);
            }
        }
    }
}

/// The kernel treats `-` and `_` in a module's name alike.
fn name_of(path: &Path) -> Option<String> {
    let file = path.file_name()?.to_str()?;
    Some(SUFFIXES.iter().find_map(|suffix| file.strip_suffix(suffix))?.replace('-', "_"))
}

fn unpack(path: &Path) -> Result<Vec<u8>> {
    let packed = fs::read(path)?;
    let mut bytes = Vec::new();
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("xz") => lzma_rs::xz_decompress(&mut &packed[..], &mut bytes)?,
        Some("zst") => drop(ruzstd::decoding::StreamingDecoder::new(&packed[..])?.read_to_end(&mut bytes)?),
        Some("gz") => drop(flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes)?),
        _ => return Ok(packed),
    }
    Ok(bytes)
}

/// A module describes itself in `key=value` strings, each ended by a zero byte.
fn dependencies(module: &[u8]) -> Vec<String> {
    let list = module.split(|byte| *byte == 0).find_map(|text| text.strip_prefix(b"depends=")).unwrap_or_default();
    String::from_utf8_lossy(list)
        .split(',')
        .filter(|name| !name.is_empty())
        .map(|name| name.replace('-', "_"))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn module(depends: &str) -> Vec<u8> {
        format!("\x7fELF\0license=GPL\0depends={depends}\0").into_bytes()
    }

    fn tree_in_every_compression() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        fs::create_dir(folder.path().join("kernel")).unwrap();
        write("modules.builtin", b"kernel/drivers/in-core.ko\n");
        write("kernel/top.ko", &module("left-arm,right"));
        let mut xz = Vec::new();
        lzma_rs::xz_compress(&mut &module("base")[..], &mut xz).unwrap();
        write("kernel/left-arm.ko.xz", &xz);
        let level = ruzstd::encoding::CompressionLevel::Fastest;
        write("kernel/right.ko.zst", &ruzstd::encoding::compress_to_vec(&module("base,in_core")[..], level));
        let mut gz = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gz.write_all(&module("")).unwrap();
        write("kernel/base.ko.gz", &gz.finish().unwrap());
        folder
    }

    #[test]
    fn modules_load_once_unpacked_and_after_what_they_need() {
        let folder = tree_in_every_compression();
        let order = ModuleTree::read(folder.path()).load_order(&["top", "in_core", "base"]).unwrap();
        let names: Vec<&str> = order.iter().map(|module| module.name.as_str()).collect();
        assert_eq!(names, ["base", "left_arm", "right", "top"]);
        assert!(order.iter().all(|module| module.bytes.starts_with(b"\x7fELF")));
    }

    #[test]
    fn a_missing_or_damaged_dependency_is_named() {
        let folder = tree_in_every_compression();
        let fault = || ModuleTree::read(folder.path()).load_order(&["top"]).err().unwrap().to_string();
        fs::write(folder.path().join("kernel/base.ko.gz"), "damaged").unwrap();
        assert!(fault().contains("base.ko.gz"));
        fs::remove_file(folder.path().join("kernel/base.ko.gz")).unwrap();
        assert_eq!(fault(), "the module base is missing");
    }
}
