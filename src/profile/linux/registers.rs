//! The registers that unwinding needs, and all that differs between architectures about them.

#[cfg(target_arch = "aarch64")]
pub use framehop::aarch64::{CacheAarch64 as Cache, UnwindRegsAarch64 as UnwindRegs, UnwinderAarch64 as TableUnwinder};
#[cfg(not(target_arch = "aarch64"))]
pub use framehop::x86_64::{CacheX86_64 as Cache, UnwindRegsX86_64 as UnwindRegs, UnwinderX86_64 as TableUnwinder};

const IS_ARM: bool = cfg!(target_arch = "aarch64");

#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// Only Arm has a register for the return address.
    #[cfg_attr(not(target_arch = "aarch64"), expect(dead_code))]
    pub link: u64,
}

impl Registers {
    /// Whether this architecture's stacks can be unwound.
    pub const ARE_KNOWN: bool = IS_ARM || cfg!(target_arch = "x86_64");
    /// Which ones a sample must hold, by perf's numbers: x29, lr, sp and pc on Arm, and bp, sp and ip on x86.
    pub const SAMPLED: u64 = if IS_ARM { 0b1111 << 29 } else { 0b111 << 6 };

    /// From a sample, which holds them in the order of their numbers.
    pub fn of_sample(values: &[u64]) -> Option<Self> {
        match *values {
            [frame, link, stack, instruction] => Some(Self { instruction, stack, frame, link }),
            [frame, stack, instruction] => Some(Self { instruction, stack, frame, link: 0 }),
            _ => None,
        }
    }

    /// From the kernel's `user_regs_struct`, as ptrace gives it.
    pub fn of_ptrace(values: &[u64; 34]) -> Self {
        if IS_ARM {
            Self { instruction: values[32], stack: values[31], frame: values[29], link: values[30] }
        } else {
            Self { instruction: values[16], stack: values[19], frame: values[4], link: 0 }
        }
    }

    #[cfg(target_arch = "aarch64")]
    pub fn for_tables(self) -> UnwindRegs {
        // The bits above a 48-bit address hold a signature where pointers are authenticated.
        UnwindRegs::new_with_ptr_auth_mask(
            framehop::aarch64::PtrAuthMask(u64::MAX >> 16),
            self.link,
            self.stack,
            self.frame,
        )
    }

    #[cfg(not(target_arch = "aarch64"))]
    pub fn for_tables(self) -> UnwindRegs {
        UnwindRegs::new(self.instruction, self.stack, self.frame)
    }

    /// The caller's registers, after one step has found its `return_address`.
    pub fn of_caller(return_address: u64, unwound: &UnwindRegs) -> Self {
        #[cfg(target_arch = "aarch64")]
        let frame = unwound.fp();
        #[cfg(not(target_arch = "aarch64"))]
        let frame = unwound.bp();
        Self { instruction: return_address, stack: unwound.sp(), frame, link: return_address }
    }
}

/// Where a direct call leads, if the five bytes before `return_address` end in one.
pub fn call_target(before: [u8; 5], return_address: u64) -> Option<u64> {
    const X86_CALL: u8 = 0xe8;
    const ARM_BRANCH_WITH_LINK: u32 = 0b10_0101;
    let [opcode, word @ ..] = before;
    let word = u32::from_le_bytes(word);
    if IS_ARM {
        if word >> 26 != ARM_BRANCH_WITH_LINK {
            return None;
        }
        // The lower 26 bits count instructions from the call itself.
        let distance = i64::from((word << 6).cast_signed() >> 4) - 4;
        Some(return_address.wrapping_add_signed(distance))
    } else if opcode == X86_CALL {
        Some(return_address.wrapping_add_signed(word.cast_signed().into()))
    } else {
        None
    }
}
