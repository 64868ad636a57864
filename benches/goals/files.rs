//! How time and memory grow with the number of samples compared.

use std::fmt::Write;

use crate::common::Sandbox;
use crate::{median, report, timed};

const BENCHMARKS: usize = 50;
const TRIALS: usize = 5;

pub fn measure() {
    let sandbox = Sandbox::new();
    let [(seconds, megabytes), (more_seconds, more_megabytes)] = [100_000, 1_000_000].map(|samples| {
        sandbox.write("samples.csv", table(samples));
        let trials: Vec<_> = (0..TRIALS).map(|_| cost(&sandbox, &["compare", "samples.csv"])).collect();
        let (seconds, megabytes) = trials.into_iter().unzip();
        (median(seconds), median(megabytes))
    });
    let small = format!("{seconds:.2} s, {megabytes:.0} MB");
    report("compare 100,000 samples", "under 0.5 s and 100 MB", &small, seconds < 0.5 && megabytes < 100.0);
    let (time, memory) = (more_seconds / seconds, more_megabytes / megabytes);
    let large = format!("{time:.1} times the time, {memory:.1} times the memory");
    report("compare 1,000,000 samples", "at most 12 times as much", &large, time <= 12.0 && memory <= 12.0);
}

fn table(samples: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = "system,condition,benchmark,metric,replicate,block,value,unit\n".to_owned();
    for pair in 0..samples / 2 {
        let (benchmark, round) = (pair % BENCHMARKS, pair / BENCHMARKS);
        for (condition, level) in [("before", 100.0), ("after", 110.0)] {
            let value = level + random.f64() * 10.0;
            writeln!(table, "host,{condition},test-{benchmark},time,{round},{round},{value},ns").unwrap();
        }
    }
    table
}

/// The seconds and peak megabytes of one run of spectax.
///
/// GNU time starts it, because a child's peak includes that of the process that it was forked from.
pub fn cost(sandbox: &Sandbox, arguments: &[&str]) -> (f64, f64) {
    let mut command = sandbox.program("/usr/bin/time");
    command.args(["--format=%M", "--output=peak", crate::common::BINARY]).args(arguments);
    let (seconds, output) = timed(|| command.output().expect("GNU time is installed"));
    crate::common::Outcome::from(output).exits(0);
    (seconds, sandbox.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}
