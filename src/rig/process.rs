//! The process rig: switches that a process sets for its children, with no root and no reboot.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::delay::{self, Calibration, Delay};
use super::local::{LocalSession, LocalWorker};
use super::{EnterError, EnterRequest, Rig, RigContext, RigInfo, RigKind, Session};
use crate::model::condition::{Condition, DEFAULT, INDIRECT_BRANCH_ON, STORE_BYPASS_ON, key_of};
use crate::model::host::{Host, Speculation};
use crate::model::mitigation;
use crate::model::suggest::did_you_mean;
use crate::model::warning::Warning;
use crate::sys::guardian::Guardian;
use crate::sys::own_binary;
use crate::sys::switches::{DIVISIONS_KEY, Switches};
use crate::worker::{self, Fault};

const DELAY_KEY: &str = "syscall_delay";
const SECCOMP_FILTERED: u32 = 2;

pub struct ProcessRig {
    guardian: Guardian,
    /// The machine as spectax itself sees it.
    outside: Host,
    profile_hz: Option<u32>,
    /// Measured when the first delay needs it.
    calibration: Option<Calibration>,
}

#[derive(Debug, Default, PartialEq)]
struct Asked {
    store_bypass: bool,
    indirect_branch: bool,
    delay: Option<Duration>,
}

impl ProcessRig {
    pub fn new(context: RigContext) -> Self {
        Self {
            guardian: context.guardian.clone(),
            outside: crate::host::live(),
            profile_hz: context.profile_hz,
            calibration: None,
        }
    }

    fn session(&mut self, condition: &Condition, deadline: Option<Instant>) -> Result<LocalSession, Fault> {
        let asked = read(condition)?;
        let delay = asked.delay.map(|wanted| self.calibrated(wanted)).transpose()?;
        let switches = asked.switches(delay.map(|delay| delay.divisions));
        let worker = LocalWorker {
            command: own_binary(worker::ROLE)?,
            scratch: self.guardian.scratch()?,
            switches,
            profile_hz: self.profile_hz,
        };
        let mut session = worker.start(&self.guardian, deadline)?;
        let verified = &mut session.verified;
        if asked != Asked::default() {
            verify(&asked, &self.outside.speculation, &verified.state.speculation)?;
        }
        verified.fingerprint = format!("{:?} {:?}", verified.state.speculation, asked.delay);
        verified.facts.extend(delay.map(|delay| {
            (DELAY_KEY.to_owned(), format!("{:.0} ns, by {} divisions", delay.nanoseconds, delay.divisions))
        }));
        Ok(session)
    }

    fn calibrated(&mut self, wanted: Duration) -> Result<Delay> {
        match &self.calibration {
            Some(calibration) => calibration.delay_of(wanted),
            None => self.calibration.insert(Calibration::measure()?).delay_of(wanted),
        }
    }
}

impl Rig for ProcessRig {
    fn info(&self) -> RigInfo {
        RigInfo {
            name: "process".into(),
            kind: RigKind::SideBySide,
            boots: false,
            basis: self.outside.basis(),
            seconds_to_enter: 0.0,
        }
    }

    fn accept(&mut self, conditions: &[Condition]) -> Result<Vec<Warning>> {
        conditions.iter().try_for_each(|condition| read(condition).map(drop))?;
        Ok(Vec::new())
    }

    fn is_machine_wide(&self) -> bool {
        false
    }

    fn enter(&mut self, request: EnterRequest) -> Result<Vec<Box<dyn Session>>, EnterError> {
        let mut sessions: Vec<Box<dyn Session>> = Vec::new();
        for (place, condition) in request.conditions.iter().enumerate() {
            let session =
                self.session(condition, request.deadline).map_err(|fault| EnterError::Failed(Some(place), fault))?;
            sessions.push(Box::new(session));
        }
        Ok(sessions)
    }
}

/// Puts this process, and whatever it becomes, into `condition`. Its variables are left to the caller.
pub fn enter_for_good(condition: &Condition) -> Result<()> {
    let words = condition.without_env().words.into_iter().filter(|word| key_of(word) != DIVISIONS_KEY).collect();
    let asked = read(&Condition { name: condition.name.clone(), words })?;
    let given = condition.value(DIVISIONS_KEY).map(str::parse).transpose().context("unreadable delay")?;
    let calibrated = asked.delay.map(|wanted| Calibration::measure()?.delay_of(wanted)).transpose()?;
    asked.switches(given.or(calibrated.map(|delay| delay.divisions))).apply_to_this_thread()
}

impl Asked {
    fn switches(&self, delay_divisions: Option<u32>) -> Switches {
        Switches {
            disable_store_bypass: self.store_bypass,
            disable_indirect_branch_speculation: self.indirect_branch,
            delay_divisions,
        }
    }
}

fn read(condition: &Condition) -> Result<Asked> {
    let mut asked = Asked::default();
    for word in &condition.words {
        match word.as_str() {
            STORE_BYPASS_ON => asked.store_bypass = true,
            INDIRECT_BRANCH_ON => asked.indirect_branch = true,
            _ if key_of(word) == DELAY_KEY => {
                asked.delay = Some(delay::parse(word.split_once('=').unwrap_or_default().1)?)
            }
            _ => match mitigation::rigs_for(word) {
                Some(rigs) => bail!("`{word}` cannot be set for one process: use {rigs}"),
                None => {
                    let with_value =
                        format!("{DELAY_KEY}={}", word.split_once('=').map_or("300ns", |(_, value)| value));
                    let own = [DEFAULT, "ssbd", STORE_BYPASS_ON, INDIRECT_BRANCH_ON, &with_value];
                    let hint = did_you_mean(word, own.into_iter().chain(mitigation::known_words()));
                    bail!(
                        "unknown condition `{word}`{hint}; one process can take default, ssbd, {INDIRECT_BRANCH_ON} and {DELAY_KEY}=300ns, and --on vm any boot parameter"
                    )
                }
            },
        }
    }
    Ok(asked)
}

/// Compares a measured child's state with that of spectax itself.
fn verify(asked: &Asked, outside: &Speculation, inside: &Speculation) -> Result<()> {
    let switches = [
        (asked.store_bypass, STORE_BYPASS_ON, &outside.store_bypass, &inside.store_bypass),
        (asked.indirect_branch, INDIRECT_BRANCH_ON, &outside.indirect_branch, &inside.indirect_branch),
    ];
    for (_, word, before, after) in switches.into_iter().filter(|switch| switch.0) {
        let Some(after) = after else {
            bail!("`{word}` cannot be verified: this kernel does not report it in /proc/self/status")
        };
        ensure!(
            before.as_ref() != Some(after),
            "`{word}` changed nothing: processes here are `{after}` with or without it"
        );
    }
    ensure!(
        asked.delay.is_none() || inside.seccomp.is_some(),
        "`{DELAY_KEY}` cannot be verified: /proc/self/status is missing or does not report seccomp; mount /proc"
    );
    ensure!(
        asked.delay.is_none() || inside.seccomp == Some(SECCOMP_FILTERED),
        "`{DELAY_KEY}` did not take effect: the measured process has no seccomp filter"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(text: &str) -> Result<Asked> {
        read(&Condition::parse(text)?)
    }

    fn store_bypass(state: &str) -> Speculation {
        Speculation { store_bypass: Some(state.into()), ..Speculation::default() }
    }

    #[test]
    fn a_switch_counts_only_if_the_child_shows_it() {
        let ssbd = asked("ssbd").unwrap();
        assert!(verify(&ssbd, &store_bypass("thread vulnerable"), &store_bypass("thread mitigated")).is_ok());
        let forced = store_bypass("thread force mitigated");
        assert!(verify(&ssbd, &forced, &forced).unwrap_err().to_string().contains("changed nothing"));
        assert!(verify(&ssbd, &Speculation::default(), &Speculation::default()).is_err());
        assert!(verify(&asked("syscall_delay=1us").unwrap(), &forced, &forced).is_err());
    }

    #[test]
    fn foreign_words_name_their_rig_and_typos_their_nearest() {
        assert!(asked("nopti").unwrap_err().to_string().contains("--on vm"));
        assert!(asked("sbbd").unwrap_err().to_string().contains("did you mean `ssbd`"));
        assert!(asked("syscal_delay=1us").unwrap_err().to_string().contains("did you mean `syscall_delay=1us`"));
    }
}
