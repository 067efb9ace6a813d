"""Describes babycl's public interface. Run this file to add what is new to the snapshot."""

import dataclasses
import inspect
import json
import pkgutil
from argparse import _SubParsersAction
from importlib import import_module
from pathlib import Path

import babycl
from babycl._flags import _parser

SNAPSHOT = Path(__file__).parent / "released" / "interface.json"


def public_modules():
    names = [module.name for module in pkgutil.walk_packages(babycl.__path__, "babycl.")]
    return [name for name in names if "._" not in name]


def parameters(function):
    "Such as ['path', 'fps=', '*', 'size=', '**options']: `=` marks a default, and `*` the last positional."
    found = []
    for p in inspect.signature(function).parameters.values():
        if p.name.startswith("_"):
            continue
        if p.kind is p.KEYWORD_ONLY and not any(name.startswith("*") for name in found):
            found.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        found.append(stars + p.name + ("" if p.default is p.empty else "="))
    return found


def members(cls):
    "The constructor, methods, fields and attributes that babycl gives a class. A method has its parameters."
    ours = [base for base in cls.__mro__ if base.__module__.startswith("babycl.")]
    names = {name for base in ours for name in vars(base)}
    names |= set(getattr(cls, "model_fields", ()))
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    special = {"__call__", "__iter__", "__len__", "__contains__"}
    found = {}
    for name in sorted(name for name in names if not name.startswith("_") or name in special):
        member = inspect.getattr_static(cls, name, None)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        found[name] = parameters(getattr(cls, name)) if is_method else None
    if not issubclass(cls, Exception) and not hasattr(cls, "model_fields"):
        found["__init__"] = parameters(cls)
    return found


def describe(thing):
    "A class as a dict of members, a function as a list of parameters, and any other value as None."
    if inspect.isclass(thing):
        return members(thing) if thing.__module__.startswith("babycl.") else None
    return parameters(thing) if inspect.isfunction(inspect.unwrap(thing)) else None


def commands():
    "For each command, how many values each flag takes and its choices. Positional arguments are numbered."
    [subparsers] = [
        action for action in _parser()._actions if isinstance(action, _SubParsersAction)
    ]
    found = {}
    for command, parser in subparsers.choices.items():
        flags = {flag: action for action in parser._actions for flag in action.option_strings}
        positional = [action for action in parser._actions if not action.option_strings]
        flags |= {str(place): action for place, action in enumerate(positional)}
        found[command] = {
            flag: [action.nargs, *(action.choices or [])] for flag, action in flags.items()
        }
    return found


def notebook_parameters():
    found = {}
    for path in sorted(Path(__file__).parents[1].glob("nbs/1[0-9]_*.ipynb")):
        cells = json.loads(path.read_bytes())["cells"]
        [cell] = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
        found[path.name] = {
            line.split(" = ")[0]: None for line in cell["source"] if " = " in line.split("#")[0]
        }
    return found


def current():
    modules = {}
    for name in public_modules():
        module = import_module(name)
        modules[name] = {
            each: describe(getattr(module, each)) for each in getattr(module, "__all__", [])
        }
    return {"modules": modules, "commands": commands(), "notebooks": notebook_parameters()}


def grown(old, new):
    "Everything in `old`, and what `new` adds to it."
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: grown(old.get(key), value) for key, value in new.items()}
    return old if new is None else new


def as_text(snapshot):
    "JSON with a line for each name, so that a diff shows what was added."
    sections = []
    for section, groups in snapshot.items():
        blocks = []
        for group, names in sorted(groups.items()):
            lines = ",".join(
                f"\n   {json.dumps(name)}: {json.dumps(value)}" for name, value in names.items()
            )
            blocks.append(f'  "{group}": {{{lines}\n  }}')
        sections.append(f' "{section}": {{\n' + ",\n".join(blocks) + "\n }")
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    before = json.loads(SNAPSHOT.read_bytes()) if SNAPSHOT.exists() else {}
    SNAPSHOT.write_text(as_text(grown(before, current())))
