import pytest

pytestmark = pytest.mark.usefixtures("scripted")
TIMER = """
    def pytest_gpuperf_timer(method):
        if method == "mine":
            return lambda call: {}
"""


def test_a_custom_timer(project):
    project.write("conftest.py", TIMER.format("(call(), 0.25)[1]"))
    row = project.one("gpuperf(work)", "method='mine'").run().only
    assert (row["method"], row["median_s"]) == ("mine", 0.25)


@pytest.mark.parametrize(("body", "message"), [("call()", "returned None"), ("1.0", "never called the function")])
def test_a_broken_timer_fails_the_test(project, body, message):
    project.write("conftest.py", TIMER.format(body))
    project.one("gpuperf(work)", "method='mine'").run().counts(failed=1).says(message)


def test_the_device_key_hook_and_the_setting_that_overrides_it(project):
    project.write("conftest.py", "def pytest_gpuperf_device_key(default): return 'rack-' + default[:3]")
    project.one("gpuperf(work)").record("--gpuperf-device=cpu")
    assert project.baseline.name == "rack-cpu.json"
    assert project.run("--gpuperf-device-key=mine").run["device"]["key"] == "mine"


def test_a_device_key_hook_that_loads_too_late_is_refused(project):
    project.write("deep/conftest.py", "def pytest_gpuperf_device_key(): return 'late'")
    project.tests("def test_k(gpuperf): gpuperf(work)", name="deep/test_k.py").run().refused("top conftest.py")


def test_each_final_result_is_announced(project):
    project.write("conftest.py", "def pytest_gpuperf_result(result): print(f'<{result.kernel} {result.verdict}>')")
    text = project.tests("def test_a(gpuperf): gpuperf(work)\ndef test_b(gpuperf): gpuperf(work); 1 / 0").run("-s").text
    assert (text.count("<a new>"), text.count("<b")) == (1, 0)
