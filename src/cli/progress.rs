//! The progress line. It has no timer of its own, so it is never drawn during a timed slice.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::experiment::driver::Progress;
use crate::report::number::duration;
use crate::report::text::printable;

const STEPS: u64 = 1000;
const DRAWS_A_SECOND: u8 = 4;

/// Draws nothing unless standard error is a terminal.
pub struct ProgressLine(ProgressBar);

impl ProgressLine {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(
            ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::stderr_with_hz(DRAWS_A_SECOND))
                .with_style(style),
        )
    }

    pub fn show(&mut self, progress: &Progress) {
        if self.0.is_hidden() {
            return;
        }
        let doing = if progress.booting { "booting".to_owned() } else { printable(progress.benchmark) };
        let done = progress.elapsed / (progress.elapsed + progress.seconds_left);
        self.0.update(|state| state.set_pos((done * STEPS as f64) as u64));
        self.0.set_message(format!(
            "up to {} left: {doing}, replicate {}",
            duration(progress.seconds_left.ceil()),
            progress.replicate
        ));
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
