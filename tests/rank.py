"""How a rank calls a test module's function: see `launch.on_ranks`.

Importing pytest would be almost half of a short job's cost. A rank needs only `raises`, and marks
that do nothing, so it gets those from here. Any other name imports pytest after all.
"""

import contextlib
import gc
import importlib
import inspect
import re
import runpy
import sys
import types


class Inert:
    """Stands for any mark or fixture, with arguments or without."""

    def __getattr__(self, name):
        return self

    def __call__(self, *args, **options):
        return args[0] if len(args) == 1 and inspect.isfunction(args[0]) else self


class Unmet(BaseException):
    """An expected exception did not come. No `except Exception` under test can swallow this."""


@contextlib.contextmanager
def raises(expected, *, match=""):
    caught = types.SimpleNamespace()
    try:
        yield caught
    except expected as error:
        caught.value, caught.type = error, type(error)
        if not re.search(match or "", "\n".join([str(error), *getattr(error, "__notes__", ())])):
            raise Unmet(f"{error!r} does not match {match!r}") from error
    else:
        raise Unmet(f"did not raise {expected}")


class LightPytest(types.ModuleType):
    mark = fixture = param = Inert()
    raises = staticmethod(raises)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get("pytest") is self:
            del sys.modules["pytest"]
        return getattr(importlib.import_module("pytest"), name)


def call(path, name, *args):
    gc.set_threshold(10_000)  # or imports spend a tenth of their time looking for cycles
    sys.modules["pytest"] = LightPytest("pytest")
    runpy.run_path(path)[name](*args)
