"""What is installed is whole, and its modules keep to the rules."""

import ast
import json
import shutil
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_hands_over_its_notebooks(tmp_path, shell):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "_proc", "_docs", "build", "runs", "streams"),
    )
    shell(
        sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source
    )  # by way of an sdist
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    modules = [
        {path.relative_to(root) for path in root.glob("babycl/**/*.py*") if path.suffix != ".pyc"}
        for root in (ROOT, installed)
    ]
    assert modules[0] == modules[1] and (installed / "babycl" / "py.typed").exists()
    copied = json.loads(
        shell(sys.executable, "-m", "babycl.cli", "notebooks", "mine", cwd=installed).stdout
    )
    assert [Path(path).stem for path in copied[:3]] == ["10_train", "11_evaluate", "12_compare"]
    tutorial = {path.name for path in ROOT.glob("nbs/[0-9][0-9]_*.ipynb")} | {"method.svg"}
    assert {path.name for path in (installed / "mine").iterdir()} == tutorial


def trees():
    for path in sorted(ROOT.glob("babycl/**/*.py")):
        if path.name != "_modidx.py":
            yield path.relative_to(ROOT), ast.parse(path.read_bytes())


def test_an_underscore_means_this_file_only():
    for path, tree in trees():
        assert path.name == "__init__.py" or not path.name.startswith("_")
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        names = [alias.name for node in imports for alias in node.names]
        assert not [name for name in names if name[0] == "_" and name != "__version__"], path


def test_a_modules_docstring_states_its_job():
    for path, tree in trees():
        assert path.name == "__init__.py" or ast.get_docstring(tree).endswith("."), path
