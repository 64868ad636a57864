//! The bill for the mitigations that a kernel runs: a price for each of their mechanisms, timed here or looked up.

use super::beside::Beside;
use super::bounded::Bounded;
use super::elsewhere::{BaseTimes, Origin};
use super::figures::Gaps;
use super::kernel_time::Speed;
use super::pricing::{Pricing, Translation};
use super::published::Published;
use super::{PriceSource, mechanisms};
use crate::model::host::{Host, State};
use crate::model::missing_lines::{missing_lines, missing_lines_sentence};
use crate::model::mitigation::{self, Activity};
use crate::model::price::TimedPrices;
use crate::model::recording::Recording;
use crate::model::warning::Warning;

/// These mitigations slow user code. Their cost is not in the bill, and is stated beside it.
const SLOW_USER_CODE: [&str; 3] = ["spec_store_bypass", "spectre_v2_user", "gather_data_sampling"];

/// The machine on which programs are counted, with what was timed on it.
#[derive(Clone, Copy)]
pub struct Here<'a> {
    pub host: &'a Host,
    pub prices: &'a TimedPrices,
}

impl<'a> Here<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        Self { host: &recording.host, prices: &recording.prices }
    }

    /// Whether `host` is this same computer, in whatever state.
    pub(super) fn is(self, host: &Host) -> bool {
        host.hostname.is_some() && (&host.hostname, &host.cpu.model) == (&self.host.hostname, &self.host.cpu.model)
    }

    /// Whether `host` has the same CPUs as this computer, under the same hypervisor. A description names no host, so this
    /// is also how one of this very computer is known.
    fn has_the_hardware_of(self, host: &Host) -> bool {
        let hardware = |Host { cpu, virtualization, .. }: &Host| {
            Some((cpu.model.clone()?, cpu.family?, cpu.model_number?, cpu.logical_cpus?, virtualization.clone()))
        };
        hardware(host).is_some() && hardware(host) == hardware(self.host)
    }
}

/// The prices for work that was counted here and is billed on `host`. That may be this machine as it is, this machine
/// after a change, or another one.
pub fn pricing_for(host: &Host, here: Here) -> Pricing {
    let state = |host: &Host| (host.vulnerabilities.clone(), host.pti, host.kernel.clone());
    if here.is(host) {
        return if state(host) == state(here.host) { pricing(here) } else { pricing_after(host, here) };
    }
    // What was timed on the same hardware is far better than what can be looked up for it.
    if here.has_the_hardware_of(host) {
        let source = PriceSource::Machine { cpu: host.cpu.model.clone() };
        return Pricing { source, ..pricing_after(host, here) };
    }
    pricing_elsewhere(host, here)
}

/// The prices of the mitigations that run here.
pub fn pricing(here: Here) -> Pricing {
    let mut pricing = of_host(Published::of(here.host), Some(here));
    pricing.is_paying = true;
    pricing.speed = Speed::of(here, &pricing.costs());
    pricing
}

/// The prices for work that was counted here, as if it had run on a machine like `there`.
pub fn pricing_elsewhere(there: &Host, here: Here) -> Pricing {
    let (published, paid_here) = (Published::of(there), self::pricing(here));
    let origin = Some(Origin::of(here, &paid_here.costs()));
    let mut pricing = of_host(published, None);
    pricing.source = PriceSource::Machine { cpu: there.cpu.model.clone() };
    pricing.left_out.push("how that machine's disks, network and caches differ from this one's".to_owned());
    pricing.translation = Some(Translation::FromParts(Box::new((BaseTimes::of(published), origin))));
    Pricing { speed: paid_here.speed, ..pricing }
}

/// The prices for work that was counted here, as if this machine's mitigations were those of `changed`.
pub fn pricing_after(changed: &Host, here: Here) -> Pricing {
    let paid_here = pricing(here);
    let speed = paid_here.speed.clone();
    let translation = Translation::Scaled { slowness: Bounded::exactly(1.0), paid_here: Some(Box::new(paid_here)) };
    Pricing { translation: Some(translation), speed, ..of_host(Published::of(changed), Some(here)) }
}

/// For the [`typical`](super::typical) kinds of work on `host`, with timed prices if it is this machine.
pub fn pricing_of_typical_work(host: &Host, here: Option<Here>) -> Pricing {
    let published = Published::of(host);
    let translation = Translation::Scaled { slowness: published.slowness(), paid_here: None };
    Pricing { translation: Some(translation), ..of_host(published, here) }
}

/// For a loop that is nothing but its counted events, with every figure looked up.
pub fn pricing_of_events(published: Published) -> Pricing {
    let translation = Translation::FromParts(Box::new((BaseTimes::of(published), None)));
    Pricing { translation: Some(translation), ..of_host(published, None) }
}

fn of_host(published: Published, timed: Option<Here>) -> Pricing {
    let host = published.host;
    let is_known = !host.vulnerabilities.is_empty();
    let mut parts = mechanisms::parts(published, timed);
    for part in &mut parts {
        part.incomplete = mitigation::gap_in(part.mitigation.names(), host);
    }
    let running = mitigation::of_host(host).filter(|row| row.activity(host) == Activity::Running);
    let is_billed =
        |name: &str| SLOW_USER_CODE.contains(&name) || parts.iter().any(|part| part.mitigation.contains(name));
    let unbilled: Vec<&str> = running.map(|row| row.name).filter(|name| !is_billed(name)).collect();
    let mut left_out = vec!["predictor misses that land in user time".to_owned()];
    if !unbilled.is_empty() {
        left_out.push(format!("{}, for which no cost on each kernel entry is known", unbilled.join(", ")));
    }
    if host.smt.active == Some(false) && host.command_line.as_deref().is_some_and(|line| line.contains("nosmt")) {
        left_out.push("the second thread of each core, which `nosmt` takes away".to_owned());
    }
    let mut warnings = Vec::new();
    if !is_known {
        let message = "this kernel does not say which mitigations it runs, so there is no bill: use --from";
        warnings.push(Warning::new("mitigations-unknown", message));
    }
    Pricing {
        source: PriceSource::Today,
        parts: is_known.then_some(parts),
        kernel: host.kernel.clone(),
        is_paying: false,
        speed: None,
        translation: None,
        gaps: Gaps {
            missing_lines: missing_lines(host).into_iter().map(str::to_owned).collect(),
            unknown_lines: mitigation::unknown_lines(host).into_iter().map(str::to_owned).collect(),
            missing_lines_note: what_is_unknown(host),
        },
        beside: Beside::of(host, timed.is_some()),
        left_out,
        warnings,
    }
}

/// The mitigations that may run and are not billed, in whole sentences.
fn what_is_unknown(host: &Host) -> Option<String> {
    let mut sentences = Vec::from_iter(missing_lines_sentence(host));
    let unknown = mitigation::unknown_lines(host).join(", ");
    if !unknown.is_empty() {
        sentences.push(format!("spectax does not know what runs against {unknown}, so the cost may be far higher."));
    }
    let hides_bhi = mitigation::named("spectre_bhi", host).is_some_and(|row| row.activity(host) == Activity::Unknown);
    if hides_bhi && host.vulnerability("spectre_v2").is_some_and(|line| line.state == State::Vulnerable) {
        sentences.push("The line for spectre_v2 hides whether BHI is mitigated, so the cost may be far higher.".into());
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}
