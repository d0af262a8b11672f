"""The number of threads follows the limits that a process is given."""

import os
import sys
import textwrap

import pytest
from scripts import output_of

import tanjit as tj

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these look in /proc")

EIGHT_CORES = "import os\nos.sched_getaffinity = lambda _: set(range(8))\n"
WATCHED = """
import os, time
import numpy as np

def f(x): return np.sum(np.sin(x))
x = np.ones(2_000_000)

def tasks(): return set(os.listdir("/proc/self/task"))

def settled(workers):
    '''How often each has gone to sleep, once all of them have.'''
    while True:
        texts = [open(f"/proc/self/task/{k}/status").read() for k in sorted(workers, key=int)]
        if all("(sleeping)" in text for text in texts):
            return [int(text.split("\\nvoluntary_ctxt_switches:")[1].split()[0]) for text in texts]
        time.sleep(0.01)

def woken(workers, call):
    time.sleep(0.2)
    before = settled(workers)
    call()
    time.sleep(0.2)
    return sum(old != new for old, new in zip(before, settled(workers)))
"""


def with_files(files, root):
    """A program's start, in which /proc/self has these files."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace("@", str(root).replace(" ", "\\040")))
    return EIGHT_CORES + textwrap.dedent(f"""
        import io
        opened, fake = io.open, {{"/proc/self/" + x: {str(root)!r} + "/" + x for x in ("cgroup", "mountinfo")}}
        io.open = lambda file, *args, **keywords: opened(fake.get(str(file), file), *args, **keywords)
        import tanjit
        print(tanjit.get_num_threads())
    """)


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"),
    [(None, None, 8), (None, "3", 3), (None, " 4, 2", 4), (None, "64", 8), (None, "many", 8), (None, "0", 8),
     ("", "3", 3), ("12", "3", 12)],
)  # fmt: skip
def test_our_variable_comes_before_openmps(tmp_path, ours, openmp, expected):
    found = output_of(tmp_path, with_files({}, tmp_path), TANJIT_NUM_THREADS=ours, OMP_NUM_THREADS=openmp)
    assert int(found) == expected


V2 = {"cgroup": "0::/pod/job\n", "mountinfo": "30 20 0:26 / @/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"}
V1 = {
    "cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f/job\n0::/\n",
    "mountinfo": "31 20 0:27 / @/sets rw - cgroup cgroup rw,cpuset\n"
    "32 20 0:28 /docker/1f @/v1 ro - cgroup cgroup rw,cpu,cpuacct\n",
    "v1/cpu.cfs_period_us": "50000\n",
    "v1/job/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (V2 | {"v2/pod/job/cpu.max": "max 100000\n"}, 8),
        (V2 | {"v2/pod/job/cpu.max": "250000 100000\n", "v2/pod/cpu.max": "600000 100000\n"}, 3),
        (V2 | {"v2/pod/job/cpu.max": "max 100000\n", "v2/pod/cpu.max": "10000 100000\n"}, 1),
        (V2 | {"cgroup": "0::/\n", "v2/cpu.max": "200000 100000\n"}, 2),
        (V1 | {"v1/job/cpu.cfs_quota_us": "-1\n", "v1/cpu.cfs_quota_us": "-1\n"}, 8),
        (V1 | {"v1/job/cpu.cfs_quota_us": "300000\n", "v1/cpu.cfs_quota_us": "-1\n"}, 3),
        (V1 | {"v1/job/cpu.cfs_quota_us": "-1\n", "v1/cpu.cfs_quota_us": "200000\n"}, 4),
    ],
)
def test_the_least_quota_of_the_groups_that_the_process_is_in(tmp_path, files, expected):
    assert int(output_of(tmp_path, with_files(files, tmp_path / "a root"))) == expected


def test_the_memory_is_the_least_that_a_group_allows(tmp_path):
    files = V2 | {"v2/pod/job/memory.max": "max\n", "v2/pod/memory.max": "1600000000\n"}
    asked = "from tanjit.backends.cpu.runtime import resources; print(resources.tape_ceiling())"
    assert output_of(tmp_path, with_files(files, tmp_path / "a root") + asked).split()[-1] == "200000000"


def test_joblibs_workers_share_the_cores(tmp_path):
    source = """
        import joblib, tanjit
        def count(): return tanjit.get_num_threads()
        print(*joblib.Parallel(2)([joblib.delayed(count)()] * 2), max(joblib.cpu_count() // 2, 1))
    """
    assert len(set(output_of(tmp_path, source).split())) == 1


def test_a_lower_count_wakes_only_the_workers_that_it_needs(tmp_path):
    source = """
import tanjit as tj
compiled = tj.jit(f)
tj.set_num_threads(1)
compiled(x)
others = tasks()
tj.set_num_threads(6)
compiled(x)
workers = tasks() - others
for n in 6, 2, 1, 4:
    tj.set_num_threads(n)
    print(woken(workers, lambda: compiled(x)))
"""
    assert output_of(tmp_path, WATCHED + source).split() == ["5", "1", "0", "3"]


def test_any_count_gives_the_right_sum(tmp_path):
    source = """
import tanjit as tj
others = tasks()
for n in 10**5, 2**62, 2**70:
    tj.set_num_threads(n)
    np.testing.assert_allclose(tj.jit(f)(x), f(x))
assert len(tasks() - others) <= 64
"""
    output_of(tmp_path, WATCHED + source)


def test_threadpoolctl_limits_compiled_code_and_lets_it_go_again():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    before = tj.get_num_threads()
    with threadpoolctl.threadpool_limits(3):
        assert tj.get_num_threads() == (before if os.environ.get("TANJIT_NUM_THREADS") else 3)
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert tj.get_num_threads() == before


@pytest.mark.parametrize(("ours", "expected"), [(None, "0 3"), ("4", "3 3")])
def test_a_limit_that_is_set_after_compiling(tmp_path, ours, expected):
    pytest.importorskip("threadpoolctl")
    source = """
import tanjit as tj, threadpoolctl
compiled = tj.jit(f)
tj.set_num_threads(1)
compiled(x)
others = tasks()
tj.set_num_threads(4)
compiled(x)
workers = tasks() - others
with threadpoolctl.threadpool_limits(1):
    print(woken(workers, lambda: compiled(x)), end=" ")
print(woken(workers, lambda: compiled(x)))
"""
    assert output_of(tmp_path, WATCHED + source, TANJIT_NUM_THREADS=ours) == expected


def test_a_limit_that_was_set_before_the_import_holds_until_it_ends(tmp_path):
    pytest.importorskip("threadpoolctl")
    source = """
import threadpoolctl
with threadpoolctl.threadpool_limits(2):
    with threadpoolctl.threadpool_limits(1):
        import tanjit as tj
        compiled = tj.jit(f)
        compiled(x)
        print(tj.get_num_threads())
    others = tasks()
    compiled(x)
    print(tj.get_num_threads(), len(tasks() - others))
"""
    if tj.get_num_threads() < 2:
        pytest.skip("this needs two cores")
    assert output_of(tmp_path, WATCHED + source).split() == ["1", "2", "1"]
