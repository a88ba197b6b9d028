import os
import subprocess
import sys

import pytest

from revdiff.native.runtime import cores

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"
PERIOD = {"cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "root", "kind", "files", "limit"),
    [
        ("0::/", "/", V2, {"cpu.max": "200000 100000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, 64),
        ("0::/", "/", V2, {"cpu.max": "10000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b", "/", V2, {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", "/", V2, {"a/cpu.max": "8 1", "a/b/cpu.max": "4 1", "c/cpu.max": "1 1"}, 4),
        ("0::/pod/box/job", "/pod/box", V2, {"job/cpu.max": "5 1"}, 5),
        ("0::/elsewhere", "/pod", V2, {"cpu.max": "5 1"}, 64),
        ("3:cpu,cpuacct:/box\n2:cpuset:/\n0::/", "/box", V1, {"cpu.cfs_quota_us": "600000", **PERIOD}, 6),
        ("3:cpu,cpuacct:/a/b", "/", V1, {"a/cpu.cfs_quota_us": "7", "a/cpu.cfs_period_us": "1"}, 7),
        ("3:cpu,cpuacct:/", "/", V1, {"cpu.cfs_quota_us": "-1", **PERIOD}, 64),
        ("nonsense", "/", V2, {}, 64),
    ],
)
def test_the_tightest_quota_holds(tmp_path, monkeypatch, groups, root, kind, files, limit):
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda rw\n37 36 0:33 {root} {tmp_path}/tree rw shared:9 - {kind}\n"
    )
    for name, text in files.items():
        (path := tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    quota = cores._quota(str(tmp_path))
    monkeypatch.setattr(cores, "_quota", lambda: quota)
    monkeypatch.setattr(cores, "visible_cores", lambda: 64)
    monkeypatch.delenv("REVDIFF_THREADS", raising=False)
    assert cores.thread_limit() == limit


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cores._quota(str(tmp_path)) == cores.MOST_THREADS


def command(setup, report, *arguments, **variables):
    script = f"""import atexit, os, sys
{setup}
atexit.register(lambda: print({report}))
from revdiff.cli.main import command
os._exit = sys.exit
command()"""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    line = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(line, env=kept | variables, input="x\n1\n", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("quota", "variables", "pools"),
    [
        (3, {}, "3 3"),
        (3, {"REVDIFF_THREADS": "1"}, "1 1"),
        (3, {"POLARS_MAX_THREADS": "5"}, "3 5"),
        (256, {"POLARS_MAX_THREADS": "5"}, "None 5"),
    ],
)
def test_the_libraries_pools_keep_to_the_limit(quota, variables, pools):
    setup = "from revdiff.native.runtime import cores; "
    setup += f"cores._quota, cores.visible_cores = lambda: {quota}, lambda: 8"
    report = "os.environ.get('OMP_NUM_THREADS'), sys.modules['polars'].thread_pool_size()"
    assert command(setup, report, "table", "f(x): x", "-", **variables) == pools


@pytest.mark.parametrize(("formula", "looks"), [("f(x=1): x", False), ("f(x=[1, 2]): x", True)])
def test_only_a_job_with_a_pool_looks_for_a_quota(formula, looks):
    assert command("", "'revdiff.native.runtime.cores' in sys.modules", formula) == str(looks)
