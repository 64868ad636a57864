use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::parse;
use crate::model::workload::Reader;

const FROZEN: &str = include_str!("../../../tests/data/workloads/version-1.toml");

#[test]
fn a_case_takes_what_it_does_not_override_from_the_shared_section() {
    let cases = parse(FROZEN, "stem").unwrap().cases;
    assert_eq!([&cases[0].name, &cases[1].name], ["frozen/plain", "frozen/timed"]);
    assert_eq!([cases[0].measure.reader, cases[1].measure.reader], [None, Some(Reader::WallTime)]);
    assert_eq!(cases[0].measure.command, cases[1].measure.command);
}

#[test]
fn a_known_load_generator_gets_its_reader_unasked() {
    let reader = |command: &str| {
        parse(&format!("format = 1\nmeasure.command = '{command}'"), "stem").unwrap().cases[0].measure.reader
    };
    assert_eq!(reader("A=1 /usr/bin/pgbench -T1"), Some(Reader::Pgbench));
    assert_eq!(reader("make wrk"), Some(Reader::WallTime));
    let wrapped = "format = 1\nserver.command = 'serve {{port}}'\nmeasure.command = 'taskset -c 0 wrk {{endpoint}}'";
    assert_eq!(parse(wrapped, "stem").unwrap().cases[0].measure.reader, Some(Reader::Wrk));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_its_fix() {
    for (right, wrong, message) in [
        ("unprivileged =", "unpriviledged =", "did you mean `unprivileged`?"),
        ("ready_timeout", "ready-timeout", "in [server]; did you mean `ready_timeout`?"),
        ("parallel", "xyz", "choose from warmup, prepare"),
        ("{{factor}}", "{{facter}}", "did you mean `factor`?"),
        ("rm -f up", "kill {{pid}}", "only while a [server] runs"),
        ("format = 1", "format = 2", "reads format 1, not 2"),
        ("\"wall-time\"", "\"walltime\"", "did you mean `wall-time`?"),
        ("\"2m\"", "120", "must be a length of time"),
        ("parallel = true", "parallel = 'yes'", "must be true or false"),
        (r"'rate (\d+)'", r"'rate \d+'", "exactly one group"),
        (r"'rate (\d+)'", r"'rate (\d+'", "not a regular expression"),
        ("\"client.conf\"", "\"../client.conf\"", "not a plain file name"),
        ("\"client.conf\"", "client.conf", "needs quotes"),
        ("count = 3", "port = 3", "fills in `port` itself"),
        ("factor = 20", "facter = 20", "did you mean `factor`?"),
        ("name = \"frozen\"", "name = \"command\"", "is taken"),
        ("loud = false", "loud = ", ""),
    ] {
        let line = 1 + FROZEN[..FROZEN.find(right).unwrap()].matches('\n').count();
        let error = parse(&FROZEN.replacen(right, wrong, 1), "stem").unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(message), "{wrong}: {error}");
    }
}

#[test]
fn what_is_missing_is_named() {
    for (text, message) in [
        ("", "line 1: a workload file starts with `format = 1`"),
        ("format = 1", "line 1: there is no `measure`"),
        ("format = 1\n[measure]", "line 2: [measure] has no `command`"),
        ("format = 1\n[server]\ncommand = 'serve'", "line 2: nothing tells when the server is up"),
        ("format = 1\n[measure]\ncommand = '''\na\nb {{prot}}'''", "line 5: unknown placeholder `{{prot}}`"),
        ("format = 1\n[measure]\ncommand = '''\ncat <<A\n{{here}}\nA'''", "line 5: `{{here}}` follows a here-document"),
    ] {
        let error = parse(text, "stem").unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_damage_is_harmless_or_gets_one_line(at in 0..FROZEN.len() - 9, cut in 0..9_usize, put in r#"[a"'={}\[\].é1]{0,3}"#) {
        let damaged = [&FROZEN[..at], &put, &FROZEN[at + cut..]].concat();
        if let Err(error) = parse(&damaged, "stem") {
            prop_assert!(error.to_string().starts_with("line "), "{error}");
        }
    }
}
