//! What an x86 CPU says of itself, which no boot parameter changes.

#[derive(Clone, Debug, Default)]
pub struct Cpuid {
    pub pcid: bool,
    pub invpcid: bool,
    /// The hypervisor's signature, if there is a hypervisor.
    pub hypervisor: Option<String>,
}

#[cfg(target_arch = "x86_64")]
pub fn read() -> Option<Cpuid> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};
    const HYPERVISOR_LEAF: u32 = 0x4000_0000;
    let bit = |register: u32, place: u32| register >> place & 1 == 1;
    let signature = |leaf| {
        let answer = __cpuid(leaf);
        String::from_utf8_lossy([answer.ebx, answer.ecx, answer.edx].map(u32::to_le_bytes).as_flattened()).into_owned()
    };
    let features = __cpuid(1).ecx;
    Some(Cpuid {
        pcid: bit(features, 17),
        invpcid: __cpuid(0).eax >= 7 && bit(__cpuid_count(7, 0).ebx, 10),
        // KVM and Xen move their signature up when they pose as Hyper-V.
        hypervisor: bit(features, 31).then(|| signature(HYPERVISOR_LEAF + 0x100) + &signature(HYPERVISOR_LEAF)),
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn read() -> Option<Cpuid> {
    None
}
