"""Which card a rank takes."""

import pytest

from tests import sim


@pytest.mark.parametrize(
    ("variables", "card"),
    [
        ("RANK=6", 2),
        ("RANK=6 LOCAL_RANK=1", 1),
        ("RANK=6 SLURM_PROCID=6 SLURM_LOCALID=3", 3),
        ("RANK=6 SLURM_PROCID=1 SLURM_LOCALID=0", 2),
        ("SLURM_PROCID=1 SLURM_LOCALID=1", 0),
    ],
)
def test_a_rank_has_its_card_before_collection(project, monkeypatch, variables, card):
    for each in variables.split():
        monkeypatch.setenv(*each.split("="))
    project.tests(f"""
        assert torch.cuda.current_device() == {card}
        def test_k(gpuperf_device): assert gpuperf_device.index == {card}
    """)
    with sim.installed(cards=4):
        project.run().counts(passed=1)
