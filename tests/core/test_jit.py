"""Compiled kernels on disk: after an upgrade, and in an installation that its user cannot write to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import galpost

# Root may write anywhere, unless it gives that up as an ordinary user's container does.
AS_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
KERNELS = """
from . import parts
from .jit import kernel
from .parts import Pair, added, TABLE
@kernel
def untouched(pair):
    return 7
@kernel
def by_callee(pair):
    return added(1)
@kernel
def by_constant(pair):
    return TABLE[1000]
@kernel
def by_module(pair):
    return parts.FACTOR
"""
PARTS = """
from collections import namedtuple
import numpy as np
from .jit import kernel
Pair = namedtuple("Pair", "a b")
TABLE, FACTOR, STEP = np.zeros(2000, int), 1, 1
TABLE[1000] = 1
@kernel
def step():
    return STEP
@kernel
def added(x):
    return x + step()
"""
SCRIPT = """
import sys
from galpost.core import kernels
for name in sys.argv[1:]:
    kernel = getattr(kernels, name)
    value = kernel(kernels.Pair(a=1, b=2) if name == "by_field" else 0)
    print(value, "loaded" if kernel.stats.cache_hits else "compiled")
"""


@pytest.fixture
def core(tmp_path):
    core = tmp_path / "site/galpost/core"
    for folder in (core, tmp_path / "home", tmp_path / "tmp"):
        folder.mkdir(parents=True)
    for name in ("jit.py", "compiling.py"):
        shutil.copy(Path(galpost.__file__).parent / "core" / name, core)
    (core.parent / "__init__.py").touch()
    (core / "kernels.py").write_text(KERNELS + "@kernel\ndef by_field(pair):\n    return pair.a\n")
    (core / "parts.py").write_text(PARTS)
    return core


def outcomes(core, *names, prefix=()):
    root = core.parents[2]
    places = {"HOME": root / "home", "TMPDIR": root / "tmp", "PYTHONPATH": root / "site"}
    command = [*prefix, sys.executable, "-B", "-c", SCRIPT, *names]
    return subprocess.check_output(command, env={"PATH": os.environ["PATH"]} | places, text=True).splitlines()


def test_an_upgrade_compiles_again_exactly_what_it_changes(core):
    names = "untouched", "by_callee", "by_constant", "by_module", "by_field"
    assert outcomes(core, *names) == ["7 compiled", "2 compiled", *["1 compiled"] * 3]
    files, before = list(core.parent.glob("__pycache__/kernels/*")), (core / "parts.py").stat()
    # Installers and container images may keep a file's time.
    (core / "parts.py").write_text(
        PARTS.replace(", 1, 1", ", 3, 4").replace("] = 1", "] = 6").replace("a b", "b a")
    )
    os.utime(core / "parts.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcomes(core, *names) == ["7 loaded", "5 compiled", "6 compiled", "3 compiled", "1 compiled"]
    assert sum(file.exists() for file in files) == 2  # the superseded are removed
    (cut,) = core.parent.glob("__pycache__/kernels/*untouched*")
    cut.write_bytes(cut.read_bytes()[:500])
    assert outcomes(core, *names) == ["7 compiled", "5 loaded", "6 loaded", "3 loaded", "1 loaded"]


@pytest.mark.skipif(bool(AS_USER) and not shutil.which("setpriv"), reason="root needs setpriv to be refused")
def test_a_read_only_installation_and_home_need_not_compile_twice(core, tmp_path):
    def outcome():
        return outcomes(core, "untouched", prefix=AS_USER)[0]

    def set_mode(mode):
        for folder in (tmp_path / "home", *core.parent.glob("**/")):
            folder.chmod(mode)

    set_mode(0o555)
    assert [outcome(), outcome()] == ["7 compiled", "7 loaded"]
    (private,) = (tmp_path / "tmp").iterdir()
    private.chmod(0o777)
    set_mode(0o755)
    assert outcome() == "7 compiled"  # and does not run what others could have put there
    set_mode(0o555)
    assert outcome() == "7 loaded"  # as in a container whose image was built with one run
