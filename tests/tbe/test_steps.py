"""Iterations in a training job are the model's steps."""

import copy
import threading

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from pytest_gpuperf.tbe import TBEReporter
from tests.tbe.batches import captured


def ids(length, bags=4):
    return torch.randint(50, (bags, length))


class Model(torch.nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.body = torch.nn.EmbeddingBag(50, 4), torch.nn.EmbeddingBag(70, 8, mode="sum"), body

    def forward(self, *args):
        return self.body(self, *args)


def shared(model):
    return model.a(ids(1)).sum() + model.b(ids(2)).sum() + model.a(ids(9)).sum()


SHARED = {"a": (1,), "b": (2,), "a.2": (9,), "combined": (1, 9, 2)}


def lengths(folder):
    return {at: {op: c.pooling_params.Ls for op, c in configs.items()} for at, configs in captured(folder).items()}


STEPS = {
    "called": lambda model, reporter: model(),
    "through forward": lambda model, reporter: model.forward(),
    "checkpointed": lambda model, reporter: checkpoint(model, use_reentrant=False).backward(),
    "marked by hand": lambda model, reporter: (reporter.step(), shared(model)),
    "marked, and called": lambda model, reporter: (reporter.step(), model()),
    "watched again": lambda model, reporter: (reporter.watch(model), reporter.watch(model.a), model()),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_table_that_serves_two_features_reports_both(tmp_path, caplog, step):
    with TBEReporter(tmp_path, report_interval=2) as reporter:
        model = reporter.watch(Model(shared))
        for _ in range(5):
            STEPS[step](model, reporter)
    assert lengths(tmp_path) == dict.fromkeys((0, 2, 4), SHARED)
    combined = captured(tmp_path)[2]["combined"]
    assert (combined.embedding_specs, combined.feature_table_map) == (((50, 4), (70, 8)), (0, 0, 1))
    assert not (caplog.text or model._forward_pre_hooks or model._forward_hooks or model.a._forward_pre_hooks)
    assert "forward" not in vars(model)


def test_without_steps_unequal_counts_are_pointed_out(tmp_path, caplog):
    with TBEReporter(tmp_path) as reporter:
        shared(reporter.watch(Model(shared)))
    assert lengths(tmp_path) == {0: {"a": (1,), "b": (2,), "combined": (1, 2)}, 1: {"a": (9,)}}
    assert "Model was never called" in caplog.text and "reporter.step()" in caplog.text


def test_a_table_that_sits_steps_out_keeps_the_models_count(tmp_path):
    with TBEReporter(tmp_path, report_interval=3) as reporter:
        model = reporter.watch(Model(lambda model, step: (model.b if step % 2 else model.a)(ids(step + 1))))
        for step in range(7):
            model(step)
    assert lengths(tmp_path) == {0: {"a": (1,)}, 3: {"b": (4,)}, 6: {"a": (7,)}}


def test_lookups_after_the_call_and_custom_kernels_inside_it_join_the_step(tmp_path):
    def body(model):
        model.a(ids(1))
        for length in (2, 3):
            reporter.report([0] * length, [0, length], [5], [4])

    with TBEReporter(tmp_path, report_interval=2) as reporter:
        model = reporter.watch(Model(body))
        for _ in range(3):
            model()
            for length in (5, 6):
                model.b(ids(length))
    assert lengths(tmp_path) == {key: {"a": (1,), "custom": (2,), "custom.2": (3,), "b": (5,)} for key in (0, 2)}


def test_a_step_that_raises_is_a_step(tmp_path):
    with TBEReporter(tmp_path, report_start=1) as reporter:
        model = reporter.watch(Model(lambda model, by: (shared(model), 1 / by)))
        model(1)
        with pytest.raises(ZeroDivisionError):
            model(0)
        assert lengths(tmp_path) == {1: SHARED}


def test_threads_that_share_a_model_keep_their_steps_apart(tmp_path):
    def body(model, length):
        model.a(ids(length))
        if length == 1:
            (other := threading.Thread(target=lambda: (model(2), model(3), model(4)))).start()
            other.join()
        model.b(ids(length))

    with TBEReporter(tmp_path, report_interval=2) as reporter:
        reporter.watch(Model(body))(1)
    assert {at: each["combined"] for at, each in lengths(tmp_path).items()} == {0: (1, 1), 2: (3, 3)}


def test_steps_that_are_not_selected_leave_the_tables_alone(tmp_path):
    model, hooked = TBEReporter(tmp_path, report_interval=3).watch(Model(shared)), []
    for _ in range(5):
        model()
        hooked.append(bool(model.a._forward_pre_hooks or model._forward_hooks))
    assert hooked == [True, False, False, True, False]


def test_a_compiled_part_is_named_and_never_recompiled(tmp_path, caplog):
    graphs = []
    part = torch.compile(
        lambda model, x: model.b(x), backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    with TBEReporter(tmp_path, report_interval=2) as reporter:
        model = reporter.watch(Model(lambda model: (model.a(ids(1)), part(model, ids(2)))))
        for _ in range(5):
            model()
    assert (len(graphs), lengths(tmp_path)) == (1, {key: {"a": (1,)} for key in (0, 2, 4)})
    assert "no call of b was seen" in caplog.text


def test_bags_in_a_container_that_is_never_called_are_combined(tmp_path):
    bags = torch.nn.ModuleList([torch.nn.EmbeddingBag(50, 4), torch.nn.EmbeddingBag(60, 8, mode="sum")])
    with TBEReporter(tmp_path, report_interval=2) as reporter:
        reporter.watch(bags, "m")
        for _ in range(3):
            bags[0](ids(1, bags=3).int())
            bags[1](ids(2, bags=5), per_sample_weights=torch.ones(5, 2))
    assert lengths(tmp_path) == {key: {"m.0": (1,), "m.1": (2,), "m.combined": (1, 2)} for key in (0, 2)}
    combined = captured(tmp_path)[2]["m.combined"]
    assert (combined.batch_params.Bs, combined.weighted, combined.mixed_dim) == ((3, 5), True, True)
    assert combined.requests()[0].batch_size_per_feature_per_rank == [[3], [5]]


def test_tables_in_plain_containers_are_found_and_others_named(tmp_path, caplog):
    class HashedEmbedding(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = torch.nn.Parameter(torch.ones(9, 4))

    model = Model(lambda model: model.more["x"][0](ids(3)))
    model.more, model.parents = {"x": [torch.nn.EmbeddingBag(50, 4), HashedEmbedding()]}, [model]
    model.words, model.dense = torch.nn.Embedding(9, 4), torch.nn.LazyLinear(4)
    TBEReporter(tmp_path).watch(model)()
    copy.deepcopy(model)()
    assert lengths(tmp_path) == {0: {"more.x.0": (3,)}}
    assert caplog.text.count("not watched: words (Embedding), more.x.1 (HashedEmbedding); call report()") == 1


def test_a_model_under_pytest(project, scripted):
    outcome = project.tests("""
        from tests.tbe.test_steps import Model, shared
        def test_k(gpuperf, gpuperf_tbe):
            model = Model(lambda model: (work(1), shared(model))[0])
            model.words = torch.nn.Embedding(9, 4)
            gpuperf_tbe.report([7, 1, 9], [0, 3], [5], [4])
            gpuperf.measure(model, max_iters=2, warmup_iters=1, report_dir="out", report_end=1)
    """).run()
    outcome.counts(passed=1).says("not watched: words (Embedding)", "4 of 6 in ", "the id 7")
    assert outcome.notes == {"reported", "report-unwatched", "ids-out-of-range"}
    for found in (lengths(project.path)[0], lengths(project.path)[1]):
        assert {op.partition("-")[2].partition(".")[2]: each for op, each in found.items()} == SHARED | {"custom": (3,)}
