//! A process's files under /proc, and the kernel's settings there.

/// The kernel writes names as they are, and `procfs` refuses a whole file for one that is not UTF-8.
pub fn read<T: procfs::FromRead>(process: impl std::fmt::Display, file: &str) -> Option<T> {
    let bytes = std::fs::read(format!("/proc/{process}/{file}")).ok()?;
    T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// The number that `sysctl kernel.NAME` would print.
pub fn kernel_setting(name: &str) -> Option<i64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// How far the kernel restricts perf events. A higher level allows less.
pub fn perf_event_paranoid() -> Option<i64> {
    kernel_setting("perf_event_paranoid")
}
