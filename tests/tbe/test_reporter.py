"""The reporter in a training job, with no pytest around it."""

import copy
import pickle
import subprocess
import sys
from unittest import mock

import pytest
import torch

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.tbe import TBEConfig, TBEReporter, estimator

IDS = torch.tensor([1, 2, 2, 3, 3, 3])


def written(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in folder.rglob("tbe-*.json"))


def train(folder, steps, **settings):
    with TBEReporter(folder, **settings) as reporter:
        bag = reporter.watch(torch.nn.EmbeddingBag(10, 4))
        for _ in range(steps):
            bag(IDS.view(2, 3)).sum().backward()
    return written(folder) if folder else None


@pytest.mark.parametrize(
    ("settings", "steps", "expected"),
    [
        ({"report_interval": 2, "report_start": 3}, 9, [3, 5, 7]),
        ({"report_interval": 2, "report_start": 3, "report_end": 5}, 9, [3, 5]),
        ({"report_end": -1}, 3, [0, 1, 2]),
        ({}, 201, [*range(10), 100, 200]),
    ],
)
def test_schedules(tmp_path, settings, steps, expected):
    assert train(tmp_path, steps, **settings) == expected


def test_random_iterations_repeat_with_the_seed(tmp_path):
    first, same, other = (
        train(tmp_path / str(n), 300, report_probability=0.1, report_seed=seed, report_start=50, report_end=250)
        for n, seed in enumerate((1, 1, 2))
    )
    assert first == same != other
    assert 8 < len(first) < 35 and first[0] >= 50 and first[-1] <= 250


def test_fbgemms_variables_are_the_last_fallback(tmp_path, monkeypatch):
    for name, value in {
        "BUCKET": tmp_path,
        "PATH_PREFIX": "a/b/",
        "INTERVAL": 2,
        "ITER_START": 1,
        "ITER_END": 6,
    }.items():
        monkeypatch.setenv(f"FBGEMM_REPORT_INPUT_PARAMS_{name}", str(value))
    monkeypatch.setenv("GPUPERF_REPORT_START", "3")
    monkeypatch.setenv("RANK", "1")
    train(None, 9, run_id="job")
    assert written(tmp_path) == [3, 5]
    assert (tmp_path / "a/b/job/tbe-EmbeddingBag-rank1-config-estimation-3.json").exists()


@pytest.mark.parametrize("padding_idx", [0, -1])
@pytest.mark.parametrize("form", ["offsets", "last offset", "weights", "nested", "2-D"])
def test_padding_is_no_traffic(tmp_path, form, padding_idx):
    bag = torch.nn.EmbeddingBag(10, 4, mode="sum", include_last_offset=form in ("last offset", "nested"))
    bag.padding_idx, pad = padding_idx, padding_idx % 10
    ids = torch.tensor([[1, pad, 2, 2], [pad] * 4, [pad, 3, 3, 3]])
    TBEReporter(tmp_path).watch(bag)
    {
        "offsets": lambda: bag(ids.flatten(), torch.tensor([0, 4, 8])),
        "last offset": lambda: bag(ids.flatten(), torch.tensor([0, 4, 8, 12])),
        "weights": lambda: bag(ids, per_sample_weights=torch.ones(3, 4)),
        "nested": lambda: bag(torch.nested.nested_tensor(list(ids), layout=torch.jagged)),
        "2-D": lambda: bag(ids),
    }[form]()
    weights, tables = [1] * 6 if form == "weights" else None, {"embedding_specs": [(10, 4)], "feature_table_map": [0]}
    expected = TBEConfig.from_batch(IDS, [0, 3, 3, 6], [10], [4], weights, **tables)
    assert TBEConfig.load(next(tmp_path.rglob("*.json"))) == expected


def test_each_table_of_a_combined_config_has_its_own_padding(tmp_path):
    class Model(torch.nn.ModuleList):
        def forward(self, ids):
            return [bag(ids) for bag in self]

    model = Model(torch.nn.EmbeddingBag(10, 4, padding_idx=each) for each in (3, None, 1))
    with TBEReporter(tmp_path) as reporter:
        reporter.watch(model)(IDS.view(2, 3))
        model(torch.full((2, 3), 3))
    first, second = (TBEConfig.load(path) for path in sorted(tmp_path.rglob("tbe-combined-*")))
    assert (first.pooling_params.Ls, second.pooling_params.Ls) == ((1.5, 3, 2.5), (0, 3, 3))


@pytest.mark.parametrize("form", ["offsets", "last offset", "keywords", "nested", "2-D"])
def test_every_input_form_of_embedding_bag(tmp_path, form):
    bag = torch.nn.EmbeddingBag(10, 4, mode="sum", include_last_offset=form in ("last offset", "nested"))
    TBEReporter(tmp_path).watch(torch.nn.Sequential(bag))
    {
        "offsets": lambda: bag(IDS, torch.tensor([0, 3])),
        "last offset": lambda: bag(IDS, torch.tensor([0, 3, 6])),
        "keywords": lambda: bag(input=IDS, offsets=torch.tensor([0, 3]), per_sample_weights=torch.ones(6)),
        "nested": lambda: bag(torch.nested.nested_tensor([IDS[:3], IDS[3:]], layout=torch.jagged)),
        "2-D": lambda: bag(IDS.view(2, 3)),
    }[form]()
    weights, tables = [1] * 6 if form == "keywords" else None, {"embedding_specs": [(10, 4)], "feature_table_map": [0]}
    assert TBEConfig.load(next(tmp_path.rglob("*.json"))) == TBEConfig.from_batch(
        IDS, [0, 3, 6], [10], [4], weights, **tables
    )


def test_unchanged_inputs_are_fitted_once_and_the_limit_is_said_once(tmp_path, caplog):
    with mock.patch.object(estimator, "fit", wraps=estimator.fit) as fit:
        assert train(tmp_path, 20, report_interval=1, report_limit=5) == [0, 1, 2, 3, 4]
    assert (fit.call_count, caplog.text.count("report_limit, 5")) == (1, 1)


def test_a_fault_is_logged_once_and_stops_nothing(tmp_path, caplog):
    (tmp_path / "file").touch()
    train(tmp_path / "file/below", 30, report_interval=1)
    assert caplog.text.count("was not reported: cannot write") == 1
    reporter = TBEReporter(tmp_path)
    for ids in ([1, 1], [1, 1], [1]):
        reporter.report(ids, [0, 1], [10], [4], op_id="../my op")
    reporter.report([1], [0, 1], [10], [4], iteration="5")
    assert caplog.text.count("offsets end at 1") == 1
    assert written(tmp_path / reporter.run_id) == [2]


def test_a_watched_model_can_be_copied_pickled_and_compiled(tmp_path, caplog):
    bag = (reporter := TBEReporter(tmp_path)).watch(torch.nn.EmbeddingBag(10, 4))
    for other in (copy.deepcopy(bag), pickle.loads(pickle.dumps(bag))):
        other(IDS.view(2, 3))
    assert written(tmp_path) == []
    torch.compile(lambda ids: bag(ids), backend="eager", fullgraph=True)(IDS.view(2, 3))
    reporter.close()
    assert "no call of EmbeddingBag was seen" in caplog.text


def test_mistakes_in_setting_up_are_raised(tmp_path):
    with pytest.raises(GpuperfError, match="bad report_interval 0"):
        TBEReporter(tmp_path, report_interval=0)
    with pytest.raises(GpuperfError, match="Linear holds no"):
        TBEReporter(tmp_path).watch(torch.nn.Linear(1, 1))


def test_neither_pytest_nor_fbgemm_is_imported():
    check = "import sys; from pytest_gpuperf.tbe import *; sys.exit(bool({'pytest', 'fbgemm_gpu'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
