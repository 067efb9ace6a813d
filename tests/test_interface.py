"""Every released name, parameter and flag still works."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
from interface import SNAPSHOT, commands, describe, notebook_parameters, public_modules

from babycl._moved import _NAMES

RELEASED = json.loads(SNAPSHOT.read_bytes())


def takes_the_same_calls(old, new):
    "Whether a function with the parameters `new` takes every call that one with `old` did."

    def positional(parameters):
        names = [name.rstrip("=") for name in parameters]
        return names[: next((i for i, name in enumerate(names) if name.startswith("*")), None)]

    in_order = positional(new)[: len(positional(old))] == positional(old)
    all_kept = all(name in new or f"{name}=" in new for name in old if name != "*")
    none_required = all(name in old or name.endswith("=") or name.startswith("*") for name in new)
    return in_order and all_kept and none_required


def test_the_comparison_of_parameters_is_strict():
    old = ["a", "b=", "*", "c="]
    assert takes_the_same_calls(old, ["a=", "b=", "d=", "*", "c=", "**more"])
    for broken in ["b= a * c=", "a b * c=", "a b= * d=", "a b= * c= d", "a * b= c="]:
        assert not takes_the_same_calls(old, broken.split()), broken


@pytest.mark.parametrize("path", RELEASED["modules"])
def test_a_released_module_has_all_that_it_had(path):
    module = import_module(path)
    for name, was in RELEASED["modules"][path].items():
        assert name in module.__all__
        now = describe(getattr(module, name))
        if isinstance(was, list):
            assert takes_the_same_calls(was, now), name
        if isinstance(was, dict):
            for member, parameters in was.items():
                assert member in now, f"{name}.{member}"
                assert parameters is None or takes_the_same_calls(parameters, now[member]), (
                    f"{name}.{member}"
                )


def test_every_released_flag_takes_what_it_took():
    now = commands()
    for command, flags in RELEASED["commands"].items():
        for flag, (n_values, *choices) in flags.items():
            takes, *allowed = now[command][flag]
            assert takes == n_values, f"{command} {flag}"
            assert not allowed or choices and set(choices) <= set(allowed), f"{command} {flag}"


def test_every_released_notebook_parameter_is_there():
    now = notebook_parameters()
    for notebook, names in RELEASED["notebooks"].items():
        assert set(names) <= set(now[notebook]), notebook


def test_nothing_is_public_by_accident():
    moved = {old.split(".")[-1] for old in _NAMES}  # importing an old path adds these
    for path in public_modules():
        names = set(getattr(import_module(path), "__all__", [])) - moved
        listed = set(RELEASED["modules"].get(path, []))
        assert names <= listed, f"make them private in {path}, or run `python tests/interface.py`"


def test_the_documented_old_paths_keep_their_static_types(shell, tmp_path):
    old = dict(following="follow", objectives="Objective", optim="Schedule", sharing="save_model")
    lines = [f"from babycl.{path} import {name}\nreveal_type({name})" for path, name in old.items()]
    (tmp_path / "program.py").write_text("\n".join(lines))
    root = Path(__file__).parents[1]  # whose cache `make lint` has filled
    revealed = shell("mypy", tmp_path / "program.py", cwd=root).stdout
    assert revealed.count('Revealed type is "def (') == len(old)


def test_an_old_path_gives_the_same_object_and_imports_only_when_asked(shell):
    program = """
import sys, babycl
assert "torch" not in sys.modules and "babycl.keeping" not in sys.modules
from babycl.keeping import Keeping
from babycl.replay.budget import BudgetMemory
assert Keeping is BudgetMemory
"""
    shell(sys.executable, "-c", program)
