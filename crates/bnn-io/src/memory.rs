//! The memory that this process may still take.

use std::fs;
use std::hint::black_box;
use std::path::Path;

/// The lines of `/proc/self/limits` for `ulimit -v` and `ulimit -d`.
const ADDRESS_SPACE: &str = "Max address space";
const DATA_SIZE: &str = "Max data size";

/// In bytes: the least of free memory, its cgroups' room and its own limits' room.
pub fn available() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // Zero means that the platform does not say.
    let free = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let rooms = [
        free,
        cgroup_room(Path::new("/sys/fs/cgroup"), &cgroups),
        limit_room(ADDRESS_SPACE, "VmSize:"),
        limit_room(DATA_SIZE, "VmData:"),
    ];
    rooms.into_iter().flatten().min().unwrap_or(isize::MAX as u64)
}

/// The room under the tightest limit from this process's cgroup up to the root.
///
/// `sysinfo` reads the root alone, and so misses the limit of a Slurm job or a systemd unit.
fn cgroup_room(root: &Path, membership: &str) -> Option<u64> {
    let room = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, limit_files, used_key) = match controllers {
            // Above `memory.high` a process is not killed, but slowed almost to a halt.
            "" => (root.to_owned(), &["memory.max", "memory.high"][..], "anon "),
            "memory" => (root.join("memory"), &["memory.limit_in_bytes"][..], "total_rss "),
            _ => return None,
        };
        let rooms = Path::new(group.trim_start_matches('/')).ancestors().filter_map(|group| {
            let group = mount.join(group);
            let limit = limit_files.iter().filter_map(|file| number_after(&group.join(file), "")).min()?;
            // The page cache gives way, so only anonymous memory counts as taken.
            Some(limit.saturating_sub(number_after(&group.join("memory.stat"), used_key).unwrap_or(0)))
        });
        rooms.min()
    };
    membership.lines().filter_map(room).min()
}

/// Whether a `ulimit` counts memory that is reserved and never touched.
pub fn is_address_space_limited() -> bool {
    [ADDRESS_SPACE, DATA_SIZE].into_iter().any(|name| ulimit(name).is_some())
}

fn ulimit(name: &str) -> Option<u64> {
    number_after(Path::new("/proc/self/limits"), name)
}

/// The room under a `ulimit`.
fn limit_room(limit: &str, used_kib: &str) -> Option<u64> {
    Some(ulimit(limit)?.saturating_sub(1024 * number_after(Path::new("/proc/self/status"), used_kib)?))
}

/// At its first matrix product, each thread reserves a packing buffer twice the size of the L3 cache, and an arena of
/// the allocator. They stay mostly untouched, but a `ulimit` counts them, so they are taken before the room is measured.
pub fn reserve_thread_buffers() {
    let multiply = || black_box(bnn_numerics::linalg::gram(faer::Mat::full(200, 200, 1.0).as_ref()));
    multiply();
    rayon::broadcast(|_| drop(multiply()));
}

/// The number that follows `key` at the start of a line. `None` for "max" and "unlimited" too.
fn number_after(file: &Path, key: &str) -> Option<u64> {
    fs::read_to_string(file)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(key))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_above_the_process_decides() {
        let root = tempfile::tempdir().unwrap();
        let job = root.path().join("slurm/job");
        fs::create_dir_all(job.join("step")).unwrap();
        fs::write(job.join("step/memory.max"), "max\n").unwrap();
        fs::write(job.join("memory.max"), "1000\n").unwrap();
        fs::write(job.join("memory.stat"), "anon_thp 7\nanon 300\nfile 650\n").unwrap();
        fs::write(root.path().join("memory.max"), "5000\n").unwrap();
        assert_eq!(cgroup_room(root.path(), "0::/slurm/job/step\n"), Some(700));
        assert_eq!(cgroup_room(root.path(), "0::/\n"), Some(5000));
        assert_eq!(cgroup_room(root.path(), "3:cpu:/slurm/job\n"), None);
    }

    #[test]
    fn the_limit_that_throttles_counts_as_the_one_that_kills_does() {
        let root = tempfile::tempdir().unwrap();
        let slice = root.path().join("user");
        fs::create_dir_all(slice.join("session")).unwrap();
        fs::write(slice.join("session/memory.high"), "max\n").unwrap();
        fs::write(slice.join("memory.high"), "800\n").unwrap();
        fs::write(slice.join("memory.stat"), "anon 300\n").unwrap();
        for (max, room) in [("max", 500), ("1000", 500), ("600", 300)] {
            fs::write(slice.join("memory.max"), max).unwrap();
            assert_eq!(cgroup_room(root.path(), "0::/user/session\n"), Some(room));
        }
    }
}
