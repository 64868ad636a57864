//! The 32-bit probe program, which the build embeds if it could compile it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use tempfile::{NamedTempFile, TempPath};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe32"));
const LOADER: &str = "/lib/ld-linux.so.2";

pub fn lacks() -> Option<&'static str> {
    static LACKS: LazyLock<Option<&str>> = LazyLock::new(|| {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            Some("Linux on x86-64")
        } else if PROGRAM.is_empty() {
            Some("a 32-bit C toolchain (install gcc-multilib or glibc-devel.i686, then build spectax again)")
        } else if !Path::new(LOADER).exists() {
            Some("the 32-bit C library (install libc6-i386 or glibc.i686)")
        } else if Command::new(LOADER).arg("--version").output().is_err() {
            Some("a kernel that runs 32-bit programs (CONFIG_IA32_EMULATION, ia32_emulation=on)")
        } else {
            None
        }
    });
    *LACKS
}

/// A copy that can be run for as long as this lives.
pub enum Program32 {
    OnDisk(TempPath),
    #[cfg(target_os = "linux")]
    InMemory(File),
}

impl Program32 {
    pub fn unpack(folder: &Path) -> Result<Self> {
        let mut file = NamedTempFile::with_prefix_in("probe32-", folder)?;
        file.write_all(PROGRAM)?;
        File::set_permissions(file.as_file(), PermissionsExt::from_mode(0o700))?;
        // Hardened machines mount their temporary folder noexec.
        #[cfg(target_os = "linux")]
        if rustix::fs::access(file.path(), rustix::fs::Access::EXEC_OK).is_err() {
            let mut memory = File::from(rustix::fs::memfd_create("probe32", rustix::fs::MemfdFlags::CLOEXEC)?);
            memory.write_all(PROGRAM)?;
            return Ok(Self::InMemory(memory));
        }
        Ok(Self::OnDisk(file.into_temp_path()))
    }

    pub fn path(&self) -> PathBuf {
        match self {
            Self::OnDisk(path) => path.to_path_buf(),
            #[cfg(target_os = "linux")]
            Self::InMemory(file) => format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into(),
        }
    }
}
