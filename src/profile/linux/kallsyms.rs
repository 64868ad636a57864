//! The kernel's functions, with those of its modules and BPF programs.
//!
//! The list gives no sizes. The nearest symbol below an address is therefore not always its
//! function: the kernel also runs code that it does not list, such as seccomp filters.

use std::ops::Range;

const PAGE: u64 = 4096;
const BPF: &str = "[bpf]";
/// No BPF program is taken to be longer than this.
const LONGEST_PROGRAM: u64 = 16 * PAGE;

pub struct Kallsyms {
    text: String,
    /// In order of address.
    functions: Vec<Symbol>,
}

struct Symbol {
    start: u64,
    /// The part of the text with its name and, after a tab, its module.
    label: Range<usize>,
}

impl Kallsyms {
    pub fn read() -> Self {
        Self::parse(std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    pub fn parse(text: String) -> Self {
        let mut functions = Vec::new();
        let mut end = 0;
        for line in text.split_terminator('\n') {
            end += line.len() + 1;
            if let Some((address, rest)) = line.split_once(' ')
                && let [b't' | b'T' | b'w' | b'W', b' ', label @ ..] = rest.as_bytes()
                && let Ok(start @ 1..) = u64::from_str_radix(address, 16)
            {
                functions.push(Symbol { start, label: end - 1 - label.len()..end - 1 });
            }
        }
        // The sort must be stable, because the kernel lists the most telling of several aliases first.
        functions.sort_by_key(|function| function.start);
        functions.dedup_by_key(|function| function.start);
        Self { text, functions }
    }

    /// Without permission, every address reads as zero.
    pub fn is_hidden(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let place = self.functions.partition_point(|function| function.start <= address).checked_sub(1)?;
        let function = &self.functions[place];
        let (name, owner) = self.name_and_owner(function);
        let is_bounded = self.functions.get(place + 1).is_some_and(|next| self.name_and_owner(next).1 == owner);
        let is_inside = match owner {
            BPF => address - function.start < LONGEST_PROGRAM,
            _ => is_bounded || address / PAGE == function.start / PAGE,
        };
        if is_inside { Some(name) } else { None }
    }

    fn name_and_owner(&self, function: &Symbol) -> (&str, &str) {
        let label = &self.text[function.label.clone()];
        label.split_once('\t').unwrap_or((label, ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlisted_code_does_not_take_its_neighbours_name() {
        let symbols = Kallsyms::parse(
            "ffffffff81000000 T startup\nffffffff81000000 T _stext\nffffffff81005000 t last\nffffffff82000000 D data\n\
             ffffffffc0400000 t bpf_prog_ab_egress\t[bpf]\nffffffffc0100000 t ext4_a\t[ext4]\nffffffffc0103000 t ext4_z\t[ext4]"
                .to_owned(),
        );
        let name = |low: u64| symbols.name(0xffff_ffff_0000_0000 + low);
        assert_eq!([0x8100_4000, 0xc010_2000, 0xc010_3010].map(name), ["startup", "ext4_a", "ext4_z"].map(Some));
        assert_eq!(name(0xc040_0020), Some("bpf_prog_ab_egress"));
        assert_eq!([0x1000, 0x8200_0000, 0xc020_0000, 0xc080_0000].map(name), [None; 4]);
    }

    #[test]
    fn zeroed_addresses_name_nothing() {
        assert!(Kallsyms::parse("0000000000000000 T startup\n0000000000000000 t last\n".to_owned()).is_hidden());
    }
}
