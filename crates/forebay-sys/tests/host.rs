//! The cgroup and memory readers, on directories laid out as the kernel's are.
#![cfg(linux_calls)]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::time::Duration;

use forebay_sys::sensors::{Host, MemoryUse};
use tempfile::TempDir;

const V2: &str = "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
const V1_UNLIMITED: &str = "9223372036854771712";

struct Fixture(TempDir);

impl Fixture {
    fn new(cgroup: &str, mounts: &str) -> Self {
        let mounts = format!("24 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}");
        let fixture = Self(tempfile::tempdir().unwrap());
        fixture.write("proc/self", &[("cgroup", cgroup), ("mountinfo", mounts.trim_end())]);
        fixture
    }

    /// A hybrid host, or a container of one if `root` is the container's cgroup.
    fn v1(path: &str, root: &str) -> Self {
        Self::new(
            &format!("5:cpuset:/\n4:cpu,cpuacct:{path}\n3:memory:{path}\n0::/"),
            &format!(
                "{V2}31 24 0:27 {root} /cpuset rw - cgroup cgroup rw,cpuset\n\
                 32 24 0:28 {root} /cpu rw master:9 - cgroup cgroup rw,cpu,cpuacct\n\
                 33 24 0:29 {root} /memory rw - cgroup cgroup rw,memory\n"
            ),
        )
    }

    fn write(&self, directory: &str, files: &[(&str, &str)]) {
        let directory = self.0.path().join(directory);
        fs::create_dir_all(&directory).unwrap();
        for (name, text) in files {
            fs::write(directory.join(name), format!("{text}\n")).unwrap();
        }
    }

    fn host(&self) -> Host {
        Host::at(self.0.path())
    }

    fn assert_unlimited(&self) {
        assert_eq!(self.host().cpu_quota().unwrap(), None);
        assert_eq!(self.host().throttled_time().unwrap(), Duration::ZERO);
        assert_eq!(self.host().cgroup_memory(0).unwrap(), None);
    }
}

#[test]
fn v2_in_a_cgroup_namespace() {
    let fixture = Fixture::new("0::/", V2);
    fixture.write(
        "cg",
        &[
            ("cpu.max", "150000 100000"),
            ("cpu.stat", "usage_usec 9\nnr_throttled 2\nthrottled_usec 7000"),
            ("memory.max", "1000"),
            ("memory.high", "max"),
            ("memory.current", "700"),
            ("memory.stat", "anon 400\nactive_file 100\ninactive_file 200"),
        ],
    );
    let host = fixture.host();

    assert_eq!(host.cpu_quota().unwrap(), Some(1.5));
    assert_eq!(host.throttled_time().unwrap(), Duration::from_millis(7));
    assert_eq!(host.cgroup_memory(0).unwrap(), Some(MemoryUse { limit: 1000, used: 400 }));

    fixture.write("cg", &[("cpu.max", "25000 50000"), ("memory.high", "800")]);

    assert_eq!(host.cpu_quota().unwrap(), Some(0.5));
    assert_eq!(host.cgroup_memory(0).unwrap(), Some(MemoryUse { limit: 800, used: 400 }));
}

#[test]
fn nested_levels_give_the_least_quota_and_the_least_room() {
    let fixture = Fixture::new("0::/pods/pod:1/app/leaf", V2);
    let level = |path, quota, limit, used| {
        fixture.write(path, &[("cpu.max", quota), ("memory.max", limit), ("memory.current", used)]);
    };
    level("cg/pods", "max 100000", "9000", "8900");
    level("cg/pods/pod:1", "200000 100000", "max", "500");
    level("cg/pods/pod:1/app", "400000 100000", "1000", "500");

    assert_eq!(fixture.host().cpu_quota().unwrap(), Some(2.0));
    assert_eq!(
        fixture.host().cgroup_memory(0).unwrap(),
        Some(MemoryUse { limit: 9000, used: 8900 })
    );
}

#[test]
fn v1_on_a_host_and_in_a_container() {
    for (root, below) in [("/", "docker/abc"), ("/docker/abc", ""), ("/another-name", "")] {
        let fixture = Fixture::v1("/docker/abc", root);
        fixture.write(
            &format!("cpu/{below}"),
            &[
                ("cpu.cfs_quota_us", "50000"),
                ("cpu.cfs_period_us", "100000"),
                ("cpu.stat", "nr_periods 5\nnr_throttled 2\nthrottled_time 7000000"),
            ],
        );
        fixture.write(
            &format!("memory/{below}"),
            &[
                ("memory.limit_in_bytes", "1000"),
                ("memory.usage_in_bytes", "700"),
                ("memory.stat", "inactive_file 50\ntotal_inactive_file 200"),
            ],
        );
        let host = fixture.host();

        assert_eq!(host.cpu_quota().unwrap(), Some(0.5));
        assert_eq!(host.throttled_time().unwrap(), Duration::from_millis(7));
        assert_eq!(host.cgroup_memory(0).unwrap(), Some(MemoryUse { limit: 1000, used: 500 }));
    }
}

#[test]
fn v1_tells_of_a_limit_above_the_container() {
    let fixture = Fixture::v1("/task/abc", "/task/abc");
    fixture.write(
        "memory",
        &[
            ("memory.limit_in_bytes", V1_UNLIMITED),
            ("memory.usage_in_bytes", "700"),
            ("memory.stat", "hierarchical_memory_limit 2000"),
        ],
    );

    assert_eq!(
        fixture.host().cgroup_memory(0).unwrap(),
        Some(MemoryUse { limit: 2000, used: 700 })
    );
}

#[test]
fn file_cache_is_no_use_of_memory_but_shared_memory_is() {
    let (v1, v2) = (Fixture::v1("/", "/"), Fixture::new("0::/", V2));
    let stat = "total_cache 800\ntotal_shmem 300\ntotal_active_file 400\ntotal_inactive_file 100";
    v1.write("memory", &[("memory.limit_in_bytes", "1000"), ("memory.usage_in_bytes", "900")]);
    v1.write("memory", &[("memory.stat", stat)]);
    v2.write("cg", &[("memory.max", "1000"), ("memory.current", "900")]);
    v2.write("cg", &[("memory.stat", "file 800\nshmem 300\ninactive_file 100\nactive_file 400")]);

    let found = [v1, v2].map(|fixture| fixture.host().cgroup_memory(0).unwrap());

    assert_eq!(found, [Some(MemoryUse { limit: 1000, used: 400 }); 2]);
}

#[test]
fn the_cache_of_file_names_is_no_use_of_memory_but_the_kernels_other_memory_is() {
    let fixture = Fixture::new("0::/", V2);
    let stat = "kernel 600\nsock 100\nslab_reclaimable 500\nslab_unreclaimable 50\nslab 550";
    fixture
        .write("cg", &[("memory.max", "1000"), ("memory.current", "900"), ("memory.stat", stat)]);

    let found = fixture.host().cgroup_memory(0).unwrap();

    assert_eq!(found, Some(MemoryUse { limit: 1000, used: 400 }));
}

#[test]
fn heroku_has_a_limit_and_no_mount() {
    let fixture = Fixture::new("3:memory:/lxc/dyno", "");
    fixture.write("sys/fs/cgroup/memory", &[("memory.limit_in_bytes", "512")]);

    assert_eq!(fixture.host().cgroup_memory(70).unwrap(), Some(MemoryUse { limit: 512, used: 70 }));
}

#[test]
fn a_covered_mount_is_passed_over_and_names_are_unescaped() {
    let mounts = "30 24 0:26 / /c\\040g rw - cgroup2 none rw\n\
        31 30 0:26 /a\\134x2db /c\\040g rw - cgroup2 none rw";
    let fixture = Fixture::new("0::/a\\x2db/app", mounts);
    fixture.write("c g/app", &[("cpu.max", "300000 100000")]);

    assert_eq!(fixture.host().cpu_quota().unwrap(), Some(3.0));
}

#[test]
fn a_namespace_that_the_process_has_left_does_not_limit_it() {
    let fixture = Fixture::new("0::/../other", V2);
    fixture.write("cg", &[("cpu.max", "100000 100000")]);

    fixture.assert_unlimited();
}

#[test]
fn unlimited_levels_give_no_limit() {
    let v2 = Fixture::new("0::/", V2);
    v2.write("cg", &[("cpu.max", "max 100000"), ("memory.max", "max"), ("memory.high", "max")]);
    v2.write("cg", &[("cpu.stat", "throttled_usec 7000")]);
    v2.assert_unlimited();

    let v1 = Fixture::v1("/", "/");
    v1.write("cpu", &[("cpu.cfs_quota_us", "-1"), ("cpu.cfs_period_us", "100000")]);
    v1.write("memory", &[("memory.limit_in_bytes", V1_UNLIMITED)]);
    v1.assert_unlimited();
}

#[test]
fn missing_files_give_no_limit() {
    Fixture(tempfile::tempdir().unwrap()).assert_unlimited();
    Fixture::new("0::/app", "").assert_unlimited();
    Fixture::new("0::/app", V2).assert_unlimited();
    Fixture::v1("/app", "/").assert_unlimited();
}

#[test]
fn a_garbled_file_is_named() {
    for (directory, name, text) in [
        ("cg", "cpu.max", ""),
        ("cg", "cpu.max", "lots 100000"),
        ("cg", "cpu.max", "100000 0"),
        ("cg", "cpu.stat", "throttled_usec"),
        ("cg", "memory.max", "-5"),
        ("cg", "memory.current", "99999999999999999999999"),
        ("cg", "memory.stat", "inactive_file x"),
        ("proc/self", "cgroup", "nonsense"),
        ("proc/self", "mountinfo", "nonsense"),
    ] {
        let fixture = Fixture::new("0::/", V2);
        fixture.write("cg", &[("cpu.max", "1 1"), ("memory.max", "1"), ("memory.current", "1")]);
        fixture.write(directory, &[(name, text)]);
        let host = fixture.host();

        let error = host.cpu_quota().and(host.throttled_time()).and(host.cgroup_memory(0));

        assert!(error.unwrap_err().to_string().contains(name), "{name}: {text}");
    }
}

#[test]
fn an_unreadable_file_is_named() {
    let fixture = Fixture::new("0::/", V2);
    fixture.write("cg/cpu.max", &[]);

    assert!(fixture.host().cpu_quota().unwrap_err().to_string().contains("cpu.max"));
}

#[test]
fn the_machine_has_used_what_is_not_available() {
    let fixture = Fixture::new("0::/", V2);
    assert!(fixture.host().machine_memory(0).unwrap_err().to_string().contains("meminfo"));

    fixture.write("proc", &[("meminfo", "MemTotal:  8 kB\nMemFree:  1 kB\nMemAvailable:  6 kB")]);

    assert_eq!(fixture.host().machine_memory(0).unwrap(), MemoryUse { limit: 8192, used: 2048 });
}

#[test]
fn this_host_can_be_read() {
    let host = Host::new();

    assert!(host.cores() >= 1);
    host.cpu_quota().and(host.throttled_time()).and(host.cgroup_memory(0)).unwrap();
    assert!(host.machine_memory(0).unwrap().used > 0);
}
