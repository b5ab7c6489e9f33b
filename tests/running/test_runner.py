import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import fitsio
import numpy as np
import psutil
import pyarrow as pa
import pytest
from toys import HoardingJob, PixelJob, environment, make_input

from galpost import Catalog, RequestError, read_catalog
from galpost.commands import runner
from galpost.commands.runner import run
from galpost.running import checkpoint, dispatch, mapping
from galpost.running.plan import cut, make_plan
from galpost.tables import reorder
from galpost.tables.rows import Rows, with_provenance


def pixels(rows):
    return Catalog(rows)["pixel"].round().tolist()


def counted(count):
    return list(range(1, count + 1))


def finished_parts(output):
    return len(list(Path(f"{output}.parts").glob("[!.]*.arrow")))


class StoppedJob(PixelJob):
    def __call__(self, cutouts, rows):
        if rows[0]["object_id"] == "6":
            raise KeyboardInterrupt
        return super().__call__(cutouts, rows)


class MarkedJob(StoppedJob):
    """Its rows have the process 0."""

    def __call__(self, cutouts, rows):
        return super().__call__(cutouts, rows).set_column(1, "process", pa.repeat(0, len(rows)))


@pytest.mark.parametrize("seed", range(5))
def test_plan_groups_images_and_keeps_every_row(seed):
    rng = np.random.default_rng(seed)
    names = rng.integers(0, rng.integers(1, 300), rng.integers(1, 3000)).astype(str)
    plan = make_plan(Rows.of(pa.table({"file_name": names})), batch_size=3)
    order = np.arange(len(names)) if plan.order is None else plan.order
    assert sorted(order) == list(range(len(names)))
    assert np.count_nonzero(names[order][1:] != names[order][:-1]) == len(set(names)) - 1
    parts = list(cut(pa.table({"row": order}).to_batches(97), plan.sizes))
    assert np.concatenate([part["row"] for part in parts]).tolist() == order.tolist()


@pytest.mark.parametrize(("targets", "size"), [(7, 7), (11, 11), (1, 8), (40, 8)])
def test_partitions_end_with_an_image_where_that_is_near(targets, size):
    names = np.arange(8).repeat(targets).astype(str)
    assert set(make_plan(Rows.of(pa.table({"file_name": names})), batch_size=8).sizes) == {size}


def test_reordering_spills_and_reads_from_any_row(tmp_path, monkeypatch):
    monkeypatch.setattr(reorder, "CHUNK_BYTES", 900)
    places = np.random.default_rng(0).permutation(1000)
    table = pa.Table.from_batches(pa.table({"place": places, "text": places.astype(str)}).to_batches(37))
    with reorder.reordered(Rows.of(table), places, tmp_path) as rows:
        assert rows.read()["text"].to_pylist() == [str(place) for place in range(1000)]
        assert rows.row(567, ["place"]) == {"place": 567}


@pytest.mark.parametrize("suffix", ["parquet", "fits", "csv", "ecsv"])
def test_large_result_is_read_from_its_file_in_input_order(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(reorder, "CHUNK_BYTES", 500)
    monkeypatch.setattr("galpost.catalog.results.CHUNK_BYTES", 500)
    rows = run(PixelJob(), make_input(tmp_path, 40, images=7), tmp_path / f"out.{suffix}")
    assert pixels(rows) == counted(40)
    assert set(Catalog(rows)["process"]) == {os.getpid()}
    assert [path.name for path in tmp_path.glob("*out*")] == [f"out.{suffix}"]


def test_slow_run_moves_to_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_WORKER_START_SECONDS", 0.01)
    monkeypatch.setattr(dispatch.Workers, "room", lambda self: 2)
    catalog = Catalog(run(PixelJob(seconds=0.01), make_input(tmp_path, 30, images=3), None))
    assert pixels(catalog.rows) == counted(30)
    assert catalog["process"][0] == os.getpid() != catalog["process"][-1]
    assert not [child for child in psutil.Process().children() if child.pid in catalog["process"]]


def test_row_that_kills_its_worker_is_isolated(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "LONG_RUN_ROWS", 1)
    catalog = Catalog(run(PixelJob(), make_input(tmp_path, ["a", "b", "c", "crash"]), None, workers=1))
    assert list(catalog["flags"]) == ["", "", "", "crashed"]
    np.testing.assert_allclose(catalog["pixel"], [1, 2, 3, np.nan])


def test_interrupted_run_refuses_other_work(tmp_path):
    source, output = make_input(tmp_path, 12), tmp_path / "out.parquet"
    with pytest.raises(KeyboardInterrupt):
        run(StoppedJob(), source, output)
    assert (finished_parts(output), output.exists()) == (3, False)
    with pytest.raises(RequestError, match="its model or options"):
        run(PixelJob(label="other"), source, output)
    with pytest.raises(RequestError, match="its input"):
        run(PixelJob(), source, output, zeropoint=20)
    with pytest.raises(RequestError, match="its input"):
        run(PixelJob(), make_input(tmp_path, 13), output)
    assert finished_parts(output) == 3
    assert pixels(run(PixelJob(), source, output, overwrite=True)) == counted(13)


@pytest.mark.parametrize("names", [("x", "y"), ("ra", "dec")])
def test_an_images_targets_are_taken_beside_each_other(names):
    rng = np.random.default_rng(0)
    images, places = rng.integers(2, size=1800), rng.random((2, 1800))
    columns = {
        name: pa.array(values, mask=np.arange(1800) == 5) for name, values in zip(names, places, strict=True)
    }
    order = make_plan(Rows.of(pa.table({"file_name": images.astype(str), **columns})), batch_size=8).order
    assert sorted(order) == list(range(1800))
    assert np.count_nonzero(np.diff(images[order])) == 1
    assert np.hypot(*np.diff(places[:, order])).mean() < 0.08  # in a random order, 0.52


def test_a_later_release_resumes_a_run_with_the_same_model_under_any_name(tmp_path, monkeypatch):
    def with_model(job, name, digest):
        schema = with_provenance(job.schema.fget(job()), {"model": name, "model_sha256": digest})
        return type("Job", (job,), {"schema": schema})()

    source, output = make_input(tmp_path, 12), tmp_path / "out.parquet"
    with pytest.raises(KeyboardInterrupt):
        run(with_model(StoppedJob, "bundled", "a"), source, output)
    monkeypatch.setattr(runner, "version", lambda name: "99.0")
    with pytest.raises(RequestError, match="its model or options"):
        run(with_model(PixelJob, "bundled", "b"), source, output)
    resumed = Catalog(run(with_model(PixelJob, "kept.safetensors", "a"), source, output))
    assert pixels(resumed.rows) == counted(12)
    assert (resumed["process"] == os.getpid()).tolist() == [True] * 6 + [False] * 6


def test_rows_made_by_other_rules_are_made_again(tmp_path, monkeypatch):
    source, output = make_input(tmp_path, 12), tmp_path / "out.parquet"
    with pytest.raises(KeyboardInterrupt):
        run(MarkedJob(label="earlier"), source, output)
    monkeypatch.setattr(checkpoint, "rules", lambda: "later")
    with pytest.raises(RequestError, match="its input"):
        run(PixelJob(), tmp_path / "image0.fits", output)
    assert Catalog(run(PixelJob(label="later"), source, output))["process"].tolist() == [os.getpid()] * 12


def overwrite_keeping_times(path):
    before = path.stat()
    fitsio.write(path, 100 * fitsio.read(path), header=fitsio.read_header(path), clobber=True)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "change", "kept"),
    [
        ("image0.fits", overwrite_keeping_times, {1}),
        ("image1.fits", Path.unlink, {0}),
        ("image2.fits", Path.unlink, {0, 1}),
        ("psf.fits", overwrite_keeping_times, set()),
        ("mask.fits", overwrite_keeping_times, set()),
    ],
)
def test_rows_whose_files_have_changed_are_measured_again(tmp_path, monkeypatch, name, change, kept):
    source, output = make_input(tmp_path, ["a", "b", "6", "c", "d", "e"], images=3), tmp_path / "out.parquet"
    fitsio.write(mask := tmp_path / "mask.fits", 0 * fitsio.read(tmp_path / "image0.fits").astype("u1"))
    monkeypatch.setattr(mapping, "process", lambda *given: dispatch.process(*given[:-1], resumed=False))
    with pytest.raises(KeyboardInterrupt):
        run(MarkedJob(), source, output, mask_file=mask)
    change(tmp_path / name)
    resumed, afresh = (Catalog(run(PixelJob(), source, path, mask_file=mask)) for path in (output, None))
    np.testing.assert_array_equal(resumed["pixel"], afresh["pixel"])
    assert set(np.flatnonzero(resumed["process"] == 0) % 3) == kept


def test_a_changed_image_is_searched_again(tmp_path):
    def write(name, columns):
        y, x = np.indices((64, 128))
        image = sum(30 * np.exp(-((x - column) ** 2 + (y - 30) ** 2) / 12) for column in columns)
        noise = np.random.default_rng(0).normal(size=image.shape)
        fitsio.write(tmp_path / name, image + noise, header={"PIXSCALE": 0.2}, clobber=True)

    class Stopped(PixelJob):
        def __call__(self, cutouts, rows):
            if rows[0]["object_id"].startswith("c"):
                raise KeyboardInterrupt
            return super().__call__(cutouts, rows)

    for name, columns in (("a.fits", [20, 60]), ("b.fits", [20, 50, 80, 110]), ("c.fits", [20, 60])):
        write(name, columns)
    names, output = sorted(tmp_path.iterdir()), tmp_path / "out.parquet"
    with pytest.raises(KeyboardInterrupt):
        run(Stopped(), names, output, detect=True)
    write("a.fits", [20, 50, 80, 110])
    found = Catalog(run(PixelJob(), names, output, detect=True, workers=1))["x"]
    assert sorted(found.round()) == [20, 20, 20, 50, 50, 60, 80, 80, 110, 110]


def test_few_workers_share_a_gpu(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    monkeypatch.setattr(dispatch, "_WORKER_BYTES", 1)
    assert [dispatch.Workers(gpus=gpus).room() for gpus in (0, 1, 2, 99)] == [64, 4, 8, 64]


def test_full_disk_loses_only_the_partition_under_way(tmp_path, monkeypatch):
    source, output = make_input(tmp_path, 12), tmp_path / "out.parquet"
    store = checkpoint.Checkpoint.__setitem__

    def store_until_full(self, index, batch):
        if index == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        store(self, index, batch)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "__setitem__", store_until_full)
        with pytest.raises(RequestError, match=r"No space left.*repeat the command"):
            run(PixelJob(), source, output)
    catalog = Catalog(run(PixelJob(), source, output, workers=1))
    assert pixels(catalog.rows) == counted(12)
    assert (catalog["process"] == os.getpid()).tolist() == [True] * 8 + [False] * 4


def test_foreign_folder_and_bad_options_are_refused(tmp_path):
    source, output = make_input(tmp_path, 2), tmp_path / "out.parquet"
    for options, message in [
        ({"workers": 0}, "at least 1"),
        ({"workers": 10**14}, "at most"),
        ({"zero_point": 1}, "no option 'zero_point'"),
    ]:
        with pytest.raises(RequestError, match=message):
            run(PixelJob(), source, output, **options)
    (tmp_path / "out.parquet.parts").mkdir()
    (tmp_path / "out.parquet.parts" / "thesis.tex").touch()
    with pytest.raises(RequestError, match="in the way"):
        run(PixelJob(), source, output, overwrite=True)
    assert (tmp_path / "out.parquet.parts" / "thesis.tex").exists()


def test_unguarded_script_survives_sigkill(tmp_path):
    source, output = make_input(tmp_path, 120, images=4), tmp_path / "out.fits"
    script = tmp_path / "script.py"
    script.write_text(
        "from galpost.commands.runner import run\nfrom toys import PixelJob\n"
        f"run(PixelJob(seconds=0.02), {str(source)!r}, {str(output)!r}, workers=2)\n"
    )
    with psutil.Popen([sys.executable, script], env=environment()) as first:
        while finished_parts(output) < 5:
            assert first.poll() is None
            time.sleep(0.01)
        workers = first.children()
        first.send_signal(signal.SIGKILL)
    kept = finished_parts(output)
    deadline = time.monotonic() + 20
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    subprocess.run([sys.executable, script], env=environment(), check=True)
    catalog = read_catalog(output)
    assert pixels(catalog.rows) == counted(120)
    assert np.isin(catalog["process"], [worker.pid for worker in workers]).sum() >= 2 * kept


def test_worker_may_grow_by_hundreds_of_megabytes(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "LONG_RUN_ROWS", 1)
    catalog = Catalog(run(HoardingJob(seconds=0.3), make_input(tmp_path, 6), None, workers=1))
    assert pixels(catalog.rows) == counted(6)
    assert len(set(catalog["process"])) == 1
