//! A real sshd on loopback, which lets in whoever has the sandbox's `user_key`.

use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use super::{Sandbox, eventually};

const TIME_TO_LISTEN: Duration = Duration::from_secs(120);

/// Dropping it ends the server and all that it started, as a power cut would.
pub struct Sshd(Child);

/// Makes `host_key` and `user_key`, which all servers of a sandbox share.
pub fn make_keys(sandbox: &Sandbox) {
    for key in ["host_key", "user_key"] {
        let made = sandbox.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", key]).status();
        assert!(made.expect("ssh-keygen is installed").success());
    }
}

impl Sshd {
    /// Its configuration goes into the sandbox's folder `name`, and ends with the lines of `settings`.
    pub fn start(sandbox: &Sandbox, name: &str, address: SocketAddr, settings: &str) -> Self {
        let folder = sandbox.path("").display().to_string();
        let configuration = sandbox.write(
            &format!("{name}/sshd_config"),
            format!(
                "ListenAddress {address}\nHostKey {folder}host_key\nAuthorizedKeysFile {folder}user_key.pub\n\
                 PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n{settings}"
            ),
        );
        // As root, sshd wants this folder, which its service would have made.
        let _ = std::fs::create_dir_all("/run/sshd");
        let server = Command::new("/usr/sbin/sshd").args(["-D", "-f"]).arg(configuration).spawn();
        let server = Self(server.expect("openssh-server is installed"));
        eventually("sshd listens", TIME_TO_LISTEN, || TcpStream::connect(address).is_ok());
        server
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let mut family = vec![self.0.id().to_string()];
        for place in 0.. {
            let Some(parent) = family.get(place) else { break };
            let children =
                std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
            family.extend(children.split_whitespace().map(str::to_owned));
        }
        let _ = Command::new("sh").args(["-c", &format!("kill -9 {} 2>/dev/null", family.join(" "))]).status();
        let _ = self.0.wait();
    }
}
