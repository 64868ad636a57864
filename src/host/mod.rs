//! Reads a machine, live or from a copied tree.

use std::path::Path;

use crate::model::host::Host;

/// The machine that this process runs on, as this process sees it.
pub fn live() -> Host {
    Host::default()
}

/// The type of the file system that holds `path`.
pub fn file_system(_path: &Path) -> Option<String> {
    None
}
