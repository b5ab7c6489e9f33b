import json
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from toys import PixelJob, environment, make_input

import galpost
from galpost import Catalog
from galpost.commands.runner import run

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """The address of a real scheduler on loopback, and its two worker processes."""
    file, processes = tmp_path / "scheduler.json", []
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    try:
        for role in (["scheduler", "--port", "0"], worker, worker):
            command = [sys.executable, "-m", "dask", *role, *common, "--scheduler-file", file]
            processes.append(subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL))
        with distributed.Client(scheduler_file=file, set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_predict_outlives_a_worker_and_gives_the_same_file(cluster, tmp_path):
    (address, workers), source = cluster, make_input(tmp_path, 1500, 3)
    output, alone = tmp_path / "out.parquet", tmp_path / "alone.parquet"
    galpost.predict(source, alone, workers=1)

    def kill_midway():
        while len(list(tmp_path.glob("*.parts/[!.]*.arrow"))) < 3:
            time.sleep(0.01)
        workers[0].kill()

    threading.Thread(target=kill_midway, daemon=True).start()
    catalog = galpost.predict(source, output, scheduler=address)
    assert workers[0].poll() is not None
    assert not list(catalog.errors())
    assert output.read_bytes() == alone.read_bytes()
    toy = Catalog(run(PixelJob(), make_input(tmp_path, 4), None, scheduler=address))
    assert set(toy["process"]) == {workers[1].pid}


def test_workers_on_a_host_take_different_gpus():
    from galpost.running.cluster import claim_gpu

    workers = {name: SimpleNamespace(host=name[0], extra={}) for name in ("a1", "a2", "a3", "b1")}
    scheduler = SimpleNamespace(workers=workers)
    assert [claim_gpu(name, 2, scheduler) for name in ("a2", "b1", "a1", "a2", "a3")] == [0, 0, 1, 0, 0]
