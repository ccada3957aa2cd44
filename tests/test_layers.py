import ast
import re

from support import ROOT

PACKAGE = ROOT / "uncertain_age"
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def imports(path):
    """Dotted names, from anywhere in the file."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_those_above_it_in_the_manual():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)
    for n, layer in enumerate(LAYERS):
        below = tuple(f"uncertain_age.{later}." for later in LAYERS[n + 1 :])
        for path in (PACKAGE / layer).rglob("*.py"):
            assert not [name for name in imports(path) if f"{name}.".startswith(below)], path


def test_kaldiio_is_imported_in_one_place():
    sources = PACKAGE.rglob("*.py")
    users = [p for p in sources if any(name.startswith("kaldiio") for name in imports(p))]
    assert [path.parent.name for path in users] in ([], ["kaldi"])
