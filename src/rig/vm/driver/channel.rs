//! Lines of JSON over a socket to QEMU.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long a running guest, or QEMU itself, may leave a question unanswered.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Our end and QEMU's. Writing to ours cannot block for ever.
pub fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_write_timeout(Some(PATIENCE))?;
    Ok((ours, theirs))
}

pub struct Channel {
    socket: BufReader<UnixStream>,
    unfinished: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket: BufReader::new(socket), unfinished: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.socket.get_mut().write_all((serde_json::to_string(message)? + "\n").as_bytes())
    }

    /// The next message, if the whole of it is there within `wait`.
    pub fn receive<T: DeserializeOwned>(&mut self, wait: Duration) -> io::Result<Option<T>> {
        while !self.unfinished.ends_with(b"\n") {
            if self.socket.buffer().is_empty() && !self.is_readable(wait)? {
                return Ok(None);
            }
            let chunk = self.socket.fill_buf()?;
            let part = chunk.split_inclusive(|byte| *byte == b'\n').next().ok_or(ErrorKind::UnexpectedEof)?;
            self.unfinished.extend_from_slice(part);
            let length = part.len();
            self.socket.consume(length);
        }
        Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.unfinished))?))
    }

    fn is_readable(&self, wait: Duration) -> io::Result<bool> {
        let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(self.socket.get_ref(), PollFlags::IN)], Some(&wait)) {
            Err(rustix::io::Errno::INTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_being_split_and_joined() {
        let (ours, mut theirs) = socket_pair().unwrap();
        let mut channel = Channel::new(ours);
        let mut next = || channel.receive::<u32>(Duration::ZERO);
        theirs.write_all(b"1").unwrap();
        assert_eq!(next().unwrap(), None);
        theirs.write_all(b"2\r\n3\n").unwrap();
        assert_eq!([next().unwrap(), next().unwrap(), next().unwrap()], [Some(12), Some(3), None]);
        theirs.shutdown(std::net::Shutdown::Both).unwrap();
        assert!(next().is_err());
    }
}
