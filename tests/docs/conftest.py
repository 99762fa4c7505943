import pytest

from tests.docs.page import MANUAL, Page, name_of_test


@pytest.fixture
def page(request, tmp_path, monkeypatch, model):
    """The page that the test is named after, in an empty folder and home, with the scripted model as OpenAI."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    for name in ("XDG_CONFIG_HOME", "WSL_DISTRO_NAME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return Page(next(path for path in MANUAL if request.node.name == name_of_test(path)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield
    if isinstance(page := item.funcargs.get("page"), Page):
        assert not page.left, "these examples were not run: add a step for each, or a reason to NOT_RUN"
