"""The manual's examples run as they are printed, and its links lead somewhere."""

import re
import shutil
import sys

import pytest
from example_files import copy_recipe, write_examples
from support import ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A command that holds one of these is left out, for this reason.
ELSEWHERE = {
    "pip install": "tests/cli/test_packaging.py installs",
    "tests/run.sh": "is what runs this test",
}
# Only a cluster could do these, so this machine stands in.
STAND_INS = {"uncertain-age slurm": "uncertain-age launch", "--nj 100": "--nj 2"}


def blocks(page, *languages):
    pattern = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    for block in blocks(page, "bash", "console"):
        if "nnet3-compute" in block:  # tests/monitor runs this one, on toy Kaldi models
            continue
        lines = block.replace("\\\n", "").splitlines()
        for line in [own[2:] for own in lines if own.startswith("$ ")] or lines:
            for printed, used in STAND_INS.items():
                line = line.replace(printed, used)
            lacking = "--ali-dir" in line and not shutil.which("ali-to-phones")
            if not (lacking or any(words in line for words in ELSEWHERE)):
                yield line


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("examples"))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=name)
def test_commands(page, examples, tmp_path, request):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    copy_recipe(tmp_path, request.config.getoption("--whole-examples"))
    script = "\n".join(commands(page)).replace("~/", f"{tmp_path}/")
    said = run("bash", "-exo", "pipefail", "-c", script, cwd=tmp_path).stdout
    for block in blocks(page, "console"):
        header = next(line for line in block.splitlines() if not line.startswith("$ "))
        assert header.split() in [line.split() for line in said.splitlines()]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name)
def test_python(page, examples, tmp_path):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    assert run(sys.executable, "-c", "\n".join(blocks(page, "python")), cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("egs/*/*.md"))], ids=name
)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
