//! Load over ssh, from an sshd that the test starts on loopback.

use std::net::TcpListener;

use super::support::{User, measure, on_path};
use crate::common::Sandbox;
use crate::common::sshd::{self, Sshd};

/// Also writes `ssh_config`, in which the host `client` is this server.
fn start_client(sandbox: &Sandbox) -> Sshd {
    sshd::make_keys(sandbox);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (here, port) = (sandbox.path("").display().to_string(), address.port());
    let configuration = format!(
        "Host client\nIdentityFile {here}user_key\nHost *\nHostName 127.0.0.1\nPort {port}\nIdentitiesOnly yes\n\
         IdentityFile {here}host_key\nIdentityAgent none\nUserKnownHostsFile {here}known\nStrictHostKeyChecking accept-new\n"
    );
    sandbox.write("ssh_config", configuration);
    Sshd::start(sandbox, "client", address, "")
}

#[test]
#[ignore = "needs sshd, nginx, wrk, Redis and PostgreSQL; scripts/test runs it"]
fn the_load_comes_over_ssh_to_the_address_that_was_named() {
    let sandbox = Sandbox::new();
    let _sshd = start_client(&sandbox);
    on_path(&sandbox, "wrk", "echo wrk ran on the wrong side; exit 1");
    let path =
        on_path(&sandbox, "ssh", &format!("exec /usr/bin/ssh -F '{}' \"$@\"", sandbox.path("ssh_config").display()));
    sandbox.write(
        "own.toml",
        r#"format = 1
        parameters.word = "it's $(two) words"
        server = { command = "sleep 600", ready = "true" }
        [measure]
        command = "test -n \"$SSH_CONNECTION\"; printf '[%s]' {{address}} {{word}} > {{here}}/seen; echo 5"
        metric = { name = "rate", unit = "jobs/s", pattern = '^(\d+)$' }"#,
    );
    let from = |destination: &str, benchmarks: &str, status| {
        let arguments = format!("run {benchmarks} --replicates 1 --load-from {destination} --listen 127.0.0.2");
        let mut command = User::Own.command(&sandbox, &arguments);
        command.env("PATH", &path).env_remove("SSH_CONNECTION");
        measure(&sandbox, command, status)
    };

    let run = from("client", "-b nginx -b redis/get -b own.toml --set requests=2000", 0);
    assert_eq!(run.benchmarks(), ["nginx", "redis/get", "own"]);
    assert_eq!(run.fact("nginx: load generator"), "on client, over ssh");
    assert!(run.fact("nginx: wrk version").contains('.'));
    assert_eq!(sandbox.read("seen"), "[127.0.0.2][it's $(two) words]");
    assert!(run.warns("load-shares-core"));

    // pgbench's log is written over there, so that is where its percentiles must be worked out.
    let run = from("client", "-b postgres/read-only --set scale=1 --set rate=200", 0);
    assert_eq!(run.metrics("postgres/read-only")[..2], ["median latency", "p99 latency"]);

    from("without-the-key", "-b nginx", 3).failed_with(&["on without-the-key", "Permission denied"]);
}
