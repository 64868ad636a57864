//! `spectax advise`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ArgGroup;

use super::machine_flag::MachineFlag;
use super::measure_flags::MeasureFlags;
use super::output::{OutputArgs, ThresholdFlag};
use super::rig_flags::{On, RigFlags};
use super::subject_flags::SubjectFlags;
use super::{Exit, measure};
use crate::advice::doubts::contradictions;
use crate::advice::{Request, advise, parse_line};
use crate::bench::catalog;
use crate::bill::{Here, Payer, Tariff, top};
use crate::counting;
use crate::experiment::Question;
use crate::host;
use crate::model::benchmark::UserCommand;
use crate::model::design::Design;
use crate::model::host::Host;
use crate::model::recording::Scope;
use crate::model::threat::Assumptions;
use crate::model::warning::Warning;
use crate::report::advise::AdviceAnswer;
use crate::report::answer;
use crate::report::measured_advice::MeasuredAdvice;

const EXAMPLES: &str = "\
Examples:
  spectax advise                                                  cheaper ways that keep every boundary
  spectax advise --assume no-guests,trusted-code -- ./my-job      a boot line, and its modelled gain
  spectax advise --assume trusted-code --machine lscpu.txt
  spectax advise --line 'nopti nospectre_v2 mds=off'              what somebody's line would do here
  sudo spectax advise --assume no-guests,trusted-code --on reboot -b nginx      a boot line, measured";

/// The folders in which sudo looks for a program on every distribution.
const FOUND_BY_SUDO: [&str; 2] = ["/usr/bin", "/usr/sbin"];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("subject"))]
pub struct Args {
    /// What you trust: no-guests (none, or only trusted ones), trusted-code (no process runs anyone else's code, web pages' scripts included), or the kernel's words such as no_user_user [default: nothing]
    #[arg(long, value_name = "LIST")]
    assume: Vec<String>,

    /// Judge these boot parameters, as if they were added at the end of the machine's line
    #[arg(long, value_name = "WORDS")]
    line: Option<String>,

    #[command(flatten)]
    machine: MachineFlag,

    #[command(flatten)]
    subject: SubjectFlags,

    #[command(flatten)]
    rig: RigFlags,

    /// With --on: this many boots a side [default: 3]
    #[arg(long, value_name = "N", requires = "on", value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = "Where to measure")]
    replicates: Option<u32>,

    /// With --on: save the results here
    #[arg(short = 'o', long = "output", value_name = "FILE", requires = "on", help_heading = "Output")]
    results_file: Option<PathBuf>,

    #[command(flatten)]
    threshold: ThresholdFlag,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    args.output.check()?;
    args.rig.choice()?;
    let (assumed, described) = (Assumptions::parse(&args.assume)?, args.machine.read()?);
    let line = args.line.as_deref().map(parse_line).transpose()?;
    if args.rig.on == On::Process {
        return args.output.answer(&modelled(&args, &assumed, line.as_deref(), described)?);
    }
    ensure!(
        matches!(args.rig.on, On::Vm | On::Reboot),
        "a boot line needs a boot: use --on vm or --on reboot, or leave --on out for a modelled gain"
    );
    ensure!(
        described.is_none() && !args.subject.is_running(),
        "--on boots a machine and starts the work there: leave out --machine, --pid and --cgroup, and give -b or a command"
    );
    let flags = MeasureFlags {
        benchmarks: Vec::from_iter(args.subject.bench.clone()),
        workloads: args.subject.workloads.clone(),
        replicates: args.replicates,
        max_time: args.subject.max_time,
        results_file: args.results_file.clone(),
        ..MeasureFlags::default()
    };
    let command = args.subject.user_command().map(|command| UserCommand { warmup_runs: 1, ..command });
    let against = contradictions(&assumed, &host::programs());
    let mut spec = flags.spec_for(command, Question::Advice { assumed, line }, &args.output, args.threshold.pct)?;
    let is_local = args.rig.on == On::Reboot;
    if is_local {
        // They are stored with the results, since the answer comes after the reboots.
        spec.selection.notes.extend(against);
    }
    let loader = if is_local { host::boot_loader() } else { None };
    measure::run(spec, &args.rig, &args.output, &|results| {
        let Some(Design::Advice(line)) = answer::design_of(results) else { bail!("these results hold no boot line") };
        let measured = MeasuredAdvice::of(results, line, &args.threshold.options())?
            .context("the default condition never came up")?;
        args.output.answer(&AdviceAnswer { loader: loader.clone(), ..measured.advice })
    })
}

fn modelled(
    args: &Args,
    assumed: &Assumptions,
    line: Option<&[String]>,
    described: Option<Host>,
) -> Result<AdviceAnswer> {
    if args.subject.user_command().is_none() {
        args.machine.warn_of_unread_input();
    }
    let local = host::live();
    let recording = if args.rig.dry_run { None } else { args.subject.record()? };
    // A saved recording may be from another machine, or from another boot of this one.
    let recorded_on = recording.as_ref().map(|recording| &recording.host);
    let host = described.as_ref().or(recorded_on).unwrap_or(&local);
    let is_local =
        described.is_none() && (&host.hostname, &host.command_line) == (&local.hostname, &local.command_line);
    ensure!(
        !host.vulnerabilities.is_empty(),
        "this system does not say which mitigations it runs: describe a Linux machine with --machine"
    );
    let payer = match &recording {
        Some(recording) => Payer::own(recording, host),
        None if is_local && !args.rig.dry_run => {
            let prices = &counting::time_prices(host, counting::TIME_TO_PRICE)?;
            Payer::typical(host, Some(Here { host, prices }))
        }
        None => Payer::typical(host, None),
    };
    let threshold_pct = payer.is_own().then_some(args.threshold.pct);
    let mut advice = advise(&Request { host, assumed, line, payer: Some(&payer), threshold_pct })?;
    if is_local {
        advice.warnings.splice(0..0, contradictions(assumed, &host::programs()));
    }
    if args.rig.dry_run {
        let message =
            "nothing was run or watched, so the figures are for typical work, and your own may get a shorter line";
        advice.warnings.push(Warning::new("dry-run", message));
    }
    let is_worth_measuring =
        !advice.changes.is_empty() && advice.verdict.as_ref().is_none_or(|it| it.breaks.is_empty());
    let measure = if is_worth_measuring { Some(measuring_command(args, &advice.boot_line, is_local)?) } else { None };
    let services = match &recording {
        Some(recording) if recording.scope != Scope::Subject && described.is_none() => {
            Some(top::of_recording(recording, &Tariff::Today)?)
        }
        _ => None,
    };
    let loader = if is_local { host::boot_loader() } else { None };
    Ok(AdviceAnswer { advice, host: host.clone(), loader, measure, services })
}

/// The command that measures this very line on the same work. A running service cannot be taken across a reboot, so a
/// workload stands in for it.
fn measuring_command(args: &Args, line: &str, is_local: bool) -> Result<String> {
    let program = std::env::current_exe()?;
    let is_found = program.parent().is_some_and(|folder| FOUND_BY_SUDO.iter().any(|own| folder == Path::new(own)));
    let program = if is_local && !is_found { program.to_string_lossy() } else { "spectax".into() };
    let mut words: Vec<String> = ["sudo", &program, "advise"].map(str::to_owned).into();
    let mut flag = |name: &str, value: &str| words.extend([name.to_owned(), value.to_owned()]);
    args.assume.iter().for_each(|list| flag("--assume", list));
    flag("--line", line);
    flag("--on", "reboot");
    if let Some(arguments) = args.subject.arguments() {
        words.extend(arguments);
    } else {
        let has_nginx = catalog::entries().iter().any(|entry| entry.name.starts_with("nginx") && entry.lacks.is_none());
        flag("-b", if is_local && has_nginx { "nginx" } else { "unpack" });
    }
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
