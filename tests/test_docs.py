"""The manual's examples run, and their own assertions hold."""

import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot
from nbclient import NotebookClient

import handful

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    path.name: code
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, command):
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": "__main__"}
    exec("\n".join(EXAMPLES[page]), names)
    pyplot.close("all")
    assert any(isinstance(value, handful.Selection) for value in names.values())


def test_the_commands_run_as_typed(command):
    shutil.copytree(ROOT / "examples", "examples")
    readme = re.findall(
        r"^handful select .*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE
    )
    manual = "\n".join(path.read_text("utf-8") for path in ROOT.glob("docs/*.md"))
    assert readme
    for line in readme + re.findall(r"^handful select examples/.*", manual, re.MULTILINE):
        assert "Picked " in command(*shlex.split(line, comments=True)[1:]).err


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^::: handful\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(handful.__all__)


def test_the_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "examples/lab.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / "lab-output/index.html").exists()
