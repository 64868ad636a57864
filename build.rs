//! Compiles the 32-bit probe where a toolchain for it exists. Without one, the binary embeds an
//! empty file, and `spectax list` says what to install.

use std::path::{Path, PathBuf};
use std::{env, fs};

const SOURCE: &str = "src/bench/probe/probe32.c";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let program = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("probe32");
    let target_is = |key: &str, value: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|it| it == value);
    if target_is("OS", "linux") && target_is("ARCH", "x86_64") {
        // Installing the 32-bit C library's headers changes one of these, which earns another try.
        for folder in ["/usr/include", "/usr/include/gnu"].into_iter().filter(|folder| Path::new(folder).exists()) {
            println!("cargo::rerun-if-changed={folder}");
        }
        if compile(&program) {
            return Ok(());
        }
    }
    fs::write(program, [])
}

fn compile(program: &Path) -> bool {
    let Ok(compiler) = cc::Build::new().cargo_warnings(false).try_get_compiler() else { return false };
    // Without builtins, every call really goes to the C library.
    let flags = ["-m32", "-O2", "-fno-builtin", "-U_FORTIFY_SOURCE", "-s", SOURCE, "-o"];
    let compiled = std::process::Command::new(compiler.path()).args(flags).arg(program).output();
    compiled.is_ok_and(|output| output.status.success())
}
