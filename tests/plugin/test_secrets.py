"""No password or token reaches a file, a page or the summary."""

import json

import pytest

from pytest_gpuperf import secrets

URL = "https://ci:hunter2SECRET@data.example.invalid/set"
OUTPUTS = [f"--gpuperf-{kind}=out/run.{kind}" for kind in ("csv", "html", "markdown")]


def written(project):
    paths = [project.run_file, *(project.path / name for name in ("baselines", "out", ".pytest_cache"))]
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file() and "/v/" not in str(file)]
    return "".join(file.read_text() for file in files)


@pytest.mark.parametrize(
    "text",
    [
        URL,
        "https//ci:SECRET@host.example/x",
        "postgresql://ci:a,SECRET,b@db/set",
        "s3://bucket/key?X-Amz-Signature=SECRET",
        "hf_SECRETabcdefghijklmnop",
        "9f8eSECRET7d6c5b4a3",
        "wJalrXUtnFEMI/K7MDENG/SECRETbPxRfiCY",
        "alice:mySECRET",
        "{model='small', token='SECRET'}",
        "Login(password='my SECRET words', user='ci')",
        "{Authorization='Bearer SECRET'}",
        "{apiKey='SECRET'}",
        "Server=db;Pwd=SECRET;",
        "b'\\x01SECRET'",
    ],
)
def test_a_value_that_may_be_a_secret_is_concealed(text):
    assert "SECRET" not in secrets.concealed("value", text, ())


@pytest.mark.parametrize(
    "text",
    [
        *("gelu", "flash_attention_2", "torch.float8_e4m3fnuz", "128x128x64", "cuda:0", "meta-llama/Llama-3.1-8B"),
        *("TransformerEncoderLayer", "(1024, 'causal', float32[4,8])", "{max_tokens=128, tokenizer='gpt2'}", "größe"),
        *("max_split_size_mb:128,expandable_segments:True", "Linear(in_features=4, bias=True)", "1e-05", "a long tail"),
        *("ConvTranspose2d", "EfficientNetV2", "{monkey='patch', token=None}"),
    ],
)
def test_numbers_and_plain_words_are_kept(text):
    assert secrets.concealed("value", text, ()) == text


def test_none_is_written_and_a_change_of_one_is_still_seen(project, scripted, monkeypatch):
    monkeypatch.setenv("DATA_URL", URL)
    monkeypatch.setenv("DB_PASSWORD", "aSECRET")
    monkeypatch.setenv("TORCH_MIRROR", "ci:theSECRET")
    project.tests(
        """
        @pytest.mark.parametrize("config", [{"model": "small", "db": os.environ["DB_PASSWORD"]}], ids=["prod"])
        @pytest.mark.parametrize(("password", "size"), [("oneSECRET", 128)], ids=["x"])
        def test_hidden(gpuperf, config, password, size): gpuperf(work)
        @pytest.mark.parametrize("url", [os.environ["DATA_URL"]])
        def test_in_the_id(gpuperf, url): gpuperf(work)
        def test_info(benchmark): benchmark.extra_info.update(api_key="SECRET", of=[os.environ["DATA_URL"]]); benchmark(work)
        def test_skipped(gpuperf): pytest.skip(f"cannot log in with {os.environ['DB_PASSWORD']}")
        """
    )
    outcome = project.record(*OUTPUTS)
    assert "SECRET" not in written(project) + outcome.text
    params = outcome.results["test_hidden[x-prod]"]["params"]
    assert (params["size"], "model='small'" in params["config"]) == (128, True)
    assert set(project.run().verdicts.values()) == {"unchanged"}
    monkeypatch.setenv("DB_PASSWORD", "bSECRET")
    assert project.run().verdicts["test_hidden[x-prod]"] == "incomparable"


def test_a_baseline_that_holds_one_is_still_compared_and_an_update_takes_it_out(project, scripted):
    project.tests(f"@pytest.mark.parametrize('url', [{URL!r}], ids=['prod'])\ndef test_k(gpuperf, url): gpuperf(work)")
    project.record()
    stored = json.loads(project.baseline.read_text())
    stored["entries"]["test_k.py::test_k[prod]"]["workload"]["params"]["url"] = URL
    project.baseline.write_text(json.dumps(stored))
    assert project.run().only["verdict"] == "unchanged"
    project.record()
    assert "SECRET" not in written(project)


@pytest.mark.parametrize(
    "flag",
    [
        f"--gpuperf-against={URL}",
        "--gpuperf-tolerance=ghp_SECRETabcdefghijklmnop",
        f"--gpuperf-device={URL}",
        "--gpuperf-baselines=https//ci:SECRET@host.example/history",
    ],
)
def test_a_mistyped_flag_is_not_repeated(project, flag):
    project.one("gpuperf(sum, [])").commit()
    assert "SECRET" not in project.run(flag).refused("gpuperf").text
