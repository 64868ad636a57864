//! Finds a free port, and tells whose the socket on it is, so that no stranger is ever measured.

use std::fs;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Nobody,
    Server,
    Stranger,
}

pub fn free(address: IpAddr) -> Result<SocketAddr> {
    let bound = TcpListener::bind((address, 0)).and_then(|listener| listener.local_addr());
    bound.with_context(|| format!("cannot listen on {address}, which must be an address of this machine"))
}

/// Who listens on `endpoint`. Where the system does not tell, any listener counts as the server.
pub fn listener(endpoint: SocketAddr, server: impl FnOnce() -> Vec<u32>) -> Listener {
    let tables = tables();
    if tables.is_empty() {
        let answers = TcpStream::connect_timeout(&endpoint, Duration::from_secs(1)).is_ok();
        return if answers { Listener::Server } else { Listener::Nobody };
    }
    let rows = tables.iter().flat_map(|table| table.lines());
    let sockets: Vec<String> = rows.filter_map(|row| Some(listening_socket(row, endpoint.port())?.1)).collect();
    if sockets.is_empty() {
        Listener::Nobody
    } else if server().into_iter().any(|process| may_hold(process, &sockets)) {
        Listener::Server
    } else {
        Listener::Stranger
    }
}

/// Whether something listens on `port` at every address of this machine.
pub fn is_open_to_all(port: u16) -> bool {
    let is_wildcard = |(address, _): (&str, String)| address.bytes().all(|digit| digit == b'0');
    tables().iter().flat_map(|table| table.lines()).filter_map(|row| listening_socket(row, port)).any(is_wildcard)
}

fn tables() -> Vec<String> {
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string).collect()
}

/// The address in a row of /proc/net/tcp, and its socket as links in /proc/PID/fd name it.
fn listening_socket(row: &str, port: u16) -> Option<(&str, String)> {
    const LISTEN: &str = "0A";
    let fields: Vec<&str> = row.split_whitespace().collect();
    let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    Some((local.strip_suffix(&format!(":{port:04X}"))?, format!("socket:[{inode}]")))
}

fn may_hold(process: u32, sockets: &[String]) -> bool {
    let is_hidden = |error: std::io::Error| error.kind() == ErrorKind::PermissionDenied;
    let is_wanted = |target: std::path::PathBuf| sockets.iter().any(|socket| target.as_os_str() == socket.as_str());
    fs::read_dir(format!("/proc/{process}/fd")).map_or_else(is_hidden, |descriptors| {
        descriptors.flatten().any(|descriptor| fs::read_link(descriptor.path()).map_or_else(is_hidden, is_wanted))
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_the_server_only_if_one_of_its_processes_holds_it() {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = socket.local_addr().unwrap();
        assert_eq!(listener(endpoint, || vec![std::process::id()]), Listener::Server);
        assert_eq!(listener(endpoint, Vec::new), Listener::Stranger);
        assert_eq!(listener(SocketAddr::new(endpoint.ip(), 0), Vec::new), Listener::Nobody);
    }

    #[test]
    fn only_a_wildcard_address_is_open_to_all() {
        for (address, is_open) in [("127.0.0.1:0", false), ("0.0.0.0:0", true)] {
            let socket = TcpListener::bind(address).unwrap();
            assert_eq!(is_open_to_all(socket.local_addr().unwrap().port()), is_open, "{address}");
        }
    }
}
