"""A user's own rules, from a module or a file."""

import sys
import traceback
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from fir.ir import UsageError
from fir.rewriting import Pass, passes_in


def load(source: str) -> ModuleType:
    """Imports `path/to/rules.py`, or `package.module` from the installed packages or the current folder."""
    is_file = source.endswith(".py") or Path(source).name != source
    if is_file and not Path(source).is_file():
        raise UsageError(f"there is no file {source!r}")
    # As when Python runs a script, a plugin may import its neighbours. They never hide an installed package.
    if (folder := str(Path(source).resolve().parent if is_file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        return _from_file(Path(source)) if is_file else import_module(source)
    except (Exception, SystemExit) as error:  # a script that exits must not pass for a run that is done
        raise UsageError(f"cannot load {source}: {type(error).__name__}: {error}{_place(error)}") from error


def passes(source: str) -> list[Pass]:
    """The passes and rules that a module or a file holds under public names."""
    if not (found := passes_in(load(source))):
        raise UsageError(f"{source} has no rule or pass under a public name; make one with fir.rewriting.rule")
    return found


def _from_file(path: Path) -> ModuleType:
    # The last part of the name is the rules' family. The first keeps `random.py` from replacing the real one.
    spec = spec_from_file_location(f"fir_plugin.{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _place(error: BaseException) -> str:
    """The line of the plugin at which importing it failed."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
