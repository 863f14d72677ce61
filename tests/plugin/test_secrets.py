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
        *("m16n8k16row", "w4a16g128sym", "'bhd,bkd->bhk'", "{key=float32[8,64]}", "hf_llama3_attention"),
        *("ConvTranspose2d", "EfficientNetV2", "{monkey='patch', token=None}"),
    ],
)
def test_numbers_and_plain_words_are_kept(text):
    assert secrets.concealed("value", text, ()) == text


@pytest.mark.parametrize(
    "text",
    ["password: aSECRET", "password = aSECRET", "--db-password aSECRET", "redis://:a/SECRET@host", "token=aSECRET"],
)
def test_a_password_in_a_message_is_masked(text):
    assert "SECRET" not in secrets.masked(f"it failed with {text} today", ())


@pytest.mark.parametrize(
    "text",
    [
        *("kernels/hf_llama3_attention.py", "test_q[per_token=row-8]", "sorted(rows, key=lambda r: r)"),
        *("git@host.example:team/repo.git", "ssh://git@host:22/repo", "test_secrets.py::test_password::forward"),
        *("https://host:8080/repo@main", "set device_key=box"),
    ],
)
def test_harmless_text_is_left_alone(text):
    assert secrets.masked(text, ()) == text


def test_ids_lose_secrets_that_come_late_or_are_escaped_and_keep_a_caches_key(project, scripted, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "float16")
    monkeypatch.setenv("DB_PASSWORD", "a\\SECRETé")
    monkeypatch.setenv("LATE_TOKEN", "")
    test = "@pytest.mark.parametrize('given', [{}])\ndef test_{}(gpuperf, given): gpuperf(work)"
    project.tests(
        test.format("'float16', os.environ['DB_PASSWORD'], 'db://ci:' + 'a1secret'.upper() + '@db/x'", "a"), "test_a.py"
    )
    project.tests(
        "os.environ['LATE_TOKEN'] = 'b1secret'.upper()\n" + test.format("os.environ['LATE_TOKEN']", "b"), "test_b.py"
    )
    assert "test_a[float16]" in project.record().results
    assert "SECRET" not in written(project)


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
