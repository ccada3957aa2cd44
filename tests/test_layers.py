import re

from support import ROOT

LAYERS = ["storage", "audio", "kaldi", "corpora", "features", "uncertainty", "training"]
LAYERS += ["monitor", "tdnn", "screening", "age", "multistream", "report", "cli"]


def test_a_package_imports_only_from_those_before_it():
    package = ROOT / "uncertain_age"
    assert {path.parent.name for path in package.glob("*/__init__.py")} == set(LAYERS)
    for path in package.glob("*/*.py"):
        imported = set(re.findall(r"(?:from|import) uncertain_age\.(\w+)", path.read_text()))
        assert not imported & set(LAYERS[LAYERS.index(path.parent.name) + 1 :]), path


def test_kaldiio_is_imported_in_one_place():
    sources = (ROOT / "uncertain_age").rglob("*.py")
    users = [p.name for p in sources if re.search(r"(from|import) kaldiio", p.read_text())]
    assert users == ["archives.py"]
