//! Finds mitigations in a profile.

use super::all;

/// The mitigation for which this kernel function exists.
///
/// Names match whole, because loose patterns such as `thunk`, `verw` or `its_` catch ordinary functions.
pub fn of_symbol(symbol: &str) -> Option<&'static str> {
    let symbol = bare(symbol);
    let matches = |known: &&str| known.strip_suffix('*').map_or(symbol == *known, |stem| symbol.starts_with(stem));
    all().find(|row| row.symbols.iter().any(matches)).map(|row| row.name)
}

/// Without the marks that profilers and compilers add: `_[k]`, `+0x1f`, `.cold`.
fn bare(symbol: &str) -> &str {
    let symbol = symbol.trim().trim_end_matches("_[k]");
    symbol.split(['+', '.', ' ']).next().unwrap_or(symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_ignored_and_lookalikes_left_alone() {
        assert_eq!(of_symbol("__x86_indirect_thunk_r11_[k]"), Some("spectre_v2"));
        assert_eq!(of_symbol("srso_alias_safe_ret+0x5"), Some("spec_rstack_overflow"));
        assert_eq!(of_symbol("__x86_indirect_its_thunk_rax"), Some("indirect_target_selection"));
        for ordinary in ["preempt_schedule_thunk", "bpf_trampoline_6442", "ext4_overwrite_io", "its_send_inv", ""] {
            assert_eq!(of_symbol(ordinary), None, "{ordinary}");
        }
    }
}
