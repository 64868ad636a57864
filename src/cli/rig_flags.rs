//! The flags that choose a rig.

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::reboot_flags::RebootFlags;
use super::vm_flags::VmFlags;
use crate::rig::RigChoice;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum On {
    /// Switches for the measured process alone; no root
    #[default]
    Process,
    /// This machine's run-time switches; root
    Host,
    /// QEMU guests; no root
    Vm,
    /// This machine, rebooted into each condition; root
    Reboot,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct RigFlags {
    /// How to put a machine into each condition
    #[arg(long, value_enum, value_name = "RIG", default_value_t, help_heading = "Rig")]
    pub on: On,

    /// Show the plan and its likely duration, and measure nothing
    #[arg(long, help_heading = "Rig")]
    pub dry_run: bool,

    /// Reboot without asking first
    #[arg(long, help_heading = "Rig")]
    pub yes: bool,

    #[command(flatten)]
    vm: VmFlags,

    #[command(flatten)]
    reboot: RebootFlags,
}

impl RigFlags {
    pub fn choice(&self) -> Result<RigChoice> {
        for (flag, rig, name) in
            [(self.vm.first_given(), On::Vm, "vm"), (self.reboot.first_given(), On::Reboot, "reboot")]
        {
            if let Some(flag) = flag.filter(|_| self.on != rig) {
                bail!("{flag} belongs to the {name} rig: add --on {name}, or leave it out");
            }
        }
        Ok(match self.on {
            On::Process => RigChoice::Process,
            On::Host => RigChoice::Host,
            On::Vm => RigChoice::Vm(self.vm.options()?),
            On::Reboot => RigChoice::Reboot(self.reboot.options()?),
        })
    }
}
