//! The folder in which a workload is set up, and how commands are run there.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::{Rc, Weak};

use anyhow::{Context, Result, bail};

use super::host_load::Order;
use super::shell::ShellCommand;
use super::{port, programs};
use crate::bench::BenchContext;
use crate::formats::workload::template::{self, SECRET};
use crate::model::benchmark::shell_line;
use crate::model::condition::DEFAULT;
use crate::model::workload::{Setup, Values, WorkloadCase};
use crate::sys::launcher::Launcher;
use crate::sys::{file, own_binary};

/// The user and group `nobody`.
const NOBODY: u32 = if cfg!(target_os = "macos") { u32::MAX - 1 } else { 65534 };

/// Holds links under the names that the workload uses, to programs that have others here. It also holds copies of the
/// programs that `nobody` cannot reach.
const STAND_INS: &str = ".stand-ins";

thread_local! {
    static WORKSPACES: RefCell<Vec<Weak<Workspace>>> = const { RefCell::new(Vec::new()) };
}

pub struct Workspace {
    pub folder: PathBuf,
    pub context: BenchContext,
    /// The case that was set up first, whose values the set-up used.
    first_case: WorkloadCase,
    secret: String,
    /// Who runs the commands, if not the user.
    owner: Option<u32>,
    /// The values of the set-up, once there may be something to clean up.
    cleanup_values: Option<Values>,
}

impl Workspace {
    /// Cases share a workspace when nothing in their set-up tells them apart.
    pub fn of(case: &WorkloadCase, context: &BenchContext) -> Result<Rc<Self>> {
        let fits = |workspace: &Rc<Self>| same_setup(&workspace.first_case, case);
        if let Some(workspace) =
            WORKSPACES.with_borrow(|workspaces| workspaces.iter().filter_map(Weak::upgrade).find(fits))
        {
            return Ok(workspace);
        }
        let workspace = Rc::new(Self::build(case, context)?);
        WORKSPACES.with_borrow_mut(|workspaces| workspaces.push(Rc::downgrade(&workspace)));
        Ok(workspace)
    }

    fn build(case: &WorkloadCase, context: &BenchContext) -> Result<Self> {
        let secret = secret()?;
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix("w").permissions(fs::Permissions::from_mode(0o700)).tempdir_in(&context.scratch);
        let mut workspace = Self {
            folder: folder.context("cannot make the workload's folder (TMPDIR chooses the place)")?.keep(),
            context: context.clone(),
            first_case: case.clone(),
            secret,
            owner: None,
            cleanup_values: None,
        };
        let values = workspace.values(case, context.cpus.len())?;
        workspace.write_files(&values)?;
        for (name, program) in programs::stand_ins(&case.setup) {
            let links = workspace.folder.join(STAND_INS);
            fs::create_dir_all(&links).and_then(|()| std::os::unix::fs::symlink(program, links.join(name)))?;
        }
        workspace.run_untimed("fetching", &case.setup.fetch, &values)?;
        if case.setup.unprivileged && rustix::process::geteuid().is_root() {
            workspace.copy_private_programs()?;
            hand_over(&workspace.folder)?;
            workspace.owner = Some(NOBODY);
        }
        workspace.cleanup_values = Some(values.clone());
        workspace.run_untimed("the set-up", &case.setup.commands, &values)?;
        Ok(workspace)
    }

    /// `cargo install` leaves a program in root's home, which `nobody` cannot enter. A copy gives away no more than the
    /// program that was going to be run, and it has none of the original's special rights. The folder must still be
    /// root's alone, so that no other user can put a link where root writes.
    fn copy_private_programs(&self) -> Result<()> {
        let (setup, copies) = (&self.first_case.setup, self.folder.join(STAND_INS));
        // A program that is named by its path is not looked for on the search path, so a copy would not be used.
        for required in setup.requires.iter().filter(|required| !required.program.contains('/')) {
            let Some(original) = programs::private_to_its_owner(&required.program, setup) else { continue };
            let path = copies.join(&required.program);
            let copy = || {
                fs::create_dir_all(&copies)?;
                // A stand-in's link may be there, and writing through it would overwrite the original.
                let _ = fs::remove_file(&path);
                let mut file = File::options().write(true).create_new(true).mode(0o700).open(&path)?;
                std::io::copy(&mut File::open(&original)?, &mut file)
            };
            copy().with_context(|| {
                format!("cannot copy {} to where `nobody` can run it (TMPDIR chooses the place)", original.display())
            })?;
        }
        Ok(())
    }

    /// A likely cause and its fix, to follow the failure of `script`. It is empty unless the script calls a program that
    /// the workload's user cannot reach. Even a copy of that fails if it needs the files beside it.
    pub fn hint_on_private_programs(&self, script: &str) -> String {
        if self.owner.is_none() {
            return String::new();
        }
        let setup = &self.first_case.setup;
        let required = setup.requires.iter().map(|required| required.program.as_str());
        let called = required.filter(|program| template::mentions(script, program));
        let mut programs = called.chain(script.lines().filter_map(template::first_program));
        match programs.find_map(|program| programs::private_to_its_owner(program, setup)) {
            Some(path) => format!(
                "\nThis workload runs as `nobody`, who cannot reach {} or the files beside it. If that is the cause, \
                 install it outside root's home, such as in /usr/local, or run spectax as an ordinary user.",
                path.display()
            ),
            None => String::new(),
        }
    }

    fn run_untimed(&self, what: &str, commands: &[String], values: &Values) -> Result<()> {
        commands
            .iter()
            .try_for_each(|command| self.shell_command(what, command, values).run(self.first_case.timeout).map(drop))
    }

    /// `command`, to be run on this machine, outside the condition.
    pub fn shell_command<'a>(&'a self, what: &'a str, command: &str, values: &Values) -> ShellCommand<'a> {
        ShellCommand::new(self, what, template::fill_command(command, values))
    }

    /// The value of every placeholder, with a port that is free now.
    pub fn values(&self, case: &WorkloadCase, cpus: usize) -> Result<Values> {
        let address = case.remote.as_ref().map_or(IpAddr::V4(Ipv4Addr::LOCALHOST), |remote| remote.listen);
        let endpoint = port::free(address)?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let provided = [
            ("address", address.to_string()),
            ("port", endpoint.port().to_string()),
            ("endpoint", endpoint.to_string()),
            (SECRET, self.secret.clone()),
            ("cpus", cpus.to_string()),
            ("folder", text(&self.folder)),
            // For a user with no home; the case's own constant comes later, and wins.
            ("cache", text(&self.folder.join("cache"))),
            ("spectax", text(&own_binary::for_others(&self.context.scratch)?)),
            ("condition", self.condition()),
            ("profiling", self.context.profiling.to_string()),
        ];
        let provided = provided.into_iter().map(|(name, value)| (name.to_owned(), value));
        Ok(provided.chain(case.parameters.clone()).chain(case.constants.clone()).collect())
    }

    /// As `spectax exec` takes it.
    fn condition(&self) -> String {
        let Launcher { switches, env, .. } = &self.context.measured;
        let variables = env.iter().map(|(name, value)| format!("env.{name}=\"{value}\""));
        Vec::from_iter([DEFAULT.to_owned()].into_iter().chain(switches.words()).chain(variables)).join(" ")
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.first_case.setup.files.values()
    }

    pub fn write_files(&self, values: &Values) -> Result<()> {
        for (name, text) in &self.first_case.setup.files {
            let path = self.folder.join(name);
            let write = || {
                // The folder may be another user's, who could have put a link in the file's place.
                let _ = fs::remove_file(&path);
                let mut file = File::options().write(true).create_new(true).mode(0o644).open(&path)?;
                std::os::unix::fs::fchown(&file, self.owner, self.owner)?;
                file.write_all(template::fill_text(text, values).as_bytes())
            };
            write().with_context(|| format!("cannot write {} (TMPDIR chooses the place)", path.display()))?;
        }
        Ok(())
    }

    /// `script` for the guest's host, which has the same programs but not this folder.
    pub fn order(&self, script: &str) -> Order {
        let setup = &self.first_case.setup;
        let quoted = |text: &OsStr| shell_line(&[text.to_string_lossy()]);
        let alias = |(name, program): (&str, PathBuf)| format!("alias {name}={}\n", quoted(program.as_os_str()));
        let aliases: String = programs::stand_ins(setup).into_iter().map(alias).collect();
        let path = quoted(&programs::search_path(setup, &[]));
        Order { id: fastrand::u64(..), script: format!("PATH={path}\n{aliases}{script}"), owner: self.owner }
    }

    /// Makes `shell` run in this folder, as its owner.
    pub fn enter(&self, shell: &mut Command, launcher: &Launcher) {
        shell.stdin(Stdio::null()).current_dir(&self.folder);
        let path = [programs::search_path(&self.first_case.setup, &launcher.env), self.folder.join(STAND_INS).into()];
        shell.env("PATH", path.join(":".as_ref())).env("TMPDIR", &self.folder);
        if let Some(owner) = self.owner {
            shell.uid(owner).gid(owner).env("HOME", &self.folder);
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if let Some(values) = &self.cleanup_values {
            for command in &self.first_case.setup.cleanup {
                // The measurements stand, and one failed step is no reason to leave out the next.
                let _ = self.shell_command("the clean-up", command, values).run(self.first_case.timeout);
            }
        }
        file::remove_all(&self.folder);
    }
}

fn same_setup(a: &WorkloadCase, b: &WorkloadCase) -> bool {
    let Setup { files, fetch, commands, cleanup, .. } = &a.setup;
    let mut used =
        files.values().chain(fetch).chain(commands).chain(cleanup).flat_map(|text| template::placeholders(text));
    (&a.setup, &a.parameters) == (&b.setup, &b.parameters)
        && used.all(|(_, name)| a.constants.get(name) == b.constants.get(name))
}

fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    let read = File::open("/dev/urandom").and_then(|mut random| std::io::Read::read_exact(&mut random, &mut bytes));
    read.context("cannot read /dev/urandom")?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

fn hand_over(folder: &Path) -> Result<()> {
    let is_closed = |above: &&Path| above.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o001 == 0);
    if let Some(closed) = folder.ancestors().skip(1).find(is_closed) {
        bail!("this workload runs as `nobody`, who cannot enter {}: set TMPDIR to another folder", closed.display());
    }
    give_away(folder).context("cannot give the workload's folder to `nobody`: run spectax as an ordinary user")
}

/// A folder changes hands last, so that nobody else can alter it while root is inside.
fn give_away(path: &Path) -> std::io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| give_away(&entry?.path()))?;
    }
    std::os::unix::fs::lchown(path, Some(NOBODY), Some(NOBODY))
}
