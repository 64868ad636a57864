//! What a run holds besides samples.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Ends the name of a kernel frame, as in other tools' folded stacks.
pub const KERNEL_MARK: &str = "_[k]";
/// Ends the name of a frame that was compiled at run time.
pub const JIT_MARK: &str = "_[j]";
/// A frame whose address has no symbol.
pub const UNNAMED: &str = "[unknown]";
/// Weights add up exactly below this.
pub const HEAVIEST: f64 = (1_u64 << 53) as f64;

/// Enough groups to show how replicates vary, and few enough to keep a results file small.
const GROUPS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub condition: String,
    pub benchmark: String,
    /// Attachments with different numbers come from different replicates. One may cover several.
    pub replicate: u32,
    /// The units of work done while this was recorded.
    pub work: f64,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Content {
    Stacks(Stacks),
}

/// Sampled call stacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stacks {
    pub trigger: Trigger,
    /// Whether time in the kernel was sampled, and its frames marked.
    pub kernel: bool,
    pub samples: u64,
    /// The sum of the squares of the samples' weights, which gives the sampling noise.
    pub squares: f64,
    pub folded: Folded,
}

/// What set off each sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    /// The CPU's cycle counter. Weights are nanoseconds.
    Cycles,
    /// A timer, which cannot fire while interrupts are off. Weights are nanoseconds.
    CpuClock,
    /// Another tool took the samples. Weights are in its unit.
    #[default]
    Imported,
}

/// Each stack, as frames from the root joined by `;`, and its weight.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Indexed", into = "Indexed")]
pub struct Folded(pub BTreeMap<String, f64>);

/// Call stacks, with each frame's name stored once.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Indexed {
    /// Kernel frames end in `_[k]`, and frames compiled at run time in `_[j]`.
    frames: Vec<String>,
    /// Each stack's places in `frames`, from the root, and its weight.
    stacks: Vec<(Vec<usize>, f64)>,
}

impl Folded {
    pub fn add(&mut self, stack: &str, weight: f64) {
        match self.0.get_mut(stack) {
            Some(sum) => *sum += weight,
            None => drop(self.0.insert(stack.to_owned(), weight)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(stack, weight)| (stack.as_str(), *weight))
    }

    pub fn total(&self) -> f64 {
        self.0.values().fold(0.0, |sum, weight| sum + weight)
    }
}

impl From<Folded> for Indexed {
    fn from(folded: Folded) -> Self {
        let mut frames = IndexSet::new();
        let stacks = folded
            .iter()
            .map(|(stack, weight)| (stack.split(';').map(|frame| frames.insert_full(frame).0).collect(), weight))
            .collect();
        Self { frames: frames.into_iter().map(str::to_owned).collect(), stacks }
    }
}

impl TryFrom<Indexed> for Folded {
    type Error = &'static str;

    fn try_from(indexed: Indexed) -> Result<Self, Self::Error> {
        // A small file could otherwise spell out more text than memory holds.
        let mut room: usize = 1 << 30;
        let mut folded = Self::default();
        for (places, weight) in &indexed.stacks {
            let frames: Option<Vec<&str>> = places.iter().map(|place| Some(&**indexed.frames.get(*place)?)).collect();
            let frames = frames.ok_or("a stack names a frame that is not listed")?;
            room = room.checked_sub(frames.iter().map(|frame| frame.len()).sum()).ok_or("the stacks are too long")?;
            if !(0.0..HEAVIEST).contains(weight) {
                return Err("a stack's weight is out of range");
            }
            folded.add(&frames.join(";"), *weight);
        }
        Ok(folded)
    }
}

impl Attachment {
    pub fn stacks(&self) -> &Stacks {
        let Content::Stacks(stacks) = &self.content;
        stacks
    }

    fn absorb(&mut self, other: &Self) {
        let (Content::Stacks(ours), theirs) = (&mut self.content, other.stacks());
        self.work += other.work;
        ours.samples += theirs.samples;
        ours.squares += theirs.squares;
        ours.kernel &= theirs.kernel;
        if theirs.trigger != Trigger::Cycles {
            ours.trigger = theirs.trigger;
        }
        theirs.folded.iter().for_each(|(stack, weight)| ours.folded.add(stack, weight));
    }
}

/// Folds the attachments of each condition and benchmark into a few groups of whole replicates.
///
/// Merging some now and the rest later gives the same as merging all at once.
pub fn merged(attachments: Vec<Attachment>) -> Vec<Attachment> {
    let mut groups: IndexMap<_, Attachment> = IndexMap::new();
    for mut attachment in attachments {
        attachment.replicate %= GROUPS;
        let key = (attachment.condition.clone(), attachment.benchmark.clone(), attachment.replicate);
        groups.entry(key).and_modify(|group| group.absorb(&attachment)).or_insert(attachment);
    }
    groups.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attachment(condition: &str, replicate: u32) -> Attachment {
        let folded = Folded([("dd;read".to_owned(), 2.0), ("dd;read;vfs_read_[k]".to_owned(), 4.0)].into());
        let stacks = Stacks { trigger: Trigger::CpuClock, kernel: true, samples: 3, squares: 12.0, folded };
        let (condition, benchmark) = (condition.to_owned(), "command".to_owned());
        Attachment { condition, benchmark, replicate, work: 1.0, content: Content::Stacks(stacks) }
    }

    #[test]
    fn merging_loses_no_work_and_no_weight() {
        let all: Vec<_> = (0..80).flat_map(|replicate| ["a", "b"].map(|name| attachment(name, replicate))).collect();
        let groups = merged(all.clone());
        assert_eq!(groups.len(), 16);
        for group in &groups {
            assert_eq!((group.work, group.stacks().samples, group.stacks().folded.total()), (10.0, 30, 60.0));
        }
        assert_eq!(merged([merged(all[..50].to_vec()), all[50..].to_vec()].concat()), groups);
    }

    #[test]
    fn a_frame_is_stored_once_and_damage_is_refused() {
        let json = serde_json::to_string(&attachment("a", 0)).unwrap();
        assert!(json.contains(r#"{"frames":["dd","read","vfs_read_[k]"],"stacks":[[[0,1],2.0],[[0,1,2],4.0]]}"#));
        assert_eq!(serde_json::from_str::<Attachment>(&json).unwrap(), attachment("a", 0));
        for (sound, damaged) in [("[0,1,2]", "[0,1,3]"), ("4.0]", "-4.0]")] {
            assert!(serde_json::from_str::<Attachment>(&json.replace(sound, damaged)).is_err());
        }
    }
}
