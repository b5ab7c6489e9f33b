"""Kernels in an installation that its user cannot write to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import galpost

# Root may write anywhere, unless it gives that up as an ordinary user's container does.
AS_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
SCRIPT = """
from galpost.core.doubling import doubled
print(doubled(2), "loaded" if doubled.stats.cache_hits else "compiled")
"""


@pytest.mark.skipif(bool(AS_USER) and not shutil.which("setpriv"), reason="root needs setpriv to be refused")
def test_a_read_only_installation_and_home_need_not_compile_twice(tmp_path):
    core, home, scratch = tmp_path / "site/galpost/core", tmp_path / "home", tmp_path / "tmp"
    for folder in (core, home, scratch):
        folder.mkdir(parents=True)
    shutil.copy(Path(galpost.__file__).parent / "core/jit.py", core)
    (core.parent / "__init__.py").touch()
    (core / "doubling.py").write_text("from .jit import kernel\n@kernel\ndef doubled(x):\n    return 2 * x\n")

    def outcome():
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "TMPDIR": scratch,
            "PYTHONPATH": core.parents[1],
        }
        return subprocess.check_output(
            [*AS_USER, sys.executable, "-c", SCRIPT], env=environment, text=True
        ).strip()

    def set_mode(mode):
        for folder in (home, core, *core.glob("**/")):
            folder.chmod(mode)

    set_mode(0o555)
    assert [outcome(), outcome()] == ["4 compiled", "4 loaded"]
    (private,) = scratch.iterdir()
    private.chmod(0o777)
    assert outcome() == "4 compiled"  # and does not run what others could have put there

    set_mode(0o755)
    assert outcome() == "4 compiled"
    set_mode(0o555)
    shutil.rmtree(private)
    assert outcome() == "4 loaded"  # as in a container whose image was built with one run
