use super::doubts::contradictions;
use super::*;
use crate::bill::typical;
use crate::model::boot::records::{self, RECORDED};
use crate::model::condition::Condition;
use crate::model::mitigation;
use crate::model::threat::Vector;
use crate::model::verification::check_spelling;

/// What a status line leaves open, written out apart from spectax's own table, from the kernel's documentation.
///
/// K and U are a process against the kernel and another process, H and G a guest against the host and another guest.
/// The last column has the attacks that the phrase leaves open across the threads of a core.
const OPEN: [(&str, &str, &str, &str); 27] = [
    ("meltdown", "^Vulnerable", "K", ""),
    ("spectre_v1", "^Vulnerable", "K", ""),
    ("spectre_v2", "^Vulnerable", "KH", ""),
    ("spectre_v2", "IBPB: disabled", "UG", ""),
    ("spectre_v2", "STIBP: disabled", "", "UG"),
    ("spectre_v2", "BHI: Vulnerable$", "KH", ""),
    ("spectre_v2", "BHI: Vulnerable, KVM", "K", ""),
    ("spectre_v2", "but not BHB", "KH", ""),
    ("spec_store_bypass", "^Vulnerable", "U", ""),
    ("mds", "^Vulnerable;", "KUHG", ""),
    ("mds", "SMT vulnerable", "", "KUHG"),
    ("tsx_async_abort", "^Vulnerable$", "KUHG", ""),
    ("mmio_stale_data", "^Vulnerable$", "KUHG", ""),
    ("reg_file_data_sampling", "^Vulnerable", "KUHG", ""),
    ("srbds", "^Vulnerable", "KUHG", ""),
    ("gather_data_sampling", "^Vulnerable", "KUHGT", ""),
    ("retbleed", "^Vulnerable", "KH", ""),
    ("retbleed", "SMT vulnerable", "", "KH"),
    ("spec_rstack_overflow", "^Vulnerable(: No microcode|, no microcode)?$", "KUHG", ""),
    ("spec_rstack_overflow", "afe RET, no microcode", "UG", ""),
    ("spec_rstack_overflow", "no safe RET|: microcode", "KH", ""),
    ("indirect_target_selection", "^Vulnerable", "KH", ""),
    ("indirect_target_selection", "KVM: Not affected", "K", ""),
    ("tsa", "^Vulnerable(: No microcode)?$", "KUHG", ""),
    ("tsa", ": VM", "KU", ""),
    ("tsa", "user/kernel", "HG", ""),
    ("vmscape", "^Vulnerable", "H", ""),
];

/// The kept boundaries that `text` leaves open, as letters. A `t` stands for the attacks across threads.
fn open_in(patterns: &[regex_lite::Regex], name: &str, text: &str, kept: &str) -> String {
    let mut open = String::new();
    for ((file, _, attacks, across_threads), pattern) in OPEN.iter().zip(patterns) {
        if *file == name && pattern.is_match(text) {
            open.extend(attacks.chars().filter(|letter| kept.contains(*letter)));
            if kept.contains('T') && across_threads.chars().chain(attacks.chars()).any(|letter| kept.contains(letter)) {
                open.push('t');
            }
        }
    }
    open
}

fn assuming(list: &str) -> Assumptions {
    Assumptions::parse(&[list]).unwrap()
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn advice_for(host: &Host, assumed: &str, line: Option<&str>, payer: Option<&Payer>) -> Advice {
    advise(&Request { host, assumed: &assuming(assumed), line: line.map(words).as_deref(), payer, threshold_pct: None })
        .unwrap()
}

fn for_a_web_server(host: &Host, assumed: &str) -> Advice {
    advice_for(host, assumed, None, Some(&Payer::typical(host, None)))
}

fn recorded(name: &str) -> Host {
    records::read(RECORDED).into_iter().find(|machine| machine.name == name).unwrap().boots.swap_remove(0)
}

/// The recorded machine as the rules say that it comes up with `line`.
fn booted_with(name: &str, line: &str) -> Host {
    let usual = recorded(name);
    let state = Machine::of(&usual).with_added(&words(line));
    let mut host = Host { command_line: Some(format!("ro {line}")), ..state.as_hosts(&usual).swap_remove(0) };
    host.smt.control = Some(if host.smt.active == Some(true) { "on" } else { "off" }.to_owned());
    host
}

fn assert_nothing_kept_is_opened(name: &str, host: &Host, dropped: u32, patterns: &[regex_lite::Regex]) {
    let is_dropped = |place: &usize| dropped >> place & 1 == 1;
    let kept: String = (0..5).filter(|place| !is_dropped(place)).map(|place| &"KUHGT"[place..=place]).collect();
    let assumed = (0..5).filter(is_dropped).map(|place| Vector::ALL[place].off_word()).collect::<Vec<_>>().join(",");
    let advice = advice_for(host, &assumed, None, None);
    let machine = Machine::of(host);
    let with_options = advice.options.iter().map(|option| format!("{} {}", advice.boot_line, option.parameter));
    for line in with_options.chain([advice.boot_line.clone()]).chain(advice.kernel_words.clone()) {
        let context = format!("{name} with {:?}, assuming {assumed}: `{line}`", host.command_line);
        let state = machine.with_added(&words(&line));
        assert!(!state.may_change_smt(), "{context}");
        for (after, before) in state.lines.iter().zip(&host.vulnerabilities) {
            // Zen 5 needs no defence against SRSO from processes, whatever its line says.
            let is_immune = name.contains("zen5") && before.name == "spec_rstack_overflow";
            let kept = if is_immune { kept.replace('K', "") } else { kept.clone() };
            let was_open = open_in(patterns, &before.name, &before.text, &kept);
            // With SMT off there is no second thread to attack from.
            let is_new =
                |letter: &char| !was_open.contains(*letter) && (*letter != 't' || state.uses_smt() != Some(false));
            for text in &after.texts {
                let opened: String = open_in(patterns, &before.name, text, &kept).chars().filter(is_new).collect();
                assert!(opened.is_empty(), "{context} opens {opened}: `{}` becomes `{text}`", before.text);
            }
        }
    }
    if !advice.boot_line.is_empty() {
        check_spelling(&Condition::parse(&advice.boot_line).unwrap()).unwrap();
        assert!(!advice.changes.is_empty(), "{name}: `{}` changes nothing", advice.boot_line);
    }
}

#[test]
fn no_advice_for_any_recorded_machine_and_any_assumptions_opens_a_kept_boundary() {
    let patterns: Vec<_> = OPEN.iter().map(|(_, pattern, ..)| regex_lite::Regex::new(pattern).unwrap()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for records::Recorded { name, boots } in records::read(RECORDED) {
        for dropped in 0..32 {
            assert_nothing_kept_is_opened(&name, &boots[0], dropped, &patterns);
        }
        // The machine under its other lines, and as people paste it, gets a few assumptions each.
        for host in boots[1..].iter().cloned().chain([records::as_pasted(&boots[0])]) {
            for dropped in [15, random.u32(..32)] {
                assert_nothing_kept_is_opened(&name, &host, dropped, &patterns);
            }
        }
    }
}

#[test]
fn no_advised_word_does_nothing() {
    for records::Recorded { name, boots } in records::read(RECORDED) {
        for assumed in ["trusted-code", "no-guests,trusted-code"] {
            let line = advice_for(&boots[0], assumed, None, None).boot_line;
            if !line.is_empty() {
                let judged = advice_for(&boots[0], assumed, Some(&line), None);
                assert_eq!(judged.no_effect, [""; 0], "{name}: {line}");
                assert_eq!(judged.verdict.unwrap().keeps_assumptions, Some(true), "{name}: {line}");
            }
        }
    }
}

#[test]
fn with_nothing_assumed_nothing_goes_and_only_options_that_work_here_are_listed() {
    let options = |name| {
        let advice = for_a_web_server(&recorded(name), "");
        assert_eq!((advice.boot_line.as_str(), advice.gain_pct), ("", Some(0.0)));
        advice.options.into_iter().map(|option| option.parameter).collect::<Vec<_>>()
    };
    assert_eq!(options("6.12 on skylake"), ["retbleed=stuff"]);
    assert_eq!(options("6.1 on skylake"), [""; 0]);
}

#[test]
fn the_changes_add_up_to_the_gain_and_dropping_all_gains_the_whole_bill() {
    let host = recorded("6.12 on skylake");
    let advice = for_a_web_server(&host, "no-guests,trusted-code");
    assert_eq!(advice.boot_line, "nopti mds=off tsx_async_abort=off mmio_stale_data=off nospectre_v2 nospectre_v1");
    let parts: f64 = advice.changes.iter().filter_map(|change| change.gain_pct).sum();
    let bill = typical::estimates(&host, None)[0].cost_pct.unwrap();
    assert!((parts - advice.gain_pct.unwrap()).abs() < 1e-9 && (parts - bill).abs() < 1e-6, "{parts} {bill}");
    assert_eq!(for_a_web_server(&host, "trusted-code").boot_line, "nopti nospectre_v1");
}

#[test]
fn what_one_mitigation_needs_of_another_stays() {
    let advice = advice_for(&recorded("6.12 on zen2"), "trusted-code,no_guest_guest", None, None);
    assert_eq!(advice.boot_line, "nospectre_v1");
    let user = advice.kept.iter().find(|kept| kept.mitigation == "spectre_v2_user").unwrap();
    assert!(user.needed_for.contains("retbleed"), "{user:?}");
}

#[test]
fn forced_settings_are_overridden_in_a_way_that_this_kernel_follows_and_smt_stays_off() {
    let advice =
        advice_for(&booted_with("6.1 on skylake", "pti=on mds=full,nosmt"), "no-guests,trusted-code", None, None);
    assert!(
        advice.boot_line.starts_with("pti=off mds=off") && advice.boot_line.contains(" nosmt"),
        "{}",
        advice.boot_line
    );
    assert_eq!(advice.replaces, ["pti=on", "mds=full,nosmt"]);
    let advice =
        advice_for(&booted_with("6.1 on skylake", "nosmt=force mds=full,nosmt"), "no-guests,trusted-code", None, None);
    assert!(!advice.boot_line.contains("nosmt"), "{}", advice.boot_line);
}

#[test]
fn nothing_is_given_up_for_less_than_the_threshold_of_ones_own_work() {
    let host = recorded("6.12 on ice-lake");
    let payer = Payer::typical(&host, None);
    let advise_at = |threshold_pct| {
        advise(&Request {
            host: &host,
            assumed: &assuming("no-guests,trusted-code"),
            line: None,
            payer: Some(&payer),
            threshold_pct: Some(threshold_pct),
        })
        .unwrap()
    };
    assert!(advise_at(0.0).boot_line.contains("nospectre_v2"));
    let gain_of =
        |advice: &Advice, name| advice.changes.iter().find(|change| change.mitigation == name).unwrap().gain_pct;
    let between =
        (gain_of(&advise_at(0.0), "spectre_v2").unwrap() + gain_of(&advise_at(0.0), "spectre_bhi").unwrap()) / 2.0;
    let advice = advise_at(between);
    assert!(
        advice.boot_line.contains("spectre_bhi=off") && !advice.boot_line.contains("nospectre_v2"),
        "{}",
        advice.boot_line
    );
    assert!(advice.options.iter().any(|option| option.parameter == "nospectre_v2"), "{:?}", advice.options);
}

#[test]
fn what_is_off_and_needed_is_named_with_a_remedy_that_works() {
    let remedy = |host: &Host, assumed, name: &str| {
        for_a_web_server(host, assumed).missing.into_iter().find(|gap| gap.mitigation == name)
    };
    let all_off = booted_with("6.12 on skylake", "mitigations=off");
    let pti = remedy(&all_off, "no-guests", "pti").unwrap();
    assert!(pti.remedy.contains("remove `mitigations=off`") && pti.cost_pct > Some(5.0), "{pti:?}");
    assert!(remedy(&all_off, "trusted-code", "pti").is_none());

    let retpolines = booted_with("6.12 on skylake", "spectre_v2=retpoline");
    assert!(remedy(&retpolines, "", "retbleed").unwrap().remedy.contains("remove `spectre_v2=retpoline`"));
    let for_guests = booted_with("6.12 on zen3", "tsa=vm");
    assert!(remedy(&for_guests, "", "tsa").is_some() && remedy(&for_guests, "trusted-code", "tsa").is_none());
    assert!(
        remedy(&recorded("6.12 on nehalem"), "", "spectre_v2_user")
            .unwrap()
            .remedy
            .starts_with("no boot line gives it")
    );
    assert!(remedy(&recorded("6.12 on zen5"), "", "spec_rstack_overflow").is_none());
}

#[test]
fn a_forums_line_is_told_apart_from_all_off() {
    let host = recorded("6.12 on ice-lake");
    let line = "quiet noibrs nopti mds=of spectre_bhi=off no_stf_barrier nospectre_v2";
    let advice = advice_for(&host, "trusted-code", Some(line), None);
    assert_eq!(advice.no_effect, ["noibrs", "nopti", "mds=of", "spectre_bhi=off", "no_stf_barrier"]);
    let verdict = advice.verdict.clone().unwrap();
    assert_eq!((verdict.keeps_assumptions, &verdict.not_judged[..]), (Some(false), &["quiet".to_owned()][..]));
    assert!(verdict.leaves_on.contains(&"gather_data_sampling") && !verdict.leaves_on.contains(&"spectre_bhi"));
    assert!(!advice.is_to_be_applied());
    assert_eq!(words_to_measure(&host, &assuming(""), Some(&words(line))).unwrap(), ["quiet", "nospectre_v2"]);
}

#[test]
fn a_line_that_changes_only_what_has_no_price_has_an_unknown_gain() {
    let host = booted_with("6.12 on skylake", "spec_store_bypass_disable=on");
    let judged = advice_for(&host, "", Some("spec_store_bypass_disable=off"), Some(&Payer::typical(&host, None)));
    assert_eq!((judged.changes.len(), judged.gain_pct), (1, None));
}

#[test]
fn a_defence_for_intel_is_none_on_amd() {
    let judged = advice_for(&recorded("6.12 on zen2"), "no-guests", Some("retbleed=stuff"), None);
    assert_eq!(judged.verdict.unwrap().breaks[0].mitigation, "retbleed");
}

#[test]
fn status_lines_alone_give_the_same_gain_and_show_a_guest() {
    let host = recorded("6.12 on skylake");
    let pasted = Host { cpu: host.cpu.clone(), pti: host.pti, command_line: None, kernel: None, ..host.clone() };
    let [whole, pasted] = [&host, &pasted].map(|host| for_a_web_server(host, "no-guests,trusted-code"));
    assert!(pasted.changes.iter().all(|change| change.gain_pct.is_none_or(|gain| gain > -0.5)), "{:?}", pasted.changes);
    assert!(pasted.gain_pct.unwrap() > 0.8 * whole.gain_pct.unwrap());
    let guest = advice_for(&records::as_pasted(&recorded("6.12 on skylake-guest")), "no-guests", None, None);
    assert!(guest.warnings.iter().any(|warning| warning.message.contains("neighbours")));
}

#[test]
fn words_are_known_in_every_spelling_that_the_kernel_takes() {
    let judged = advice_for(
        &recorded("6.12 on skylake"),
        "",
        Some("mds=off tsx-async-abort=off mmio-stale-data=off nosmt=0"),
        None,
    );
    assert!(judged.no_effect.is_empty() && judged.verdict.unwrap().not_judged.is_empty() && judged.smt.may_change);
}

#[test]
fn arm64_gets_its_own_words() {
    let line = |name| advice_for(&recorded(name), "no-guests,trusted-code", None, None).boot_line;
    assert_eq!(line("arm64-6.1 on neoverse-n1"), "nospectre_bhb");
    assert!(line("arm64-6.1 on cortex-a75").starts_with("kpti=0"));
    assert_eq!(line("arm64-5.10 on neoverse-n1"), "");
}

#[test]
fn every_running_mitigation_is_either_changed_or_kept() {
    for records::Recorded { name, boots } in records::read(RECORDED) {
        let (host, advice) = (&boots[0], advice_for(&boots[0], "trusted-code", None, None));
        for row in mitigation::of_host(host).filter(|row| row.activity(host).is_switched_on()) {
            let is_changed = advice.changes.iter().any(|change| change.mitigation == row.name);
            assert!(is_changed != advice.kept.iter().any(|kept| kept.mitigation == row.name), "{name}: {}", row.name);
        }
    }
}

#[test]
fn a_program_contradicts_only_the_assumption_that_it_bears_on() {
    let count = |list, program: &str| contradictions(&assuming(list), &[program.to_owned()]).len();
    assert_eq!(
        [
            count("no-guests", "qemu-system-x86"),
            count("trusted-code", "firefox-esr"),
            count("trusted-code", "containerd")
        ],
        [1; 3]
    );
    assert_eq!([count("trusted-code", "qemu-kvm"), count("no-guests", "qemu-ga"), count("", "chrome")], [0; 3]);
}
