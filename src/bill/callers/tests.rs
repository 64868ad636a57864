use super::figures::{Batching, Obstacle};
use super::*;
use crate::bill::{Tariff, of_recording};
use crate::model::callers::{Breaks, OpenFile, Origin, Site, Stack, TimedPath, Times};
use crate::model::counts::{CallVariant, Calls, HiddenWork, Transfers, Usage};
use crate::model::host::Host;
use crate::model::price::{Mechanism, TimedPrices};
use crate::model::recording::{Recording, Work};

const CLEARING: (&str, &str) = ("mds", "Mitigation: Clear CPU buffers");
const THUNKS: (&str, &str) = ("spec_rstack_overflow", "Mitigation: Safe RET");
/// Places in the list of functions.
const LOG_LINE: usize = 0;
const SAVE: usize = 1;
const STRIPPED: usize = 2;
const WRITE: usize = 3;

/// So many sampled writes of 24 bytes from one function.
fn site(function: usize, kind: &str, samples: u32) -> Site {
    Site {
        stack: Stack { program: "app".into(), functions: vec![function, WRITE], is_whole: true },
        entry: Entry::Call { name: "write".into(), variant: kind.into() },
        file: Some(OpenFile { name: Some("/var/log/app".into()), kind: kind.into(), ..OpenFile::default() }),
        samples,
        count: samples.into(),
        bytes: 24.0 * f64::from(samples),
        breaks: Breaks::default(),
    }
}

/// The bill of a second with a million writes and `other_calls` of getpid. `log_line` spends 40% of it in `write`.
fn bill(line: (&str, &str), sites: Vec<Site>, other_calls: f64) -> Estimate {
    of_recording(&recording(line, sites, other_calls), &Tariff::Today).unwrap().estimate
}

/// The advice for `only`, if the million calls have this name, and /proc counted these `transfers`.
fn advice(call: &str, mut only: Site, transfers: Option<Transfers>) -> Batching {
    only.entry = Entry::Call { name: call.into(), variant: only.file.as_ref().unwrap().kind.clone() };
    let mut recording = recording(CLEARING, vec![only], 0.0);
    let counts = &mut recording.work[0].counts;
    counts.calls.by_name = [(call.into(), 1e6)].into();
    counts.calls.variants[0].name = call.into();
    counts.usage.transfers = transfers;
    of_recording(&recording, &Tariff::Today).unwrap().estimate.by_caller.unwrap().batching.remove(0)
}

fn recording(line: (&str, &str), sites: Vec<Site>, other_calls: f64) -> Recording {
    let function = |name: Option<&str>, file: &str| Function { name: name.map(str::to_owned), file: Some(file.into()) };
    let own = [Some("log_line"), Some("save"), None].map(|name| function(name, "/opt/app"));
    let functions = own.into_iter().chain([function(Some("write"), "/lib/libc.so.6")]).collect();
    let times =
        Times { kernel: 0.38, paths: vec![TimedPath { functions: vec![LOG_LINE, WRITE], kernel: 0.38, user: 0.02 }] };
    let variants =
        vec![CallVariant { name: "write".into(), variant: "file".into(), calls: 1e6, bytes: 24e6, batched: 0.0 }];
    let by_name = [("write".into(), 1e6), ("getpid".into(), other_calls)].into();
    let counts = Counts {
        usage: Usage { elapsed_seconds: 1.0, user_seconds: 0.6, system_seconds: 0.4, ..Usage::default() },
        calls: Calls { total: 1e6 + other_calls, by_name, variants, ..Calls::default() },
        hidden: Some(HiddenWork::default()),
        kernel_time_samples: 1000.0,
        ..Counts::default()
    };
    Recording {
        host: Host::with_lines(&[line]),
        prices: TimedPrices { in_place: Mechanism::TIMED.map(|it| (it, 20.0)).to_vec(), system_call: Some(200.0) },
        work: vec![Work { counts, ..Work::default() }],
        callers: Some(Callers { functions, sites, times: Some(times), ..Callers::default() }),
        ..Recording::default()
    }
}

fn shares(estimate: &Estimate) -> Vec<(&str, f64)> {
    let found = estimate.by_caller.as_ref().unwrap();
    let callers = found.callers.iter().map(|caller| (caller.function.as_str(), caller.share_pct.round()));
    callers.chain(found.unattributed.iter().map(|rest| (rest.code.as_str(), rest.share_pct.round()))).collect()
}

#[test]
fn what_has_no_name_is_never_spread_over_the_functions_that_have_one() {
    let sites = vec![site(LOG_LINE, "file", 3000), site(SAVE, "file", 1000), site(STRIPPED, "file", 1000)];
    let estimate = bill(CLEARING, sites, 1e6);
    assert_eq!(shares(&estimate), [("log_line", 30.0), ("save", 10.0), ("not-sampled", 50.0), ("stripped", 10.0)]);
    let widths: f64 = estimate.by_caller.unwrap().stacks.values().sum();
    assert!((widths - 100.0).abs() < 1e-9 && estimate.warnings.is_empty(), "{:?}", estimate.warnings);
}

#[test]
fn a_watch_blames_a_function_only_for_as_many_calls_as_it_was_seen_to_make() {
    // The bill has a million writes in a second, and the samples stand for so many in another second.
    let watched = |count: f64| {
        let mut recording = recording(CLEARING, vec![Site { count, ..site(LOG_LINE, "file", 4000) }], 0.0);
        recording.callers.as_mut().unwrap().seconds_watched = Some(1.0);
        of_recording(&recording, &Tariff::Today).unwrap().estimate
    };
    let has_changed = |estimate: &Estimate| estimate.warnings.iter().any(|it| it.code == "work-changed");
    for steady in [4e5, 1e6, 2e6].map(watched) {
        assert!(shares(&steady) == [("log_line", 100.0)] && !has_changed(&steady), "{:?}", shares(&steady));
    }
    let after_a_burst = watched(8000.0);
    assert_eq!(shares(&after_a_burst), [("log_line", 3.0), ("burst", 97.0)]);
    assert!(after_a_burst.by_caller.unwrap().batching.is_empty());
    assert!(has_changed(&watched(2e7)));
}

#[test]
fn a_bill_that_is_not_worth_cutting_gets_no_advice_to_make_fewer_calls() {
    let estimate = bill_of_run(100.0, 0.0, Some(2));
    assert!(estimate.cost_pct.unwrap() < 1.0 && estimate.tips.is_empty(), "{:?}", estimate.tips);
}

#[test]
fn a_write_pays_for_the_code_that_it_runs() {
    let sites = || vec![site(LOG_LINE, "device", 2000), site(SAVE, "tcp", 2000)];
    assert_eq!(shares(&bill(CLEARING, sites(), 0.0)), [("log_line", 50.0), ("save", 50.0)]);
    assert!(matches!(shares(&bill(THUNKS, sites(), 0.0))[0], ("save", 90.0..)));
}

#[test]
fn a_machine_that_pays_nothing_is_split_by_count_and_few_samples_are_warned_of() {
    let estimate = bill(("mds", "Not affected"), vec![site(LOG_LINE, "file", 3), site(SAVE, "tcp", 1)], 0.0);
    assert_eq!(shares(&estimate), [("log_line", 75.0), ("save", 25.0)]);
    assert!(estimate.by_caller.unwrap().callers_by_count && estimate.warnings.iter().any(|it| it.code == "few-stacks"));
}

#[test]
fn the_saving_is_most_of_the_time_that_the_calls_took() {
    let estimate = bill(CLEARING, vec![site(LOG_LINE, "file", 4000)], 0.0);
    let advice =
        "`log_line` writes 24 bytes at a time to /var/log/app; 32 at once would save about 39% of the run's time.";
    assert_eq!(estimate.tips, [advice]);
}

#[test]
fn a_buffer_is_advised_only_where_it_can_fill() {
    let judged = |kind: &str, change: fn(&mut Site)| {
        let mut only = site(LOG_LINE, kind, 4000);
        change(&mut only);
        let case = bill(CLEARING, vec![only], 0.0).by_caller.unwrap().batching.remove(0);
        assert_eq!(case.saving_pct.is_some(), case.obstacle.is_none());
        case.obstacle.map_or(Ok(case.at_once), Err)
    };
    assert_eq!(judged("file", |site| site.breaks.syncs = 3900.0), Err(Obstacle::Synced));
    assert_eq!(judged("file", |site| site.breaks.syncs = 400.0), Ok(Some(10)));
    assert_eq!(judged("file", |site| site.file.as_mut().unwrap().is_synchronous = true), Err(Obstacle::Synced));
    assert_eq!(judged("file", |site| site.breaks.jumps = 4000.0), Err(Obstacle::Scattered));
    assert_eq!(judged("file", |site| site.file.as_mut().unwrap().is_direct = true), Err(Obstacle::Direct));
    assert_eq!(judged("file", |site| site.breaks.closes = 4000.0), Err(Obstacle::ShortLived));
    assert_eq!(judged("file", |site| site.bytes *= 4096.0), Err(Obstacle::Large));
    assert_eq!(judged("tcp", |site| site.breaks.replies = 4100.0), Err(Obstacle::RequestReply));
    assert_eq!(judged("tcp", |site| site.breaks.replies = 2050.0), Ok(Some(2)));
    let one_request_each = |site: &mut Site| (site.breaks.replies, site.breaks.closes) = (4000.0, 2700.0);
    assert_eq!(judged("tcp", one_request_each), Err(Obstacle::ShortLived));
    assert_eq!(judged("udp", |_| {}), Err(Obstacle::Datagrams));
    assert_eq!(judged("udp", |site| site.breaks.replies = 4000.0), Err(Obstacle::RequestReply));
    assert_eq!(judged("unix", |site| site.file.as_mut().unwrap().keeps_messages = true), Err(Obstacle::Datagrams));
}

#[test]
fn reads_that_mostly_find_nothing_are_told_to_wait_and_not_to_buffer() {
    let reading = |bytes_read| {
        advice("read", site(LOG_LINE, "pipe", 4000), Some(Transfers { reads: 1e6, bytes_read, ..Transfers::default() }))
    };
    let empty = reading(2400.0);
    assert_eq!((empty.obstacle, empty.at_once, empty.saving_pct), (Some(Obstacle::Empty), None, None));
    assert!(empty.advice.contains("wait with poll"), "{}", empty.advice);
    // A few reads that get much raise the average, and the buffer is no fuller for that.
    assert_eq!(reading(5e6).obstacle, Some(Obstacle::Empty));
    assert_eq!(reading(24e6).obstacle, None);
}

#[test]
fn datagrams_are_sent_and_received_in_batches_of_their_own() {
    for (call, remedy) in [("sendto", "sendmmsg"), ("sendmsg", "sendmmsg"), ("recvmsg", "recvmmsg")] {
        let case = advice(call, site(LOG_LINE, "udp", 4000), None);
        assert!(case.advice.contains(remedy) && case.saving_pct.is_none(), "{}", case.advice);
    }
}

#[test]
fn calls_whose_size_no_sample_held_get_a_saving_only_if_proc_gives_the_size() {
    let sizeless = || Site { bytes: 0.0, ..site(LOG_LINE, "tcp", 4000) };
    let writes = |writes| Some(Transfers { writes, bytes_written: 24.0 * writes, ..Transfers::default() });
    let alone = advice("writev", sizeless(), writes(1e6));
    assert!(alone.bytes_each == Some(24.0) && alone.saving_pct.is_some(), "{alone:?}");
    assert!(alone.advice.contains("the reader at the other end"), "{}", alone.advice);
    for case in [advice("writev", sizeless(), writes(3e6)), advice("sendmsg", sizeless(), writes(1e6))] {
        assert_eq!((case.bytes_each, case.at_once, case.saving_pct), (None, None, None));
        assert!(case.advice.contains("could not be seen"), "{}", case.advice);
    }
}

#[test]
fn stripped_code_is_known_by_its_link_its_nearest_named_caller_its_calls_and_its_package() {
    let mut only = site(STRIPPED, "file", 4000);
    only.stack = Stack { program: "server".into(), functions: vec![SAVE, STRIPPED, WRITE], is_whole: true };
    let mut recording = recording(CLEARING, vec![only], 0.0);
    let origin = Origin { links: ["server".into()].into(), package: Some("app-tools".into()) };
    recording.callers.as_mut().unwrap().origins.insert("/opt/app".into(), origin);
    let found = of_recording(&recording, &Tariff::Today).unwrap().estimate.by_caller.unwrap();
    let rest = &found.unattributed[0];
    assert_eq!(rest.what, "code without symbols in server, below save");
    assert_eq!((rest.calls[0].call.as_str(), rest.calls[0].count), ("write", 1_000_000));
    assert!(rest.remedy.as_ref().unwrap().contains("`app-tools-dbgsym`"));
    assert!(found.stacks.contains_key("server;save;[server];write;write_[k]"), "{:?}", found.stacks);
    assert!(found.batching[0].advice.starts_with("Code below `save` writes 24 bytes"));
}

#[test]
fn calls_that_the_clock_never_met_get_no_figure_for_their_saving() {
    let case = bill(CLEARING, vec![site(SAVE, "file", 4000)], 0.0).by_caller.unwrap().batching.remove(0);
    assert_eq!((case.at_once, case.saving_pct), (Some(32), None));
}

/// The bill of the usual second of CPU time, in a run of this length on so many CPUs.
fn bill_of_run(elapsed_seconds: f64, most_queued_seconds: f64, cpus: Option<usize>) -> Estimate {
    let mut recording = recording(CLEARING, vec![site(LOG_LINE, "file", 4000)], 0.0);
    let counts = &mut recording.work[0].counts;
    (counts.usage.elapsed_seconds, counts.most_queued_seconds, counts.cpus) =
        (elapsed_seconds, most_queued_seconds, cpus);
    of_recording(&recording, &Tariff::Today).unwrap().estimate
}

#[test]
fn a_run_that_waits_saves_cpu_time_however_busy_the_machine_is() {
    for most_queued_seconds in [0.0, 1.0] {
        let case = bill_of_run(2.0, most_queued_seconds, Some(2)).by_caller.unwrap().batching.remove(0);
        assert!(case.advice.contains("39% of the CPU time, which is worth about 19% of a run"), "{}", case.advice);
        assert_eq!(case.saving_pct.map(f64::round), Some(19.0));
    }
}

#[test]
fn a_busy_machine_changes_neither_the_equal_delay_nor_the_range_of_the_run_as_timed() {
    let [quiet, busy] = [0.0, 0.5].map(|most_queued_seconds| bill_of_run(1.5, most_queued_seconds, Some(2)));
    assert!(quiet.equal_delay.is_some() && quiet.as_timed_range_pct.is_none());
    assert_eq!((busy.equal_delay, busy.as_timed_range_pct), (quiet.equal_delay, quiet.cost_range_pct));
}

#[test]
fn threads_that_run_side_by_side_save_run_time_only_if_they_fill_their_cpus() {
    let tip = |elapsed_seconds, cpus| bill_of_run(elapsed_seconds, 0.0, cpus).tips.remove(0);
    for tip in [tip(0.9, Some(2)), tip(0.5, Some(8)), tip(0.5, None)] {
        assert!(tip.contains("39% of the CPU time. The run gets shorter only if"), "{tip}");
    }
    for tip in [tip(0.52, Some(2)), tip(0.99, Some(8))] {
        assert!(tip.ends_with("39% of the run's time."), "{tip}");
    }
}

#[test]
fn writes_that_do_not_go_on_from_the_last_may_be_to_one_place() {
    let jumping = || Site { breaks: Breaks { jumps: 4000.0, ..Breaks::default() }, ..site(LOG_LINE, "file", 4000) };
    assert!(advice("pwrite64", jumping(), None).advice.contains("write it less often"));
    assert!(advice("pread64", jumping(), None).advice.contains("Cache what is read again"));
}
