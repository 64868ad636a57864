//! The CPU score: the geometric mean of the kernels' runs a second, summed over threads.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;

use super::kernels::{KERNELS, Kernel};

/// Gives each kernel an equal part of `time`, on all threads at once.
pub fn measure(threads: usize, time: Duration) -> Result<String> {
    let together = Barrier::new(threads);
    let work = || {
        let mut kernels = KERNELS.map(|(_, make)| make(&mut Rng::with_seed(1)));
        kernels.each_mut().map(|kernel| repeat(kernel, &together, time / KERNELS.len() as u32))
    };
    let by_thread = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        running.into_iter().map(|thread| thread.join().ok()).collect::<Option<Vec<_>>>()
    });
    let by_thread = by_thread.context("a thread failed")?;
    let (mut report, mut logarithms, mut runs) = (String::new(), 0.0, 0);
    for (place, (name, _)) in KERNELS.iter().enumerate() {
        let mut rate = 0.0;
        for timings in &by_thread {
            let (count, took) =
                timings[place].with_context(|| format!("the {name} kernel gave two different answers"))?;
            rate += count as f64 / took.as_secs_f64();
            runs += count;
        }
        report += &format!("{name} {rate:.3}\n");
        logarithms += rate.ln();
    }
    Ok(report + &format!("{runs} runs\nscore {:.3}\n", (logarithms / KERNELS.len() as f64).exp()))
}

/// The runs made and the time taken, unless an answer differs from the first.
fn repeat(kernel: &mut Kernel, together: &Barrier, time: Duration) -> Option<(u64, Duration)> {
    // The first run also takes the page faults.
    let answer = kernel();
    together.wait();
    let started = Instant::now();
    let mut runs = 0;
    while runs == 0 || started.elapsed() < time {
        (kernel() == answer).then_some(())?;
        runs += 1;
    }
    Some((runs, started.elapsed()))
}
