//! Finds a kernel's image, its release and the folder of its modules.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// Free of links.
    pub image: PathBuf,
    /// As `uname -r` would print it.
    pub release: String,
    /// A kernel with its drivers built in needs none.
    pub modules: Option<PathBuf>,
}

impl Kernel {
    pub fn running() -> Result<Self> {
        let release = rustix::system::uname().release().to_string_lossy().into_owned();
        let places = [
            format!("/boot/vmlinuz-{release}"),
            format!("/lib/modules/{release}/vmlinuz"),
            format!("/boot/kernel-{release}"),
            "/run/booted-system/kernel".to_owned(),
        ];
        let image = places.iter().map(Path::new).find(|place| place.exists()).with_context(|| {
            format!("cannot find the running kernel's image, {}: name a kernel with --kernel PATH", places[0])
        })?;
        Self::at(image)
    }

    pub fn at(path: &Path) -> Result<Self> {
        let unreadable = |error: std::io::Error| {
            let fix = match error.kind() {
                ErrorKind::PermissionDenied => "unpack its package in any folder, and name the vmlinuz there",
                _ => "name a kernel image, such as /boot/vmlinuz-RELEASE",
            };
            anyhow!("cannot read the kernel {}: {}; {fix}", path.display(), error.kind())
        };
        let image = path.canonicalize().map_err(unreadable)?;
        ensure!(image.is_file(), "the kernel {} is not a file: name the image itself, its vmlinuz", path.display());
        let release = release_of(&image).map_err(unreadable)?.with_context(|| {
            format!("{} is not an x86 Linux kernel: name a vmlinuz, bzImage or vmlinux", path.display())
        })?;
        let named = std::path::absolute(path)?;
        let modules = [&image, &named].into_iter().find_map(|image| modules_near(image, &release));
        Ok(Self { image, release, modules })
    }
}

fn release_of(image: &Path) -> std::io::Result<Option<String>> {
    const SETUP_BYTES: u64 = 1 << 17;
    let mut file = fs::File::open(image)?;
    let mut bytes = Vec::new();
    file.by_ref().take(SETUP_BYTES).read_to_end(&mut bytes)?;
    if !bytes.starts_with(b"\x7fELF") {
        return Ok(release_in_boot_header(&bytes));
    }
    file.read_to_end(&mut bytes)?;
    let banner = b"Linux version ";
    let mut banners = bytes.windows(banner.len()).enumerate().filter(|(_, window)| window == banner);
    Ok(banners.find_map(|(at, _)| release_at(&bytes[at + banner.len()..])))
}

/// The x86 boot protocol puts a signature at 0x202, and at 0x20e the version's offset from 0x200.
fn release_in_boot_header(bytes: &[u8]) -> Option<String> {
    let header = bytes.get(0x202..0x210).filter(|header| header.starts_with(b"HdrS"))?;
    release_at(bytes.get(0x200 + usize::from(u16::from_le_bytes([header[12], header[13]]))..)?)
}

fn release_at(text: &[u8]) -> Option<String> {
    let word = text.split(|byte| !byte.is_ascii_graphic()).next()?;
    (word.first()?.is_ascii_digit() && !word.contains(&b'/')).then(|| String::from_utf8_lossy(word).into_owned())
}

/// Looks upwards from the image, which covers an unpacked package, a build tree and the system itself.
fn modules_near(image: &Path, release: &str) -> Option<PathBuf> {
    image.ancestors().skip(1).find_map(|folder| {
        let installed = ["lib/modules", "usr/lib/modules", "kernel-modules/lib/modules"];
        let found = installed.iter().map(|place| folder.join(place).join(release)).find(|place| place.is_dir());
        found.or_else(|| folder.join("modules.builtin").is_file().then(|| folder.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_image(path: &Path) {
        let mut bytes = vec![0; 0x300];
        bytes[0x202..0x206].copy_from_slice(b"HdrS");
        bytes[0x20f] = 1;
        bytes.extend(b"9.9.9-test (nobody@nowhere) #1\0");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    #[test]
    fn modules_are_found_wherever_a_package_puts_them() {
        for (image, modules) in [
            ("boot/vmlinuz", "lib/modules/9.9.9-test"),
            ("boot/vmlinuz", "usr/lib/modules/9.9.9-test"),
            ("usr/lib/modules/9.9.9-test/vmlinuz", "usr/lib/modules/9.9.9-test"),
            ("linux/arch/x86/boot/bzImage", "linux"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            write_image(&root.join(image));
            fs::create_dir_all(root.join(modules)).unwrap();
            fs::write(root.join(modules).join("modules.builtin"), "").unwrap();
            let kernel = Kernel::at(&root.join(image)).unwrap();
            assert_eq!((kernel.release.as_str(), kernel.modules), ("9.9.9-test", Some(root.join(modules))));
        }
    }

    #[test]
    fn an_uncompressed_kernel_gives_its_banner_and_other_files_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("vmlinux");
        fs::write(&path, b"\x7fELF..Linux version %s\0Linux version 9.9.9 (nobody)").unwrap();
        assert_eq!(Kernel::at(&path).unwrap().release, "9.9.9");
        for content in [&b""[..], b"\x7fELF", &[0xff; 0x400]] {
            fs::write(&path, content).unwrap();
            assert!(Kernel::at(&path).unwrap_err().to_string().contains("not an x86 Linux kernel"));
        }
    }
}
