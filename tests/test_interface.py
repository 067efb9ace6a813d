"""Every released name, parameter and flag still works."""

import json
from importlib import import_module

import pytest
from interface import SNAPSHOT, commands, describe, notebook_parameters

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
