//! The small programs that built-in workloads run: seeded inputs, file work, checks and compute kernels.
//!
//! They are part of this binary because guests and fleets get nothing else.

mod c_project;
mod image;
mod kernels;
mod score;
mod source_tree;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::source_tree::SourceTree;

/// Runs one tool, and returns what it has to print.
pub fn serve(arguments: &[String]) -> Result<String> {
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        ["tree", action, folder, files, seed] => {
            let tree = SourceTree::new(Path::new(folder), count(files)?, seed.parse()?);
            let done = match action {
                "create" => tree.create(),
                "compile" => tree.compile(),
                "read" => tree.read_back(),
                _ => bail!("a tree cannot `{action}`"),
            };
            Ok(format!("{} files\n", done.with_context(|| format!("cannot {action} the tree in {folder}"))?))
        }
        ["c-project", folder, files, seed] => c_project::write(Path::new(folder), count(files)?, seed.parse()?),
        ["image", path, side, seed] => image::write(Path::new(path), count(side)?, seed.parse()?),
        ["check-image", original, result] => image::check(Path::new(original), Path::new(result)),
        ["score", threads, milliseconds] => {
            score::measure(count(threads)?, Duration::from_millis(count(milliseconds)? as u64))
        }
        _ => bail!("there is no tool `{}`", words.join(" ")),
    }
}

fn count(word: &str) -> Result<usize> {
    const MOST: usize = 10_000_000;
    let count = word.parse().ok().filter(|count| (1..=MOST).contains(count));
    count.with_context(|| format!("`{word}` is not a count from 1 to {MOST}"))
}
