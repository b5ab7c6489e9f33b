import json

import numpy as np
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

import galpost
from galpost import RequestError
from galpost.analysis.population.sersic_relation import SersicRelation
from galpost.cli import app


def galaxies(count, seed=0):
    """B/T and ln n from a Gaussian with correlation 0.8, whose conditional distributions are known."""
    first, second = np.random.default_rng(seed).standard_normal((2, count))
    return np.exp(0.7 + 0.5 * first), np.clip(0.4 + 0.3 * (0.8 * first + 0.6 * second), 0, 1)


def test_both_directions_match_the_analytic_conditionals():
    relation = SersicRelation.from_values(*galaxies(60_000))
    ratio = relation.bt_from_n(np.exp(0.7 + 0.5 * 0.5))
    assert ratio == pytest.approx(0.52 + 0.18 * np.array([0, -1, 1, -2, 2]), abs=0.02)
    index = relation.n_from_bt(0.7)
    assert np.log(index) == pytest.approx(1.1 + 0.3 * np.array([0, -1, 1, -2, 2]), abs=0.04)
    assert relation.spearman == pytest.approx(6 / np.pi * np.arcsin(0.4), abs=0.01)


def test_pure_disks_get_their_own_bin():
    index, ratio = galaxies(20_000)
    assert (ratio == 0).mean() == pytest.approx(norm.cdf(-4 / 3), abs=0.01)
    found = SersicRelation.from_values(index, ratio).n_from_bt(0).median
    assert found == pytest.approx(np.median(index[ratio == 0]), abs=1e-3)


def test_ranges_from_a_small_sample_hold_new_galaxies():
    index, ratio = galaxies(5000, seed=99)
    estimates = [SersicRelation.from_values(*galaxies(60, seed)).n_from_bt(ratio) for seed in range(20)]
    assert 0.63 < np.mean([(e.lo68 < index) & (index < e.hi68) for e in estimates]) < 0.8


def test_impossible_values_give_nan():
    relation = SersicRelation.from_values(*galaxies(100))
    assert np.isnan(relation.bt_from_n([-99, 0, np.nan]).median).all()
    assert np.isnan(relation.n_from_bt([-0.1, 1.1]).hi95).all()
    with pytest.raises(RequestError, match="at least 20"):
        SersicRelation.from_values(*galaxies(19))


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 2}, "Upgrade"), ({"bt_given_n": [1]}, "Cannot read")]
)
def test_bad_files_are_refused(change, message, tmp_path):
    path = tmp_path / "relation.json"
    SersicRelation.from_values(*galaxies(100)).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(RequestError, match=message):
        SersicRelation.load(path)


def test_commands_derive_convert_and_apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index, ratio = galaxies(200)
    for name, values in (("n", index), ("bt", ratio)):
        lines = [f"g{row},{value}\n" for row, value in enumerate(values)]
        (tmp_path / f"{name}.csv").write_text(f"object_id,{name}\n" + "".join(lines))

    def run(line):
        return CliRunner().invoke(app, ["relation", *line.split()], catch_exceptions=False).stdout

    run("derive bt.csv n.csv --column sersic_n=n -o r.json")
    expected = SersicRelation.from_values(index, ratio)
    assert run("convert --sersic-n 2 --relation r.json").startswith(f"bt {expected.bt_from_n(2).median:.2f} ")
    run("apply n.csv --column sersic_n=n --relation r.json -o out.parquet")
    assert galpost.read_catalog("out.parquet")["bt_from_n_hi68"] == pytest.approx(
        expected.bt_from_n(index).hi68
    )


def test_the_bundled_relation_joins_exponential_disks_to_de_vaucouleurs_bulges():
    relation = SersicRelation.load()
    assert "simulated" in relation.origin
    assert relation.n_from_bt([0, 1]).median == pytest.approx([0.9, 4.25], rel=0.15)
    low, high = relation.bt_from_n([0.8, 4.2]).median
    assert low < 0.2 < 0.8 < high


def test_a_relation_may_turn_over():
    index = np.linspace(1, 7, 3000)
    relation = SersicRelation.from_values(index, 1 - np.abs(index - 4) / 3)
    assert relation.bt_from_n([3, 6]).median == pytest.approx([2 / 3, 1 / 3], abs=0.01)
