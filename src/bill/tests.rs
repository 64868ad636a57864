use super::bounded::Bounded;
use super::estimate::estimate;
use super::*;
use crate::model::counts::{CallVariant, Calls, Counts, HiddenWork, Sampling, Stretch, Transfers, Usage};
use crate::model::host::Host;
use crate::model::price::{Mechanism, TimedPrices};
use crate::model::results::{Basis, Better, ConditionRecord, Metric, Results, Run, Sample, Series};

fn host(pti: bool) -> Host {
    let mut host = Host::with_lines(&[("meltdown", if pti { "Mitigation: PTI" } else { "Vulnerable" })]);
    host.cpu.model = Some("Model A".into());
    host
}

/// An experiment of `nopti` against `default`, given each probe's nanoseconds under both.
fn experiment(probes: &[(&str, f64, f64)]) -> Results {
    let series = |condition: &str, probe: &str, ns: f64, wobble: f64| {
        let sample = |block: u32| {
            let value = ns * (1.0 + if block.is_multiple_of(2) { wobble } else { -wobble });
            Sample { value, replicate: block, block: Some(block), ..Sample::default() }
        };
        Series {
            rounding: 0.0,
            leeway: 0.0,
            condition: condition.into(),
            benchmark: probe.into(),
            metric: Metric::new("time", "ns", Better::Lower),
            basis: Basis::Measured,
            samples: (0..10).map(sample).collect(),
        }
    };
    let both =
        |&(probe, off, on): &(&str, f64, f64)| [series("nopti", probe, off, 0.0), series("default", probe, on, 0.005)];
    let condition = |(name, pti): (&str, bool)| ConditionRecord {
        name: name.into(),
        verified: Some(host(pti)),
        ..ConditionRecord::default()
    };
    let conditions = [("nopti", false), ("default", true)].map(condition).to_vec();
    Results { runs: vec![Run { conditions, series: probes.iter().flat_map(both).collect(), ..Run::default() }] }
}

/// A million one-byte reads in `seconds`, half of them in the kernel.
fn reader(seconds: f64) -> Counts {
    let transfers = Transfers { reads: 1e6, bytes_read: 1e6, ..Transfers::default() };
    let usage = Usage {
        elapsed_seconds: seconds,
        user_seconds: seconds / 2.0,
        system_seconds: seconds / 2.0,
        resident_bytes: 1e9,
        transfers: Some(transfers),
        ..Usage::default()
    };
    Counts { usage, calls: Calls { is_floor: false, ..Calls::floor(transfers) }, ..Counts::default() }
}

fn predict(probes: &[(&str, f64, f64)], counts: &Counts, here: &Host) -> Estimate {
    estimate("reader", counts, &probes::pricing(&experiment(probes), None, here).unwrap())
}

#[track_caller]
fn assert_costs(estimate: &Estimate, expected: f64) {
    let (cost, [low, high]) = (estimate.cost_pct.unwrap(), estimate.cost_range_pct.unwrap());
    assert!((cost - expected).abs() < 0.01 && low < cost && cost < high, "{low} {cost} {high}");
    let parts: f64 = estimate.items.iter().filter_map(|item| item.cost_pct).sum();
    assert!((parts - cost).abs() < 1e-6);
}

const PLAIN: (&str, f64, f64) = ("getpid/libc", 100.0, 300.0);

#[test]
fn the_cost_is_the_same_from_either_side_of_the_experiment() {
    assert_costs(&predict(&[PLAIN], &reader(1.0), &host(false)), 20.0);
    assert_costs(&predict(&[PLAIN], &reader(1.2), &host(true)), 20.0);
}

#[test]
fn waiting_dilutes_a_run_but_not_a_service() {
    let mut counts = reader(1.0);
    counts.usage.elapsed_seconds = 4.0;
    assert_costs(&predict(&[PLAIN], &counts, &host(false)), 5.0);
    assert_costs(&predict(&[PLAIN], &Counts { stretch: Stretch::Watch, ..counts }, &host(false)), 20.0);
}

#[test]
fn the_range_holds_the_quiet_cost_where_the_waiting_may_have_been_for_a_cpu() {
    let mut counts = Counts { most_queued_seconds: 3.0, ..reader(1.0) };
    counts.usage.elapsed_seconds = 4.0;
    let [low, high] = predict(&[PLAIN], &counts, &host(false)).cost_range_pct.unwrap();
    assert!(low < 5.0 && high > 20.0, "{low} {high}");
}

#[test]
fn a_line_that_hides_a_mitigation_is_named_beside_the_cost() {
    let note = |line: &str| bill_on(&[("spectre_v2", line)], &reader(1.0)).gaps.missing_lines_note.unwrap_or_default();
    assert!(note("Vulnerable: eIBRS with unprivileged eBPF").contains("BHI"));
    assert!(!note("Mitigation: Enhanced / Automatic IBRS; BHI: SW loop, KVM: SW loop").contains("BHI"));
}

#[test]
fn a_polling_thread_multiplies_the_cost_from_either_side() {
    // A switch takes 10 µs, or 15 under the candidate.
    let probes = [PLAIN, ("context-switch", 20_400.0, 31_200.0)];
    let polled = |seconds: f64, sleeps: f64| {
        let mut counts = reader(seconds);
        counts.calls.total += sleeps;
        counts.calls.by_name.insert("clock_nanosleep".into(), sleeps);
        counts.usage.context_switches = 2.0 * sleeps;
        (counts.usage.user_seconds, counts.usage.system_seconds) = (0.5, seconds - 0.5);
        counts
    };
    // The work goes from 1 s to 1.2 s, in gaps of 20 µs between wakings that go from 20.1 µs to 30.3.
    let (before, after) = (1.0 * 40.1 / 20.0, 1.2 * 50.3 / 20.0);
    let cost = 100.0 * (after / before - 1.0);
    assert_costs(&predict(&probes, &polled(before, 50_000.0), &host(false)), cost);
    assert_costs(&predict(&probes, &polled(after, 60_000.0), &host(true)), cost);

    let mut waiting = polled(before, 50_000.0);
    waiting.usage.elapsed_seconds = 10.0;
    assert_costs(&predict(&probes, &waiting, &host(false)), 7.1);
}

#[test]
fn slower_kernel_work_is_charged_and_noise_is_not() {
    // 0.4 s of kernel time lies beyond the calls' own, and mmap's is slowed by a tenth.
    assert_costs(&predict(&[PLAIN, ("mmap", 2200.0, 2800.0)], &reader(1.0), &host(false)), 24.0);
    assert_costs(&predict(&[PLAIN, ("mmap", 90_000.0, 90_500.0)], &reader(1.0), &host(false)), 20.0);
}

#[test]
fn tlb_refills_widen_the_range_as_far_as_the_working_set_allows() {
    let probes = [PLAIN, ("working-set/4K", 100.0, 300.0), ("working-set/256K", 228.0, 1068.0)];
    let top = |resident_bytes| {
        let counts = Counts { usage: Usage { resident_bytes, ..reader(1.0).usage }, ..reader(1.0) };
        predict(&probes, &counts, &host(false)).cost_range_pct.unwrap()[1]
    };
    assert!(top(4096.0) < 25.0 && top(1e9) > 35.0, "{} {}", top(4096.0), top(1e9));
}

#[test]
fn independent_guesses_do_not_all_err_at_once() {
    let charge = |count, error: f64| unit_costs::Charge {
        what: "",
        count,
        nanoseconds: Bounded::covering(10.0, [10.0 - error, 10.0 + error]),
    };
    let total = unit_costs::likely_total(&[charge(Some(1.0), 1.0), charge(Some(1.0), 2.0), charge(None, 4.0)]);
    assert_eq!(total, Bounded { low: 25.0, best: 30.0, high: 35.0 });
}

#[test]
fn prices_from_another_cpu_or_too_few_probes_are_flagged() {
    let codes = |here: &Host| -> Vec<String> {
        predict(&[PLAIN], &reader(1.0), here).warnings.into_iter().map(|warning| warning.code).collect()
    };
    assert_eq!(codes(&host(false)), ["probes-missing"]);
    let mut other = Host::with_lines(&[("meltdown", "Not affected")]);
    other.cpu.model = Some("Model B".into());
    assert_eq!(codes(&other), ["other-cpu", "other-state", "probes-missing"]);
}

#[test]
fn a_file_without_prices_is_refused() {
    let refusal = |results: &Results, candidate| probes::pricing(results, candidate, &host(false)).err().unwrap();
    assert!(refusal(&Results::default(), None).to_string().contains("two conditions"));
    assert!(refusal(&experiment(&[("mmap", 1.0, 2.0)]), None).to_string().contains("-b syscalls"));
    assert!(refusal(&experiment(&[PLAIN]), Some("defualt")).to_string().contains("did you mean `default`"));
}

#[test]
fn todays_bill_charges_only_what_runs_and_names_a_remedy() {
    let prices = TimedPrices { in_place: Mechanism::TIMED.map(|it| (it, 200.0)).to_vec(), system_call: Some(300.0) };
    let bill = |host: &Host| estimate("reader", &reader(1.2), &today::pricing(Here { host, prices: &prices }));
    let clearing = bill(&Host::with_lines(&[("mds", "Mitigation: Clear CPU buffers")]));
    assert_costs(&clearing, 20.0);
    assert!(clearing.tips[0].starts_with("read:") && clearing.tips[0].contains("buffering"), "{:?}", clearing.tips);
    assert_eq!(bill(&host(false)).cost_range_pct, Some([0.0, 0.0]));
    let pti = &bill(&host(true)).shares[0];
    assert_eq!(
        (pti.mitigation.to_string().as_str(), pti.parameter.as_str(), pti.price),
        ("pti", "nopti", Source::Assumed)
    );
    assert_eq!(bill(&Host::default()).cost_pct, None);
}

const SAFE_RET: (&str, &str) = ("spec_rstack_overflow", "Mitigation: Safe RET");

/// A Zen 3 guest with these status lines, as a description gives it.
fn described_zen3(lines: &[(&str, &str)]) -> Host {
    let mut host = Host::with_lines(lines);
    host.cpu.vendor = Some("AuthenticAMD".into());
    host.cpu.model = Some("AMD EPYC".into());
    (host.cpu.family, host.cpu.model_number, host.cpu.logical_cpus) = (Some(0x19), Some(1), Some(2));
    host
}

#[test]
fn a_description_of_the_same_hardware_gets_the_bill_that_was_timed_here() {
    let described = described_zen3(&[("tsa", "Mitigation: Clear CPU buffers")]);
    let host = Host { hostname: Some("web".into()), ..described.clone() };
    let prices = TimedPrices { in_place: Mechanism::TIMED.map(|it| (it, 150.0)).to_vec(), system_call: Some(400.0) };
    let (here, counts) = (Here { host: &host, prices: &prices }, second_of("getpid", "", 1e6, 0.0, 0.4));
    let cost_on = |machine: &Host| estimate("work", &counts, &today::pricing_for(machine, here)).cost_pct.unwrap();
    assert!((cost_on(&described) / cost_on(&host) - 1.0).abs() < 0.02, "{} {}", cost_on(&described), cost_on(&host));
    let mut other = described.clone();
    other.cpu.model_number = Some(0x11);
    let source_on = |machine: &Host| estimate("work", &counts, &today::pricing_for(machine, here)).shares[0].price;
    assert!(source_on(&described) == source_on(&host) && source_on(&other) != source_on(&host));
}

#[test]
fn a_mitigation_whose_line_is_missing_has_an_unknown_cost_in_a_comparison() {
    let (prices, counts) = (TimedPrices::default(), second_of("getpid", "", 1e6, 0.0, 0.4));
    let bill = |lines: &[(&str, &str)]| {
        let host = described_zen3(lines);
        let estimate = estimate("work", &counts, &today::pricing(Here { host: &host, prices: &prices }));
        (String::new(), Bill { estimate, host })
    };
    let cost_of_tsa = |line: (&str, &str)| {
        let bills = [bill(&[("tsa", "Mitigation: Clear CPU buffers")]), bill(&[line])];
        let differences = difference::between(&bills, &difference::Against::First).unwrap();
        differences.bills[0].shares.iter().find(|share| share.mitigation.contains("tsa")).unwrap().candidate_pct
    };
    assert_eq!([("tsa", "Not affected"), ("mds", "Not affected")].map(cost_of_tsa), [Some(0.0), None]);
}

fn bill_on(lines: &[(&str, &str)], counts: &Counts) -> Estimate {
    let in_place = vec![(Mechanism::ReturnThunk, 7.0), (Mechanism::Verw, 100.0)];
    let prices = TimedPrices { in_place, system_call: Some(200.0) };
    estimate("work", counts, &today::pricing(Here { host: &Host::with_lines(lines), prices: &prices }))
}

/// A second of CPU time, with so many calls of one kind.
fn second_of(name: &str, variant: &str, calls: f64, batched: f64, system_seconds: f64) -> Counts {
    let variants = vec![CallVariant { name: name.into(), variant: variant.into(), calls, bytes: 0.0, batched }];
    Counts {
        usage: Usage { elapsed_seconds: 1.0, user_seconds: 1.0 - system_seconds, system_seconds, ..Usage::default() },
        calls: Calls { total: calls, by_name: [(name.into(), calls)].into(), variants, ..Calls::default() },
        hidden: Some(HiddenWork::default()),
        kernel_time_samples: 1000.0,
        ticks_per_second: 250.0,
        ..Counts::default()
    }
}

#[test]
fn a_ring_is_told_to_batch_only_where_its_calls_are_what_it_pays_for() {
    let tip = |line: (&str, &str), calls: f64| {
        let mut counts = second_of("io_uring_enter", "", calls, 64e4, 0.5);
        counts.hidden.as_mut().unwrap().ring_operations.insert("read".into(), 64e4);
        let prices = TimedPrices { in_place: Mechanism::TIMED.map(|it| (it, 20.0)).to_vec(), system_call: Some(200.0) };
        let pricing = today::pricing(Here { host: &Host::with_lines(&[line]), prices: &prices });
        estimate("work", &counts, &pricing).tips.remove(0)
    };
    let singly = tip(("mds", "Mitigation: Clear CPU buffers"), 64e4);
    assert!(singly.contains("about one operation") && singly.contains("more at once"), "{singly}");
    let batched = tip(("spec_rstack_overflow", "Mitigation: Safe RET"), 2e4);
    assert!(batched.contains("about 32 operations") && batched.contains("would save little"), "{batched}");
    assert!(batched.contains("mostly `read`"), "{batched}");
}

#[test]
fn work_that_hides_in_a_call_runs_most_of_the_code_of_plain_calls() {
    let returns = |counts: &Counts| branches::of(counts, None).returns.best;
    let mut ring = second_of("io_uring_enter", "", 1e4, 32e4, 0.1);
    let untraced = Counts { hidden: None, ..ring.clone() };
    ring.hidden.as_mut().unwrap().ring_operations.insert("read".into(), 32e4);
    assert_eq!(returns(&ring), returns(&untraced));
    for (batched, plain) in [
        (ring, second_of("pread64", "file", 32e4, 0.0, 0.1)),
        (second_of("sendmmsg", "udp", 1e4, 32e4, 0.1), second_of("sendto", "udp", 32e4, 0.0, 0.1)),
    ] {
        assert!((0.6..1.6).contains(&(returns(&batched) / returns(&plain))));
    }
}

#[test]
fn kernel_time_that_no_event_explains_is_billed_unless_it_is_copying() {
    let unknown = second_of("syscall_999", "", 1000.0, 0.0, 0.9);
    let bill = bill_on(&[SAFE_RET], &unknown);
    assert!(bill.counts.kernel_time_explained_pct < Some(5.0));
    assert!(bill.cost_pct > Some(10.0) && bill.cost_range_pct.unwrap()[0] < 1.0, "{bill:?}");

    let mut copying = second_of("read", "device", 1000.0, 0.0, 0.9);
    copying.usage.transfers = Some(Transfers { reads: 1000.0, bytes_read: 1e10, ..Transfers::default() });
    assert!(bill_on(&[SAFE_RET], &copying).cost_pct < Some(2.0));
}

#[test]
fn a_few_ticks_that_all_missed_the_kernel_do_not_cap_the_bill() {
    let seen = second_of("sendto", "tcp", 1e5, 0.0, 0.35);
    let missed = Counts { kernel_time_samples: 6.0, ..second_of("sendto", "tcp", 1e5, 0.0, 0.0) };
    let [seen, missed] = [seen, missed].map(|counts| bill_on(&[SAFE_RET], &counts).cost_pct.unwrap());
    assert!((missed / seen - 1.0).abs() < 0.2, "{missed} {seen}");
}

#[test]
fn sampling_widens_the_range_and_a_floor_opens_it_even_when_stored() {
    let mut counts = second_of("sendto", "tcp", 1e5, 0.0, 0.5);
    let [low, high] = bill_on(&[SAFE_RET], &counts).cost_range_pct.unwrap();
    counts.sampling = Some(Sampling { windows: 5, seen_share: 0.01, error_factor: 2.0 });
    let [lower, higher] = bill_on(&[SAFE_RET], &counts).cost_range_pct.unwrap();
    assert!(lower < low && high < higher);

    counts.calls.is_floor = true;
    let stored = serde_json::to_value(bill_on(&[SAFE_RET], &counts)).unwrap();
    assert!(stored["cost_range_pct"][0].is_number() && stored["cost_range_pct"][1].is_null());
    assert_eq!(serde_json::from_value::<Estimate>(stored).unwrap().shares[0].cost_range_pct[1], f64::INFINITY);
}

#[test]
fn a_virtual_machine_pays_on_its_exits_and_nothing_else_does() {
    let lines = [
        ("l1tf", "Mitigation: PTE Inversion; VMX: cache flushes, SMT disabled"),
        ("vmscape", "Mitigation: IBPB before exit to userspace"),
        ("mds", "Mitigation: Clear CPU buffers; SMT disabled"),
    ];
    let mut machine = second_of("ioctl", "run-guest", 1e3, 0.0, 0.1);
    machine.hidden.as_mut().unwrap().guest_exits = 5e4;
    let names = |bill: Estimate| Vec::from_iter(bill.shares.iter().map(|share| share.mitigation.to_string()));
    assert_eq!(names(bill_on(&lines, &machine)), ["l1tf", "mds", "vmscape"]);
    assert_eq!(names(bill_on(&lines, &second_of("ioctl", "", 1e3, 0.0, 0.1))), ["mds"]);
}

#[test]
fn batching_is_suggested_only_where_entering_is_what_costs() {
    let sender = second_of("sendto", "udp", 3e5, 0.0, 0.6);
    let tip = |line| bill_on(&[line], &sender).tips[0].clone();
    assert!(tip(("mds", "Mitigation: Clear CPU buffers")).contains("sendmmsg"));
    assert!(!tip(SAFE_RET).contains("sendmmsg"));
}

/// The cost on a Haswell with PTI of work that was counted where the cheapest call takes `call_ns`.
fn cost_on_a_haswell(counts: &Counts, call_ns: f64) -> f64 {
    let mut there = host(true);
    there.cpu.vendor = Some("GenuineIntel".into());
    (there.cpu.family, there.cpu.model_number) = (Some(6), Some(60));
    let prices = TimedPrices { in_place: Vec::new(), system_call: Some(call_ns) };
    let here = Host { virtualization: "kvm".into(), ..host(false) };
    estimate("work", counts, &today::pricing_for(&there, Here { host: &here, prices: &prices })).cost_pct.unwrap()
}

#[test]
fn slow_calls_here_do_not_make_another_machines_bill_smaller_but_user_code_does() {
    let cost = |call_ns: f64, user_code_seconds: f64| {
        let mut counts = second_of("getpid", "", 1e6, 0.0, 0.4e-3 * call_ns);
        counts.usage.user_seconds = 0.6e-3 * call_ns + user_code_seconds;
        counts.usage.elapsed_seconds = counts.usage.cpu_seconds();
        cost_on_a_haswell(&counts, call_ns)
    };
    assert!((cost(600.0, 0.0) / cost(100.0, 0.0) - 1.0).abs() < 0.3, "{} {}", cost(600.0, 0.0), cost(100.0, 0.0));
    assert!(cost(100.0, 1.0) < cost(100.0, 0.0) / 5.0);
}

#[test]
fn waiting_carries_over_to_another_machine_but_slow_wake_ups_do_not() {
    let cost = |waiting: f64| {
        let mut counts = second_of("read", "pipe", 1e5, 0.0, 0.5);
        (counts.usage.context_switches, counts.usage.elapsed_seconds) = (1e5, 1.0 + waiting);
        cost_on_a_haswell(&counts, 100.0)
    };
    assert_eq!(cost(1.0), cost(0.0));
    assert!(cost(20.0) < cost(0.0) / 5.0);
}

#[test]
fn a_kernel_without_the_patches_against_bhi_pays_a_retpoline_on_every_call() {
    let cost = |kernel: &str, rest: &str| {
        let line = format!("Mitigation: Retpolines{rest}");
        let host = Host { kernel: Some(kernel.into()), ..Host::with_lines(&[("spectre_v2", &line)]) };
        let prices = TimedPrices { in_place: vec![(Mechanism::Retpoline, 10.0)], system_call: Some(100.0) };
        let pricing = today::pricing(Here { host: &host, prices: &prices });
        pricing.costs().call.best
    };
    assert_eq!([cost("5.11.0", ""), cost("5.15.0", "; BHI: Not affected"), cost("6.9.0", "")], [10.0, 0.0, 0.0]);
}

#[test]
fn rsb_filling_gives_its_name_only_to_a_cost_that_is_all_its_own() {
    let title = |defence: &str| {
        let host = Host::with_lines(&[("spectre_v2", &format!("Mitigation: {defence}; RSB filling"))]);
        let pricing = today::pricing(Here { host: &host, prices: &TimedPrices::default() });
        pricing.parts.unwrap().remove(0).title
    };
    assert_eq!(["IBRS", "Enhanced IBRS", "Retpolines"].map(title), ["IBRS", "enhanced IBRS", "retpolines"]);
}

#[test]
fn a_list_that_lacks_mds_but_has_a_later_flaw_is_not_from_2018() {
    let figure = |flaw| {
        let host = Host::with_lines(&[("spectre_v2", "Mitigation: IBRS"), (flaw, "Not affected")]);
        mechanisms::figure_of(Mechanism::Ibrs, &host)
    };
    assert_eq!(["l1tf", "srbds"].map(figure), ["ibrs-2018", "ibrs"]);
}
