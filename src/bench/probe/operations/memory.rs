//! Mappings, page faults and the TLB.

use std::io;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::param::page_size;

use super::{Operation, check, each_round};

pub const FAULTS_PER_ROUND: usize = 128;
const CACHE_LINE: usize = 64;

struct Mapping {
    start: *mut u8,
    bytes: usize,
}

impl Mapping {
    fn new(bytes: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks an address that nothing uses.
        let start = unsafe { mmap_anonymous(null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE) };
        Ok(Self { start: start?.cast(), bytes })
    }

    /// One huge page would hide hundreds of faults and TLB misses.
    fn of_small_pages(bytes: usize) -> io::Result<Self> {
        let mapping = Self::new(bytes)?;
        // SAFETY: the advice changes no contents. Only a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = unsafe { rustix::mm::madvise(mapping.start.cast(), bytes, rustix::mm::Advice::LinuxNoHugepage) };
        Ok(mapping)
    }

    fn unmap(self) -> io::Result<()> {
        // SAFETY: this is the whole mapping, and its owner is consumed.
        Ok(unsafe { munmap(self.start.cast(), self.bytes) }?)
    }
}

pub fn map_and_unmap() -> io::Result<Operation> {
    Ok(each_round(|| Mapping::new(64 << 10)?.unmap()))
}

pub fn page_faults() -> io::Result<Operation> {
    let page = page_size();
    Ok(each_round(move || {
        let mapping = Mapping::of_small_pages(FAULTS_PER_ROUND * page)?;
        for index in 0..FAULTS_PER_ROUND {
            // SAFETY: the page is inside the mapping.
            unsafe { mapping.start.add(index * page).write_volatile(1) };
        }
        mapping.unmap()
    }))
}

/// Each page holds the address of the next, in shuffled order, so that the CPU can neither
/// prefetch nor overlap the misses that follow a flush of the TLB.
pub fn working_set(bytes: usize) -> io::Result<Operation> {
    let page = page_size();
    let pages = bytes.div_ceil(page);
    let mapping = Mapping::of_small_pages(pages * page)?;
    // The same offset in every page would crowd one set of the cache.
    let link = |index: usize| mapping.start.wrapping_add(index * page + index * CACHE_LINE % page).cast::<*const ()>();
    let mut order: Vec<usize> = (0..pages).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut first: *const () = std::ptr::null();
    for index in order {
        // SAFETY: the link is aligned, and inside the mapping.
        unsafe { link(index).write(first) };
        first = link(index).cast_const().cast();
    }
    let own_id = std::process::id();
    Ok(each_round(move || {
        check(std::process::id() == own_id)?;
        let mut next = first;
        while !next.is_null() {
            // SAFETY: every link is null or leads into the mapping, which is never unmapped.
            next = unsafe { next.cast::<*const ()>().read_volatile() };
        }
        Ok(())
    }))
}
