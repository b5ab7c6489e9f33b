"""Install galpost as a user does, outside the checkout, and check that it is light and measures a galaxy.

python tools/check_plain_install.py                     # from a wheel of this checkout
python tools/check_plain_install.py git+https://...     # from anything else that pip takes
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
LARGEST_MB, LARGEST_WHEEL_MB = 900, 25


def main(folder: Path, source: str | Path | None) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
        if check and done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done

    run(sys.executable, "-m", "venv", "venv")
    pip, python, galpost = (folder / "venv" / "bin" / name for name in ("pip", "python", "galpost"))
    if source is None:
        run(pip, "wheel", "--no-deps", CHECKOUT)
        (source,) = folder.glob("*.whl")
        assert source.stat().st_size < LARGEST_WHEEL_MB * 1e6, "the wheel is too large"
    run(pip, "install", "--constraint", CHECKOUT / "constraints.txt", source)
    size = sum(path.lstat().st_size for path in (folder / "venv").rglob("*")) / 1e6
    assert size < LARGEST_MB, f"the install takes {size:.0f} MB"
    assert run(python, "-c", "import torch", check=False).returncode, "PyTorch was installed"

    run(galpost, "simulate", "paper-high", "-o", "galaxies", "--count", "1")
    run(galpost, "predict", "galaxies/catalog.csv", "-o", "found.csv")
    found, truth = (
        next(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("found.csv", "galaxies/truth.csv")
    )
    assert float(found["flux_lo99"]) < float(truth["flux"]) < float(found["flux_hi99"]), "the flux is wrong"
    assert "galpost[train]" in run(galpost, "train", "default", "-o", "model", check=False).stderr
    print(f"A plain install takes {size:.0f} MB, has no PyTorch, and measures a galaxy.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1] if sys.argv[1:] else None)
