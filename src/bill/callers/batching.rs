//! Says what a buffer would save a function that reads or writes a little at a time, or why it would save nothing.
//!
//! The saving starts from the time that the calls were seen to take. The model only says which part of it would stay,
//! for the calls that are left and for the bytes, which must still be moved.

use indexmap::IndexMap;

use super::figures::{Batching, Obstacle};
use super::payments::{Payment, Payments};
use super::{call_name, payer};
use crate::bill::Effect;
use crate::bill::tips::SMALL_TRANSFER_BYTES;
use crate::model::callers::{Callers, Entry, Nameless, OpenFile};
use crate::model::counts::{COPIES, READS, RECEIVES, WRITES};

const AT_ONCE: f64 = 32.0;
const LARGEST_BUFFER_BYTES: f64 = 65_536.0;
/// A buffer helps once two calls come in a row. The figure is below two to allow for the error of sampling.
const LEAST_IN_A_ROW: f64 = 1.7;
/// Reads that get less than this on average mostly get nothing.
const MOSTLY_EMPTY_BYTES: f64 = 0.5;
const LEAST_SHARE_PCT: f64 = 5.0;
const MOST_CASES: usize = 4;
/// These calls keep their size in memory. They get advice even if no sample held that memory.
const WITH_A_LIST: [&str; 4] = ["readv", "writev", "recvmsg", "sendmsg"];

/// The advice for each function that pays much by reading or writing. The cases that a buffer would help come first.
pub fn of(sampled: &Callers, payments: &Payments, effect: Effect) -> Vec<Batching> {
    let mut groups = IndexMap::<_, Vec<&Payment>>::new();
    for payment in &payments.of_sites {
        let Some(file) = &payment.site.file else { continue };
        let call = call_name(&payment.site.entry);
        if payment.site.bytes == 0.0 && !WITH_A_LIST.contains(&call) {
            continue;
        }
        // The size that a copy asks for says nothing, and counters and timers are read one value at a time.
        if !["", "event"].contains(&file.kind.as_str()) && !COPIES.contains(&call) {
            let kind_of_file = OpenFile { name: None, keeps_messages: false, ..file.clone() };
            groups.entry((Who::of(sampled, payment), call, kind_of_file)).or_default().push(payment);
        }
    }
    let mut cases = Vec::new();
    for ((who, call, file), group) in groups {
        if group.iter().map(|payment| payment.share_pct).sum::<f64>() >= LEAST_SHARE_PCT {
            cases.push(Case { sampled, payments, effect, who, call, file, group }.judge());
        }
    }
    cases.sort_by(|a, b| b.at_once.is_some().cmp(&a.at_once.is_some()).then(b.share_pct.total_cmp(&a.share_pct)));
    // Where requests and replies take turns, the advice on the reads would only repeat the advice on the writes.
    let is_conversation =
        |case: &Batching, reads: bool| case.obstacle == Some(Obstacle::RequestReply) && is_read(&case.call) == reads;
    if cases.iter().any(|case| is_conversation(case, false)) {
        cases.retain(|case| !is_conversation(case, true));
    }
    cases.truncate(MOST_CASES);
    cases
}

pub fn is_read(call: &str) -> bool {
    READS.contains(&call) || RECEIVES.contains(&call)
}

/// The code that a piece of advice is about.
#[derive(PartialEq, Eq, Hash)]
enum Who<'a> {
    Function(&'a str),
    /// Code without symbols, which runs below the function of this name.
    Below(String),
    Program,
}

impl<'a> Who<'a> {
    fn of(sampled: &'a Callers, payment: &Payment) -> Self {
        match payer(sampled, payment) {
            Ok(function) => function.name.as_deref().map_or(Self::Program, Self::Function),
            Err(Nameless::Stripped { below: Some(caller), .. }) => Self::Below(caller),
            Err(_) => Self::Program,
        }
    }
}

/// One function's calls of one name, on one kind of file.
struct Case<'a> {
    sampled: &'a Callers,
    payments: &'a Payments<'a>,
    effect: Effect,
    who: Who<'a>,
    call: &'a str,
    file: OpenFile,
    group: Vec<&'a Payment<'a>>,
}

impl Case<'_> {
    fn judge(&self) -> Batching {
        let bytes_each = self.bytes_each();
        let (commonest_break, breaks) = self.commonest_break();
        let in_a_row = self.sum(|payment| payment.count) / breaks.max(f64::MIN_POSITIVE);
        let obstacle = if is_read(self.call) && bytes_each.is_some_and(|bytes| bytes < MOSTLY_EMPTY_BYTES) {
            Some(Obstacle::Empty)
        } else if self.file.is_synchronous && !is_read(self.call) {
            Some(Obstacle::Synced)
        } else if in_a_row < LEAST_IN_A_ROW {
            Some(commonest_break)
        } else if self.is_of_datagrams() {
            Some(Obstacle::Datagrams)
        } else if self.file.is_direct {
            Some(Obstacle::Direct)
        } else if bytes_each.is_some_and(|bytes| bytes >= SMALL_TRANSFER_BYTES) {
            Some(Obstacle::Large)
        } else if self.has_room_to_spare(bytes_each) {
            Some(Obstacle::Empty)
        } else {
            None
        };
        let mut batching = Batching {
            function: if let Who::Function(name) = self.who { Some(name.to_owned()) } else { None },
            call: self.call.to_owned(),
            bytes_each,
            share_pct: self.sum(|payment| payment.share_pct),
            obstacle,
            at_once: None,
            saving_pct: None,
            advice: self.habit(bytes_each),
        };
        if let Some(obstacle) = obstacle {
            batching.advice += self.why_not(obstacle);
        } else if let Some(bytes_each) = bytes_each {
            let at_once = in_a_row.min(AT_ONCE).min(LARGEST_BUFFER_BYTES / bytes_each).round();
            batching.at_once = Some(at_once as u32);
            batching.saving_pct = self.saving_pct(at_once, bytes_each);
            batching.advice +=
                &format!("; {at_once} at once would save {}.", self.saving_in_words(batching.saving_pct));
            let has_a_reader = !is_read(self.call) && ["pipe", "unix", "tcp"].contains(&self.file.kind.as_str());
            if has_a_reader && batching.saving_pct.is_some() {
                batching.advice += " What the reader at the other end would save is not counted in that.";
            }
        } else {
            batching.advice += ", several times in a row. The size of those calls could not be seen. If each moves less than \
                                4 KiB, a buffer would save most of what they cost.";
        }
        batching
    }

    /// What one call moves on average, or the most that it can. It is `None` if neither the samples nor /proc say.
    fn bytes_each(&self) -> Option<f64> {
        let count = self.sum(|payment| payment.count);
        // /proc counts the calls and bytes of all reads together, and of all writes together.
        let totals = match self.payments.till.counts.usage.transfers {
            Some(all) if READS.contains(&self.call) => Some((all.reads, all.bytes_read)),
            Some(all) if WRITES.contains(&self.call) => Some((all.writes, all.bytes_written)),
            _ => None,
        };
        let Some(asked) = self.bytes_asked_for() else {
            // The average of all calls is a fair figure for these only if they are nearly all the calls that there are.
            let (all_calls, all_bytes) = totals?;
            return if all_calls > 0.0 && count >= 0.9 * all_calls { Some(all_bytes / all_calls) } else { None };
        };
        match totals {
            // A read may get less than it asks for, and these cannot have got more than all reads together did.
            Some((_, all_bytes)) if is_read(self.call) => Some(asked.min(all_bytes / count)),
            _ => Some(asked),
        }
    }

    /// The average size that a call names. It is `None` unless the samples held the size of most calls.
    fn bytes_asked_for(&self) -> Option<f64> {
        let count_with_size = self.sum(|payment| if payment.site.bytes > 0.0 { payment.count } else { 0.0 });
        let is_known = count_with_size >= self.sum(|payment| payment.count) / 2.0;
        is_known.then(|| self.sum(Payment::bytes) / count_with_size)
    }

    /// Reads that get less than half of what they ask for already have a buffer, and no data to fill it with.
    fn has_room_to_spare(&self, bytes_each: Option<f64>) -> bool {
        bytes_each.zip(self.bytes_asked_for()).is_some_and(|(got, asked)| got < asked / 2.0)
    }

    /// Only a run that is bound by its CPU is sure to get shorter. Any other work is left with CPU time to spare.
    fn saving_in_words(&self, saving_pct: Option<f64>) -> String {
        let Some(saving) = saving_pct else { return "most of what these calls cost".to_owned() };
        let about = |pct: f64| if pct < 1.0 { "less than 1%".to_owned() } else { format!("about {pct:.0}%") };
        match self.effect {
            Effect::Speed => format!("{} of the run's time", about(saving)),
            Effect::CpuTime => format!("{} of the CPU time", about(saving)),
            Effect::CpuTimeInParallel => format!(
                "{} of the CPU time. The run gets shorter only if it waits for the thread that makes these calls",
                about(saving)
            ),
            Effect::CpuTimeOfARun => format!(
                "{} of the CPU time, which is worth {} of a run. The run also waits, so it may not get shorter",
                about(saving / self.busy_share()),
                about(saving)
            ),
        }
    }

    /// The part of the work's time in which it uses a CPU. A service's waiting is not its time.
    fn busy_share(&self) -> f64 {
        if self.effect == Effect::CpuTime {
            return 1.0;
        }
        let usage = &self.payments.till.counts.usage;
        usage.cpu_seconds() / usage.seconds_on_one_cpu()
    }

    fn is_of_datagrams(&self) -> bool {
        // The type of a Unix socket is learnt late or never, so one that keeps messages speaks for all of this function's.
        let keeps_messages = |payment: &&Payment| payment.site.file.as_ref().is_some_and(|file| file.keeps_messages);
        self.file.kind == "udp" || self.group.iter().any(keeps_messages)
    }

    fn reads_a_stream(&self) -> bool {
        is_read(self.call) && !["file", "device"].contains(&self.file.kind.as_str())
    }

    fn sum<'b>(&'b self, figure: impl Fn(&Payment<'b>) -> f64) -> f64 {
        self.group.iter().map(|payment| figure(payment)).sum()
    }

    /// What most often comes between two of its calls, and how often. Where several things are about as common, the first
    /// in the list is taken as the cause of the others: a sync makes a thread wait, for example.
    fn commonest_break(&self) -> (Obstacle, f64) {
        let scaled =
            |breaks: fn(&Payment) -> f64| self.sum(|payment| breaks(payment) * payment.count / payment.site.count);
        let kinds = [
            (Obstacle::Synced, scaled(|payment| payment.site.breaks.syncs)),
            (Obstacle::Scattered, scaled(|payment| payment.site.breaks.jumps)),
            (Obstacle::ShortLived, scaled(|payment| payment.site.breaks.closes)),
            (Obstacle::RequestReply, scaled(|payment| payment.site.breaks.replies)),
            (Obstacle::Waiting, self.waits()),
        ];
        let most = kinds.iter().map(|(_, count)| *count).fold(0.0, f64::max);
        (kinds.iter().find(|(_, count)| *count >= most / 2.0).map_or(Obstacle::Waiting, |(kind, _)| *kind), most)
    }

    /// How often its reads from a socket or pipe had to wait. A larger read would have found no more data at those times.
    fn waits(&self) -> f64 {
        if !is_read(self.call) || self.file.kind == "file" {
            return 0.0;
        }
        let is_own = |wait: &&Payment| {
            let path = self.sampled.path(&wait.site.stack);
            wait.site.entry == Entry::Wait && self.group.iter().any(|call| self.sampled.path(&call.site.stack) == path)
        };
        self.payments.of_sites.iter().filter(is_own).map(|wait| wait.count).sum()
    }

    fn saving_pct(&self, at_once: f64, bytes_each: f64) -> Option<f64> {
        let (till, mut saved, mut seen, mut expected) = (&self.payments.till, 0.0, 0.0, 0.0);
        for payment in &self.group {
            let (time, entry) = (payment.time?, &payment.site.entry);
            let bytes = if payment.site.bytes > 0.0 { payment.bytes() } else { payment.count * bytes_each };
            let [before, after] =
                [1.0, at_once].map(|calls| till.seconds(&till.events(entry, payment.count / calls, bytes)));
            saved += time.kernel * (1.0 - after / before) + time.wrapper * (1.0 - 1.0 / at_once);
            seen += time.kernel + time.wrapper;
            expected += before / till.counts.usage.cpu_seconds();
        }
        // Far less time than expected means that the clock missed these calls, so it supports no figure. That happens when
        // their stacks could not be unwound, or when the program made them at another time.
        if expected > 0.01 && seen < expected / 5.0 {
            return None;
        }
        Some(100.0 * saved.clamp(0.0, 1.0) * self.busy_share()).filter(|saving| saving.is_finite())
    }

    /// The first half of the advice, such as `` `log_line` writes 24 bytes at a time to app.log ``.
    fn habit(&self, bytes_each: Option<f64>) -> String {
        let who = match &self.who {
            Who::Function(name) => format!("`{name}`"),
            Who::Below(name) => format!("Code below `{name}`"),
            Who::Program => "The program".to_owned(),
        };
        let Some(bytes_each) = bytes_each else { return format!("{who} calls `{}`{}", self.call, self.place("on")) };
        let (verb, towards) = if is_read(self.call) { ("reads", "from") } else { ("writes", "to") };
        let size = match bytes_each {
            ..MOSTLY_EMPTY_BYTES => "less than a byte".to_owned(),
            ..1.5 => "one byte".to_owned(),
            ..10_240.0 => format!("{bytes_each:.0} bytes"),
            _ => format!("{:.0} KiB", bytes_each / 1024.0),
        };
        // A read from a stream gets only what has come.
        let at_most = if self.reads_a_stream() && bytes_each >= MOSTLY_EMPTY_BYTES { "up to " } else { "" };
        format!("{who} {verb} {at_most}{size} at a time{}", self.place(towards))
    }

    /// Names the file or socket, after a space, if most of the calls go to the same one.
    fn place(&self, towards: &str) -> String {
        let mut by_name = IndexMap::<&str, f64>::new();
        for payment in &self.group {
            if let Some(name) = payment.site.file.as_ref().and_then(|file| file.name.as_deref()) {
                *by_name.entry(name).or_default() += payment.count;
            }
        }
        let main = by_name.into_iter().find(|(_, count)| *count > 0.8 * self.sum(|payment| payment.count));
        main.map_or(String::new(), |(name, _)| match self.file.kind.as_str() {
            "file" | "device" => format!(" {towards} {name}"),
            _ => format!(" on {name}"),
        })
    }

    fn why_not(&self, obstacle: Obstacle) -> &'static str {
        match obstacle {
            Obstacle::Synced => {
                ", and waits for the disk each time. Only fewer syncs would help: commit several records with one, if they \
                 may wait for each other."
            }
            Obstacle::Scattered if is_read(self.call) => {
                ", and seldom goes on where the last call ended, so a buffer cannot join the calls. Cache what is read \
                 again, or submit several at once with io_uring."
            }
            Obstacle::Scattered => {
                ", and seldom goes on where the last call ended, so a buffer cannot join the calls. If it overwrites the \
                 same place, keep the latest value in memory and write it less often. If the places differ, submit \
                 several at once with io_uring."
            }
            Obstacle::Direct => {
                ", past the page cache. Larger requests would need fewer calls and fewer trips to the disk."
            }
            Obstacle::RequestReply if self.is_of_datagrams() => {
                ", in turns of request and reply, so nothing can be held back. Where several requests are in flight, \
                 recvmmsg and sendmmsg can move them in one call."
            }
            Obstacle::RequestReply => {
                ", in turns of request and reply, so nothing can be held back. Fewer calls need more requests in each turn, \
                 by pipelining them or by making a pipeline deeper."
            }
            Obstacle::Waiting => {
                ", and has to wait for each. Only the sender can change that, by sending more at once."
            }
            Obstacle::ShortLived if ["tcp", "unix"].contains(&self.file.kind.as_str()) => {
                ", on connections that are closed after a call or two. Keeping each open for many requests would save the \
                 calls that make and close it."
            }
            Obstacle::ShortLived => {
                ", and closes the descriptor after about one call. Keep it open, or use fewer and larger files."
            }
            Obstacle::Datagrams if is_read(self.call) => {
                ". A buffer cannot join datagrams, but recvmmsg takes all that have come in one call. That saves only the \
                 entries to the kernel; the rest of the cost needs fewer and larger datagrams from the sender."
            }
            Obstacle::Datagrams => {
                ". A buffer cannot join datagrams, but sendmmsg sends many in one call. That saves only the entries to the \
                 kernel; to save the work on each datagram too, put more into each."
            }
            Obstacle::Empty => {
                " on average, far less than it asks for, so a larger buffer would not help. If most reads find nothing, \
                 wait with poll, epoll or inotify until there is something to read. Otherwise read less often."
            }
            Obstacle::Large if self.reads_a_stream() => {
                ", which leaves room enough. Each call gets only what has come, so fewer calls need a sender that sends \
                 more at once."
            }
            Obstacle::Large => {
                ", which is enough. Most of what it pays goes with the bytes, so only moving fewer would help much."
            }
        }
    }
}
