//! The hardware that a figure was measured on.

use std::num::NonZeroUsize;

/// The cores that this process and its children may use. `taskset` narrows them for us and the peer alike.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// One line to stand above a table.
pub fn describe() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    format!("Hardware: {model}, {} cores, {}", cores(), std::env::consts::OS)
}

/// Whether the processor has wider vectors than AVX2's.
pub fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512f");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
