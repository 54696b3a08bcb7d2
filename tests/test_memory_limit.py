"""The default budget follows the smallest cgroup limit and RLIMIT_RSS."""

import pytest
from support import run_python

from daskpart.storage.memory_limit import get_memory_limit

MIB = 1 << 20
V1_UNLIMITED = 9223372036854771712


def write_proc_directory(root, cgroup, filesystem, mount_root, limits):
    for name, limit in limits.items():
        (root / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "sys" / name).write_text(f"{limit}\n")
    (root / "cgroup").write_text(f"3:cpu,cpuacct:/other\n{cgroup}\n")
    (root / "mountinfo").write_text(
        f"25 1 8:1 / / rw - ext4 /dev/sda1 rw\n40 25 0:36 {mount_root} {root}/sys rw shared:9 - {filesystem} none rw\n"
    )
    return root


@pytest.mark.parametrize(
    ("cgroup", "filesystem", "mount_root", "limits"),
    [
        ("0::/slurm/job/step", "cgroup2", "/", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 300 * MIB}),
        ("0::/a/b", "cgroup2", "/", {"a/b/memory.max": 300 * MIB, "a/memory.max": 900 * MIB, "c/memory.max": MIB}),
        ("0::/a.slice", "cgroup2", "/", {"a.slice/memory.max": 900 * MIB, "a.slice/memory.high": 300 * MIB}),
        ("0::/", "cgroup2", "/", {"memory.max": 300 * MIB}),
        (
            "4:memory:/job/step",
            "cgroup",
            "/",
            {"job/step/memory.limit_in_bytes": V1_UNLIMITED, "job/memory.limit_in_bytes": 300 * MIB},
        ),
        ("4:memory:/docker/id/unit", "cgroup", "/docker/id", {"unit/memory.limit_in_bytes": 300 * MIB}),
    ],
    ids=["v2 ancestor", "v2 leaf", "v2 memory.high", "v2 container", "v1 ancestor", "v1 container"],
)
def test_the_smallest_cgroup_limit_applies(tmp_path, cgroup, filesystem, mount_root, limits):
    assert get_memory_limit(write_proc_directory(tmp_path, cgroup, filesystem, mount_root, limits)) == 300 * MIB


def test_a_system_without_cgroups_has_its_physical_memory(tmp_path):
    assert get_memory_limit(tmp_path) >= get_memory_limit() > 0


def test_the_default_budget_is_half_of_rlimit_rss(tmp_path):
    code = """
import resource, sys, daskpart
resource.setrlimit(resource.RLIMIT_RSS, (1 << 30, resource.RLIM_INFINITY))
print(daskpart.partition(([0, 1], [1, 0]), sys.argv[1], parts=2, dry_run=True).budget.process_bytes)
"""
    assert int(run_python(code, tmp_path / "out")) == 512 * MIB
