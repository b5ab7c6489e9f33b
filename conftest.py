import os

import pytest

import galpost

# Tests run in parallel processes, which would otherwise each start a thread for every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _examples_run_in_an_empty_folder(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        doctest_namespace["galpost"] = galpost
