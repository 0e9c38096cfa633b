"""Everything that a program may rely on: the public names, their signatures, the commands' flags.

Run it after adding to them. It extends recorded.json and rewrites docs/reference.md.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import json
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RECORD = Path(__file__).with_name("recorded.json")
REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
MODULES = ["pgashalo", "pgashalo.flow", "pgashalo.io", "pgashalo.placement", "ludwig_lb"]
COMMANDS = [
    "pgashalo",
    "pgashalo-bench",
    "ludwig-lb",
    "ludwig-lb permeability",
    "ludwig-lb plot",
    "lulesh",
]
# Classes whose constructors are private: programs get their instances from other calls.
HANDED_OUT = {"Block", "Buffers", "Change", "Field", "MeshField", "Move", "Performance"}
HANDED_OUT |= {"Permeability", "FileSet", "Placement", "ProcessSet", "Reduction", "Task"}
OURS = ("pgashalo", "ludwig_lb")
# The settings of ludwig_lb are their fields. Their other members serve the solver, but for these.
DERIVED = {"bulk_viscosity", "bjerrum_length", "kinds", "layers", "slip", "speeds", "width"}

INTRODUCTION = """\
# Interface reference

Every public name, from its docstring. What is listed here keeps working in every later release;
anything else may change. The commands list their flags with `--help`.
"""


def default_text(value):
    """A default as a caller would write it, or "..." for one that only stands for "not given"."""
    value = getattr(value, "func", value)
    text = getattr(value, "__name__", None) or repr(value)
    return "..." if text.startswith("<") else text.replace("slice(None, None, None)", "slice(None)")


def parameters(function):
    """A signature without annotations or `self`, as a list such as ["a", "*", "b=1"]."""
    signature = inspect.signature(function)
    words = []
    for p in signature.parameters.values():
        if p.kind == p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = "" if p.default is p.empty else f"={default_text(p.default)}"
        if p.name != "self":
            words.append(stars + p.name + default)
    return words


def attributes(cls):
    """The public data of a class's instances."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = list(getattr(cls, "_fields", ()))
    for base in cls.__mro__:
        if base.__module__.startswith(OURS):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
                stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if stored and ast.unparse(node.value) == "self":
                    names.append(node.attr)
    return [name for name in dict.fromkeys(names) if not name.startswith("_") and name != "inner"]


def members(cls):
    """The entries of a class's methods, properties and attributes, inherited ones too."""
    found = {name: {} for name in attributes(cls)}
    settings = cls.__module__.startswith("ludwig_lb") and dataclasses.is_dataclass(cls)
    for base in cls.__mro__:
        for name, raw in vars(base).items() if base.__module__.startswith(OURS) else ():
            if name.startswith("_") or name in found or (settings and name not in DERIVED):
                continue
            value = getattr(cls, name)
            if isinstance(raw, property | functools.cached_property):
                found[name] = {"doc": inspect.getdoc(value)}
            elif inspect.isroutine(value):
                found[name] = {"doc": inspect.getdoc(value), "parameters": parameters(value)}
            else:
                found[name] = {}
    return found


def names():
    """Each public dotted name, with its "doc" unless it is data, and any "parameters"."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(value):
                continue
            found[path] = {"doc": value.__doc__ and inspect.cleandoc(value.__doc__)}
            if inspect.isclass(value) and issubclass(value, BaseException):
                continue
            if name not in HANDED_OUT:
                found[path]["parameters"] = parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{key}": entry for key, entry in members(value).items()}
    return found


def flags(command):
    """The flags of a command and of its subcommands, from their help."""
    program, *words = command.split()
    call = [Path(sys.executable).with_name(program), *words, "--help"]
    text = subprocess.run(call, capture_output=True, text=True, check=True, timeout=100).stdout
    options = " ".join(re.findall(r"(?m)^ +(-\S.*?)(?:  |$)", text))
    found = {command: sorted(set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", options)))}
    below = [] if words else re.findall(r"(?m)^    ([a-z]+)(?:  |$)", text)
    for part in ThreadPoolExecutor(2).map(flags, [f"{command} {word}" for word in below]):
        found |= part
    return found


def commands():
    return {key: value for command in COMMANDS for key, value in flags(command).items()}


def breaks(old, new):
    """Whether some call that fits the parameters `old` would fail or change under `new`."""

    def positional(words):
        stars = [k for k, word in enumerate(words) if word.startswith("*")]
        return words[: stars[0]] if stars else words

    def name(word):
        return word.partition("=")[0]

    before, after = ([name(word) for word in positional(words)] for words in (old, new))
    takes_any = any(re.fullmatch(r"\*\w+", word) for word in old)
    if after[: len(before)] != before or (takes_any and after != before):
        return True
    kept = {*new, *map(name, new), "*"}
    required = [word for word in new if word.isidentifier()]
    return any(word not in kept for word in old) or any(word not in old for word in required)


def reference(entries):
    """The text of docs/reference.md."""
    lines, module = [INTRODUCTION], None
    for path, entry in entries.items():
        parent, _, name = path.rpartition(".")
        call = f"{name}({', '.join(entry['parameters'])})" if "parameters" in entry else name
        if parent in MODULES:
            lines += [f"## {parent}\n"] * (parent != module)
            module = parent
            lines.append(f"### {name}\n")
            lines += [f"`{call}`\n"] * ("parameters" in entry) + [f"{entry['doc']}\n"]
            data = [k for k, e in entries.items() if k.rpartition(".")[0] == path and not e]
            if data:
                lines.append(f"Attributes: {', '.join(f'`{k[len(path) + 1 :]}`' for k in data)}.\n")
        elif entry:
            lines.append(f"- `{call}`: {' '.join((entry['doc'] or '').split())}")
    return re.sub(r"(?<!\n)\n#", "\n\n#", "\n".join(lines)).rstrip() + "\n"


def record():
    """Add what is new to the record. What it already holds is never changed."""
    entries = names()
    old = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for path, entry in entries.items():
        new = entry.get("parameters")
        if old.get(path) is None or (new is not None and not breaks(old[path], new)):
            old[path] = new
    for command, found in commands().items():
        old[f"$ {command}"] = sorted({*old.get(f"$ {command}", ()), *found})
    lines = [f"{json.dumps(key)}: {json.dumps(old[key])}" for key in sorted(old)]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    REFERENCE.write_text(reference(entries), encoding="utf-8")


if __name__ == "__main__":
    record()
