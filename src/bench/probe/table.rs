//! Which probes there are.

use super::operations::{Call, Operation, kernel, library, memory, messaging, raw, tasks};
use super::program32;

pub struct Probe {
    pub name: String,
    pub group: &'static str,
    pub description: String,
    pub code: Code,
    /// How many operations make one round, the least that the probe can repeat.
    pub operations_per_round: u64,
    /// Whether it is a single thread, so that losing the CPU is a disturbance and not its job.
    pub solitary: bool,
}

#[derive(Clone, Copy)]
pub enum Code {
    Raw(Call),
    Library(Call),
    Library32,
    WorkingSet { bytes: usize },
    Other(fn() -> std::io::Result<Operation>),
    Lacks(&'static str),
}

pub const CREATE_FILE: &str = "create-file";

const CALLS: [(Call, &str, &str); 9] = [
    (Call::Empty, "empty", "the control: a call that never enters the kernel"),
    (Call::Getpid, "getpid", "the cheapest way into the kernel and back"),
    (Call::Read, "read", "read one byte of /dev/zero"),
    (Call::Write, "write", "write one byte to /dev/null"),
    (Call::Lseek, "lseek", "seek in an open file"),
    (Call::Gettimeofday, "gettimeofday", "read the clock"),
    (Call::SchedYield, "sched_yield", "offer the CPU when nobody waits"),
    (Call::Fread, "fread", "read one byte through a 4 KiB buffer"),
    (Call::Fwrite, "fwrite", "write one byte through a 4 KiB buffer"),
];

const WORKING_SETS_KIB: [usize; 7] = [4, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10];

impl Probe {
    /// What this machine lacks to run it.
    pub fn lacks(&self) -> Option<&'static str> {
        match self.code {
            Code::Raw(_) => raw::LACKS,
            Code::Library32 => program32::lacks(),
            // Elsewhere, the C library may answer getpid without the kernel.
            Code::WorkingSet { .. } if !cfg!(target_os = "linux") => Some("Linux"),
            Code::Lacks(lack) => Some(lack),
            _ => None,
        }
    }

    fn new(group: &'static str, name: &str, description: &str, code: Code) -> Self {
        Self {
            name: name.into(),
            group,
            description: description.into(),
            code,
            operations_per_round: 1,
            solitary: true,
        }
    }

    fn in_rounds_of(self, operations: usize) -> Self {
        Self { operations_per_round: operations as u64, ..self }
    }

    fn with_company(self) -> Self {
        Self { solitary: false, ..self }
    }
}

pub fn all() -> Vec<Probe> {
    system_calls().chain(operating_system()).chain(WORKING_SETS_KIB.map(working_set)).collect()
}

pub fn find(name: &str) -> Option<Probe> {
    all().into_iter().find(|probe| probe.name == name)
}

fn system_calls() -> impl Iterator<Item = Probe> {
    CALLS.into_iter().flat_map(|(call, family, what)| {
        let forms = [
            ("raw", "in assembly", Code::Raw(call)),
            ("libc", "by the C library", Code::Library(call)),
            ("libc32", "in a 32-bit process", Code::Library32),
        ];
        let only_in_the_library = matches!(call, Call::Fread | Call::Fwrite);
        forms.into_iter().skip(usize::from(only_in_the_library)).map(move |(form, how, code)| {
            Probe::new("syscalls", &format!("{family}/{form}"), &format!("{what}, {how}"), code)
        })
    })
}

fn operating_system() -> [Probe; 11] {
    let os = |name, description, prepare| Probe::new("os", name, description, Code::Other(prepare));
    let epoll_ctl = kernel::EPOLL_CTL.map_or(Code::Lacks("Linux"), Code::Other);
    [
        os("context-switch", "a round trip over pipes between two processes", messaging::pipes).with_company(),
        os("socket", "a round trip over a Unix socket between two processes", messaging::socket).with_company(),
        os("messaging", "one of many messages from 4 senders to 4 receivers, like hackbench", messaging::crowd)
            .in_rounds_of(messaging::MESSAGES_PER_ROUND)
            .with_company(),
        os("page-fault", "touch a fresh page of memory", memory::page_faults).in_rounds_of(memory::FAULTS_PER_ROUND),
        os("mmap", "map and unmap 64 KiB", memory::map_and_unmap),
        os("malloc", "allocate, touch and free a block on a growing heap", library::allocate)
            .in_rounds_of(library::BLOCKS_PER_ROUND),
        Probe::new("os", "epoll_ctl", "change the events that a socket is watched for", epoll_ctl),
        os(CREATE_FILE, "create, write, close and remove a small file", kernel::create_file),
        os("create-thread", "start a thread and join it", tasks::create_thread).with_company(),
        os("create-process", "fork a process and wait for it", tasks::create_process).with_company(),
        os("launch-program", "run a dynamically linked program that exits at once", tasks::launch).with_company(),
    ]
}

fn working_set(kib: usize) -> Probe {
    let (size, prefix) = if kib < 1024 { (kib, 'K') } else { (kib / 1024, 'M') };
    let description = format!("a system call, then a read from every page of {size} {prefix}iB");
    Probe::new("os", &format!("working-set/{size}{prefix}"), &description, Code::WorkingSet { bytes: kib * 1024 })
}

impl Code {
    /// Sets the operation up, in the measured process.
    pub fn prepare(self) -> std::io::Result<Operation> {
        match self {
            Self::Raw(call) => raw::prepare(call),
            Self::Library(call) => library::prepare(call),
            Self::WorkingSet { bytes } => memory::working_set(bytes),
            Self::Other(prepare) => prepare(),
            Self::Library32 | Self::Lacks(_) => Err(std::io::ErrorKind::Unsupported.into()),
        }
    }
}
