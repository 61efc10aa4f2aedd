"""Limits are found wherever a container, a batch job or a service puts them."""

import pytest

from handful.runtime.machine import cores, free_memory

V2 = {"memory.max": "900", "memory.current": "500", "memory.stat": "anon 400\ninactive_file 100"}
V1 = {
    "memory.limit_in_bytes": "900",
    "memory.usage_in_bytes": "500",
    "memory.stat": "inactive_file 7\ntotal_inactive_file 100",
}


def process(folder, groups, mount, root, files):
    (folder / "cgroup").write_text(groups)
    (folder / "mountinfo").write_text(
        f"1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 {root} {folder}/fs rw shared:4 - {mount}\n"
    )
    for name, text in files.items():
        (path := folder / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return folder


@pytest.mark.parametrize(
    ("groups", "mount", "root", "limited", "files"),
    [
        ("0::/", "cgroup2 cgroup2 rw", "/", ".", V2),
        ("0::/slurm/job_7/step_0/task_0", "cgroup2 cgroup2 rw", "/", "slurm/job_7", V2),
        ("0::/system.slice/a.service", "cgroup2 none rw", "/", "system.slice/a.service", V2),
        ("3:cpu:/x\n4:memory:/slurm/job_7/step_0", "cgroup x rw,memory", "/", "slurm/job_7", V1),
        ("4:memory:/docker/abc", "cgroup cgroup rw,memory", "/docker/abc", ".", V1),
    ],
)
def test_the_tightest_memory_limit_counts(tmp_path, groups, mount, root, limited, files):
    files = {f"{limited}/{name}": text for name, text in files.items()}
    assert free_memory(process(tmp_path, groups, mount, root, files)) == 500


def test_no_limit_and_another_jobs_limit_do_not_count(tmp_path):
    files = {f"other/{name}": text for name, text in V2.items()}
    files |= {f"own/{name}": text for name, text in (V2 | {"memory.max": "max"}).items()}
    assert free_memory(process(tmp_path, "0::/own", "cgroup2 cgroup2 rw", "/", files)) > 10**6
    assert free_memory(tmp_path / "not Linux") > 10**6


@pytest.mark.parametrize(
    ("mount", "files", "expected"),
    [
        ("cgroup2 x rw", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("cgroup2 x rw", {"cpu.max": "max 100000"}, 64),
        ("cgroup x rw,cpu,cpuacct", {"cpu.cfs_quota_us": "50", "cpu.cfs_period_us": "100"}, 1),
        ("cgroup x rw,cpu,cpuacct", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_a_cpu_quota_counts(tmp_path, monkeypatch, mount, files, expected):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    assert cores(process(tmp_path, "2:cpu,cpuacct:/a/b\n0::/a/b", mount, "/", files)) == expected
