//! Processes that wake each other. They are processes and not threads because some mitigations
//! are paid only when the address space changes.

use std::io::{self, Read, Write, pipe};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use super::tasks::Partner;
use super::{Operation, each_round};

/// The crowd is that of `hackbench --groups 1 --fds 4 --loops 100 --datasize 100`.
const CROWD: usize = 4;
const LOOPS: usize = 100;
const MESSAGE_BYTES: usize = 100;
pub const MESSAGES_PER_ROUND: usize = CROWD * CROWD * LOOPS;

/// Like `perf bench sched pipe`.
pub fn pipes() -> io::Result<Operation> {
    let ((far_input, output), (input, far_output)) = (pipe()?, pipe()?);
    ping_pong((input, output), (far_input, far_output))
}

pub fn socket() -> io::Result<Operation> {
    let (near, far) = UnixStream::pair()?;
    ping_pong((near.try_clone()?, near), (far.try_clone()?, far))
}

fn ping_pong<R, W>((mut input, mut output): (R, W), (mut far_input, mut far_output): (R, W)) -> io::Result<Operation>
where
    R: Read + AsRawFd + 'static,
    W: Write + AsRawFd + 'static,
{
    let mut ball = [0; 4];
    let partner = Partner::start(&[far_input.as_raw_fd(), far_output.as_raw_fd()], || {
        far_input.read_exact(&mut ball)?;
        far_output.write_all(&ball)
    })?;
    Ok(accompanied(vec![partner], move || {
        output.write_all(&ball)?;
        input.read_exact(&mut ball)
    }))
}

/// In a round, every sender writes `LOOPS` messages to every receiver's socket.
pub fn crowd() -> io::Result<Operation> {
    let (mut partners, mut sockets, mut reports, mut starters) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..CROWD {
        let ((socket, inbox), (report, done)) = (UnixStream::pair()?, pipe()?);
        partners.push(Partner::start(&[inbox.as_raw_fd(), done.as_raw_fd()], || {
            (0..CROWD * LOOPS).try_for_each(|_| (&inbox).read_exact(&mut [0; MESSAGE_BYTES]))?;
            (&done).write_all(&[0])
        })?);
        sockets.push(socket);
        reports.push(report);
    }
    for _ in 0..CROWD {
        let (signal, starter) = pipe()?;
        let kept: Vec<RawFd> = sockets.iter().map(AsRawFd::as_raw_fd).chain([signal.as_raw_fd()]).collect();
        partners.push(Partner::start(&kept, || {
            (&signal).read_exact(&mut [0])?;
            (0..LOOPS).try_for_each(|_| sockets.iter().try_for_each(|mut socket| socket.write_all(&[0; MESSAGE_BYTES])))
        })?);
        starters.push(starter);
    }
    Ok(accompanied(partners, move || {
        starters.iter_mut().try_for_each(|starter| starter.write_all(&[0]))?;
        reports.iter_mut().try_for_each(|report| report.read_exact(&mut [0]))
    }))
}

/// An operation that keeps its partners alive.
fn accompanied(partners: Vec<Partner>, mut round: impl FnMut() -> io::Result<()> + 'static) -> Operation {
    each_round(move || {
        let _alive = &partners;
        round()
    })
}
