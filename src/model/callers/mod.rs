//! From where in its code a program entered the kernel, by samples of its stacks.
//!
//! The samples are taken apart from the counts that make a bill, and only say in what proportions to split them.

mod ownership;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::ownership::{Nameless, caller};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Callers {
    /// A stack refers to these by their indices.
    pub functions: Vec<Function>,
    pub sites: Vec<Site>,
    /// Where the CPU time went while nothing traced the work. Absent where the kernel could not be sampled.
    pub times: Option<Times>,
    /// For how long a running process's ways into the kernel were sampled. Absent for work that spectax started, of
    /// which whole runs are sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_watched: Option<f64>,
    /// By path, for each stripped file whose code entered the kernel.
    #[serde(default)]
    pub origins: BTreeMap<String, Origin>,
}

/// What helps the user to recognise a stripped file, and to get its symbols.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The symbolic links through which it was run, such as `redis-server` for Debian's `redis-check-rdb`.
    pub links: BTreeSet<String>,
    /// The Debian or Ubuntu package that installed it.
    pub package: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Absent if its file is stripped, or its runtime gave no names.
    pub name: Option<String>,
    /// The path of the program or library. Absent for code that was compiled at run time.
    pub file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    pub program: String,
    /// From the outermost function that was found to the one that entered the kernel.
    pub functions: Vec<usize>,
    /// Whether it was unwound all the way to the start of its thread.
    pub is_whole: bool,
}

/// All the samples that share a stack, a way into the kernel and a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub stack: Stack,
    pub entry: Entry,
    pub file: Option<OpenFile>,
    pub samples: u32,
    /// How many events the samples stand for, in the time for which they were taken.
    pub count: f64,
    /// What those calls asked to move, in all. It is zero where their size was not seen.
    pub bytes: f64,
    pub breaks: Breaks,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    /// The variant is that of a [`CallVariant`](super::counts::CallVariant).
    Call {
        name: String,
        variant: String,
    },
    PageFault,
    /// A context switch because the thread went to sleep.
    Wait,
    /// A context switch that the thread did not ask for.
    Preemption,
}

/// What a descriptor was open on. Connections to or from one address count as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OpenFile {
    /// Absent if it was closed before it could be looked up.
    pub name: Option<String>,
    /// `file`, `device`, `pipe`, `tcp`, `udp`, `unix` or `event`. It is empty if that is not known.
    pub kind: String,
    /// Whether it was opened with `O_DIRECT`.
    pub is_direct: bool,
    /// Whether it was opened with `O_SYNC` or `O_DSYNC`.
    pub is_synchronous: bool,
    /// Whether it is a Unix socket that keeps each message apart, as UDP does.
    #[serde(default)]
    pub keeps_messages: bool,
}

/// How often a site's reads or writes were interrupted by something that would force a buffer to be emptied. The figures
/// are on the same scale as the site's `count`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breaks {
    pub syncs: f64,
    /// Moves to another place in the file.
    pub jumps: f64,
    /// Transfers in the other direction, on a socket or a pair of pipes.
    pub replies: f64,
    pub closes: f64,
}

/// Shares of the work's CPU time, where 1 is all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    /// All that was spent in the kernel.
    pub kernel: f64,
    pub paths: Vec<TimedPath>,
}

/// The time spent at the end of one path from a function of the program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimedPath {
    /// The end of a stack, as [`Callers::path`] gives it.
    pub functions: Vec<usize>,
    pub kernel: f64,
    pub user: f64,
}

impl Callers {
    /// The end of `stack`, from the program's own innermost function on. It is the whole stack if that has none.
    pub fn path<'a>(&self, stack: &'a Stack) -> &'a [usize] {
        &stack.functions[caller(stack, &self.functions).unwrap_or_default()..]
    }

    /// The name by which the user knows the file at `path`: that of the link that `stack`'s program was run through, or
    /// else the file's own.
    pub fn known_name<'a>(&self, path: &'a str, stack: &'a Stack) -> &'a str {
        if self.origins.get(path).is_some_and(|origin| origin.links.contains(&stack.program)) {
            return &stack.program;
        }
        path.rsplit('/').next().unwrap_or(path)
    }

    /// Whether every function that a stack refers to exists, and every site has a count. A damaged file may fail this.
    pub fn is_sound(&self) -> bool {
        let timed = self.times.iter().flat_map(|times| &times.paths).flat_map(|path| &path.functions);
        let mut places = self.sites.iter().flat_map(|site| &site.stack.functions).chain(timed);
        places.all(|place| *place < self.functions.len()) && self.sites.iter().all(|site| site.count > 0.0)
    }
}

impl Function {
    /// Its file's name, without the folder.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref()?.rsplit('/').next()
    }
}
