//! Flame graphs: one for each side, on one scale, and one of the difference. A bill by caller has one too.

use std::collections::BTreeMap;

use anyhow::Result;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use crate::analysis::hotspots::{Hotspots, Profile, ProfiledSide, without_marks};
use crate::model::attachment::{JIT_MARK, KERNEL_MARK};
use crate::model::mitigation;
use crate::report::html::Figure;
use crate::report::text::printable;

/// This frame fills up the faster side's graph, which would otherwise be stretched to the slower side's width. The `~`
/// makes it sort last.
const SAVED: &str = "~ not spent on this side";
const WIDTH: usize = 1100;
const GREY: Color = Color { r: 215, g: 215, b: 215 };
/// Deeper frames are charged to their caller, so that runaway recursion cannot swell the page.
const DEEPEST: usize = 256;

pub fn figures(found: &Hotspots) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for profile in &found.profiles {
        let (Some(before), Some(after)) = (profile.baseline.total, profile.candidate.total) else { continue };
        let graphs = Graphs::new(profile, before.max(after));
        let subject = super::subject(found, profile);
        let [baseline, candidate] = profile.sides().map(|side| &side.condition);
        let sides = profile.sides().map(|side| graphs.widths(side));
        let caption = format!(
            "{subject}{candidate} against {baseline}. Widths are those of {candidate}. Red frames grew and blue ones \
             shrank, by their own time; stacks seen only under {baseline} have no width here."
        );
        figures.extend(graphs.difference(&sides)?.map(|svg| Figure { caption, svg }));
        for (condition, widths) in [baseline, candidate].into_iter().zip(&sides) {
            let caption = format!(
                "{subject}{condition}. Width is {}, on the same scale for both sides. Orange is the kernel, blue user \
                 space, green code compiled at run time, and purple a mitigation.",
                super::measure(profile)
            );
            figures.push(Figure { caption, svg: graphs.side(widths)? });
        }
    }
    Ok(figures)
}

/// One graph of folded stacks whose shares, in per cent, make up a whole. Absent if none has any width.
pub fn of_shares(shares: &BTreeMap<String, f64>) -> Result<Option<String>> {
    let mut lines = Vec::new();
    let mut palette = PaletteMap::default();
    palette.insert("", GREY);
    for (stack, share) in shares {
        let (stack, width) = (drawable(stack), (share.clamp(0.0, 100.0) * 100.0).round() as u64);
        for frame in stack.split(';') {
            palette.insert(frame, if frame.starts_with('[') { GREY } else { colour(frame) });
        }
        if width > 0 {
            lines.push(format!("{stack} {width}"));
        }
    }
    if lines.is_empty() {
        return Ok(None);
    }
    draw(&lines, "parts in 10,000", Some(&mut palette)).map(Some)
}

type Widths = BTreeMap<String, u64>;

struct Graphs {
    /// Turns time per unit of work into whole numbers, which is all that inferno reads.
    factor: f64,
    full_width: u64,
    unit: String,
}

impl Graphs {
    fn new(profile: &Profile, largest_total: f64) -> Self {
        let are_whole = profile.benchmark.is_none() && profile.sides().iter().all(|side| side.work == 1.0);
        let least = if are_whole { 1.0 } else { 1e5 };
        let thousands = ((least / largest_total).log10() / 3.0).ceil().max(0.0) as i32;
        let thousands = thousands.min(((1e16 / largest_total).log10() / 3.0).floor() as i32);
        let factor = 1000_f64.powi(thousands);
        let unit = match thousands {
            0 => profile.unit.to_owned(),
            _ => format!("{} per {} units of work", profile.unit, crate::report::number::plain(factor)),
        };
        Self { factor, full_width: (largest_total * factor).round() as u64, unit }
    }

    fn widths(&self, side: &ProfiledSide) -> Widths {
        let mut exact: BTreeMap<String, f64> = BTreeMap::new();
        for (stack, weight) in side.folded().iter() {
            *exact.entry(drawable(stack)).or_default() += weight / side.work * self.factor;
        }
        exact.into_iter().map(|(stack, width)| (stack, width.round() as u64)).collect()
    }

    fn side(&self, widths: &Widths) -> Result<String> {
        let mut lines: Vec<String> = widths.iter().map(|(stack, width)| format!("{stack} {width}")).collect();
        lines.push(format!("{SAVED} {}", self.full_width.saturating_sub(widths.values().sum())));
        let mut palette = PaletteMap::default();
        for frame in widths.keys().flat_map(|stack| stack.split(';')).chain([SAVED, ""]) {
            palette.insert(frame, colour(frame));
        }
        draw(&lines, &self.unit, Some(&mut palette))
    }

    /// Absent if the candidate is too small beside the baseline to have any width.
    fn difference(&self, [before, after]: &[Widths; 2]) -> Result<Option<String>> {
        if after.values().all(|width| *width == 0) {
            return Ok(None);
        }
        let line = |(stack, width): (&String, &u64)| format!("{stack} {} {width}", before.get(stack).unwrap_or(&0));
        let lines: Vec<String> = after.iter().map(line).collect();
        draw(&lines, &self.unit, None).map(Some)
    }
}

fn draw(lines: &[String], unit: &str, palette: Option<&mut PaletteMap>) -> Result<String> {
    let mut options = Options::default();
    options.title = String::new();
    options.count_name = unit.to_owned();
    options.image_width = Some(WIDTH);
    options.min_width = 0.1;
    options.font_width = 0.62;
    // Unchanged frames are nearly white, and would run together.
    options.stroke_color = if palette.is_none() { StrokeColor::Color(GREY) } else { StrokeColor::None };
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 238, g: 238, b: 238 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = palette;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(without_scripting(String::from_utf8(svg)?))
}

/// Removes inferno's script and its controls, since the page runs no scripts. A frame's name is escaped, so it cannot be
/// mistaken for one of these parts.
fn without_scripting(mut svg: String) -> String {
    const PARTS: [(&str, &str); 6] = [
        (" onload=\"", ")\""),
        ("<!--", "-->"),
        ("<!--", "-->"),
        ("<script", "</script>"),
        ("<text id=\"unzoom\"", "</text>"),
        ("<text id=\"search\"", "</text>"),
    ];
    for (opening, closing) in PARTS {
        if let Some(start) = svg.find(opening)
            && let Some(length) = svg[start..].find(closing)
        {
            svg.replace_range(start..start + length + closing.len(), "");
        }
    }
    svg
}

/// Makes a stack safe to draw. Spaces become no-break spaces, because inferno would take the end of `worker 2` for a count
/// and `# a` for a comment. The characters that XML forbids are replaced.
fn drawable(stack: &str) -> String {
    let frames: Vec<&str> = stack.split(';').take(DEEPEST).collect();
    printable(&frames.join(";")).replace(' ', "\u{a0}").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn colour(frame: &str) -> Color {
    let (r, g, b) = match frame {
        SAVED | "" => return GREY,
        _ if mitigation::of_symbol(without_marks(frame)).is_some() => (190, 110, 220),
        _ if frame.ends_with(KERNEL_MARK) => (225, 150, 60),
        _ if frame.ends_with(JIT_MARK) => (110, 190, 110),
        _ => (120, 170, 220),
    };
    // Neighbours differ a little, and a function keeps its shade from graph to graph.
    let lighter = frame.bytes().fold(0_u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte)) % 30;
    Color { r: r + lighter, g: g + lighter, b: b + lighter }
}
