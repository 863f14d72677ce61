"""Configs in every form that FBGEMM's loader takes, and folders of them."""

import json

import pytest
import yaml

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.tbe import TBEConfig
from tests.tbe.batches import batch
from tests.tbe.test_config import CORE

TYPED = """\
# Clicks, über den Tag
T: 2
E: 1e3
D: 16.0
mixed_dim: no
weighted: 0
batch_params: {B: 8}
indices_params: &ids
  heavy_hitters: [0.2, 1e-05]
  zipf_q: 1
  zipf_s: 1.2
  index_dtype: torch.int64
  offset_dtype: torch.int64
indices_params_list: [*ids, {<<: *ids, zipf_s: 0.5}]
pooling_params: {L: 4, sigma_L: ~}
"""


@pytest.mark.parametrize(
    ("name", "encoding", "newline"),
    [("a.yaml", "utf-8", "\n"), ("a.YML", "utf-8-sig", "\r\n"), ("a.yml", "utf-16", "\r\n")],
)
def test_yaml_as_people_type_it(tmp_path, cli, name, encoding, newline):
    (path := tmp_path / name).write_text(TYPED, encoding, newline=newline)
    config = TBEConfig.load(path)
    assert repr((config.rows, config.dims, config.weighted)) == "((1000, 1000), (16, 16), False)"
    assert [(each.zipf_s, each.heavy_hitters) for each in config.indices_params_list] == [
        (s, (0.2, 1e-5)) for s in (1.2, 0.5)
    ]
    assert "1 of 1 file valid" in cli("validate", tmp_path)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (TYPED + "T: 3\n", "YAML at line 16: it has a duplicate key 'T'"),
        (TYPED.replace("1.2", ".nan"), "YAML at line 11: .nan is not a finite number"),
        (TYPED.replace("  zipf_q", "\tzipf_q"), r"YAML at line 10: .*'\\t'"),
        (TYPED + "---\n" + TYPED, "expected a single document"),
        (TYPED.replace("1e3", "1,000"), "E is '1,000', and must be number"),
        (TYPED.replace("{B: 8}", "{B: 0}"), "a B of 0, and no Bs"),
        ("# Nothing yet\n", "is empty"),
        ("- 1\n", "must be object"),
    ],
    ids=range(8),
)
def test_bad_yaml_names_its_fault(tmp_path, text, phrase):
    (tmp_path / "bad.yaml").write_text(text, "utf-8")
    with pytest.raises(GpuperfError, match=f"bad.yaml.*{phrase}"):
        TBEConfig.load(tmp_path / "bad.yaml")


def test_whole_numbers_saved_as_floats_and_yaml_that_is_saved_here(tmp_path):
    tables = {"embedding_specs": [(1000, 8)], "feature_table_map": [0, 0]}
    config = TBEConfig.from_batch(*batch(), [1000] * 2, [8] * 2, None, [[60, 4], [32, 32]], **tables)
    floats = json.loads(json.dumps(config.to_dict()), parse_int=float)
    assert repr(TBEConfig.from_dict(floats)) == repr(config)
    config.save(tmp_path / "a.yaml")
    assert yaml.safe_load((tmp_path / "a.yaml").read_text()) == config.to_dict()


@pytest.mark.parametrize(
    ("change", "rows", "bags"),
    [
        ({"E": 99.5, "use_cpu": None}, (100, 100), 8000),
        ({"batch_params": {"B": 0, "Bs": [3, 4]}}, (1576, 1576), 7),
        ({"embedding_specs": [[10, 8, 0, 0], [30, 4, 0, 0]], "feature_table_map": [1, 0]}, (30, 10), 8000),
    ],
)
def test_other_forms_that_fbgemm_takes(change, rows, bags):
    config = TBEConfig.from_dict(CORE | change)
    assert (config.rows, len(config.requests()[0].offsets) - 1) == (rows, bags)


def test_a_scan_names_what_it_passes_over(project, cli):
    project.write("configs/clicks.yaml", TYPED)
    for name in ("clicks.json", "more/views.JSON", "old.json.bak", "._clicks.json"):
        project.write(f"configs/{name}", json.dumps(CORE))
    (project.path / "configs/linked").symlink_to("more")
    test = """
        import pytest
        @pytest.mark.gpuperf_replay("configs")
        def test_k(gpuperf_tbe_config): pass
    """
    project.write("test_k.py", test)
    project.write("configs/workflow.yml", "on: {{ push }}")
    others = "._clicks.json, linked, old.json.bak, workflow.yml"
    project.pytest("-v").counts(passed=3).says("test_k[clicks]", "test_k[clicks.yaml]", "test_k[more/views]", others)
    project.pytest("-p", "xdist", "-n1").counts(passed=3).says(others)

    project.write("configs/half.yml", "batch_params: {B: 1}")
    said = cli("validate", "configs", code=1)
    assert others in said and "half.yml is not a valid tbe-config" in said and "3 of 4 files" in said
