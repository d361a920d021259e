"""Find the user's own code from a reference: `file.py:name` or `module:name`."""

import hashlib
import importlib
import importlib.util
import pkgutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from rondel_core.errors import InputError, blaming, suggestion

_files: dict[Path, ModuleType] = {}
_folders: set[Path] = set()
_importing = threading.RLock()
_copies: list[Path] = []


def resolve(reference: str, role: str) -> Any:
    """The object that `reference` names. `role` says what it is for in messages, such as "expert".

    A file is executed once per process. A module is looked for in the current folder too.
    """
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"The {role} '{reference}' needs the form file.py:name or module:name.")
    with _importing, blaming(f"Importing the {role} '{reference}'"):
        found: Any = _load_file(source, role) if _is_code(source) else _load_module(source, role)
        for part in name.split("."):
            if not hasattr(found, part):
                names = [known for known in dir(found) if not known.startswith("__")]
                raise InputError(
                    f"The {role} '{reference}' was not found: {source} has no '{part}'.{suggestion(part, names)}"
                )
            found = getattr(found, part)
    return found


def absolute(reference: str) -> str:
    """`reference` with its path, if it has one, made independent of the current folder."""
    if "://" in reference:
        return reference
    source, _, name = reference.rpartition(":")
    if _is_code(source):
        return f"{_full(source)}:{name}"
    # `models:policy.onnx` names an attribute, unless a file has that very name.
    names_file = not all(part.isidentifier() for part in source.split(".")) or Path(reference).exists()
    if names_file and reference.lower().endswith((".zip", ".onnx")):
        return str(_full(reference))
    return reference


def prefer_copies(root: Path) -> None:
    """From now on, a file that has a copy at its own path under `root` is found there."""
    _copies[:] = [root]


def copy_of(path: Path) -> Path:
    copies = (root / path.relative_to(path.anchor) for root in _copies)
    return next((copy for copy in copies if copy.exists()), path)


def file_in(reference: str) -> Path | None:
    """The file that a reference from `absolute` names, if any."""
    source = reference.rpartition(":")[0]
    path = Path(source if _is_code(source) else reference)
    return path if path.is_absolute() else None


def existing_file(name: str, role: str) -> Path:
    """The absolute path of a file that the user named, or an error that suggests the nearest."""
    path = _full(name)
    if path.is_dir():
        raise InputError(f"The {role} '{name}' is a folder. Name a file.")
    if not path.is_file():
        neighbours = [other.name for other in path.parent.glob("*")]
        raise InputError(f"The {role} file {path} does not exist.{suggestion(path.name, neighbours)}")
    return path


def _is_code(source: str) -> bool:
    return source.lower().endswith(".py")


def _full(name: str) -> Path:
    # Links are kept: a model cache links `model.zip` to a file with no suffix and no neighbours.
    try:
        return copy_of(Path(name).expanduser().absolute())
    except RuntimeError as error:
        raise InputError(f"The path '{name}' starts with a home folder that does not exist.") from error


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Search `folder` first, as a script does, and afterwards last, so it hides no library from Rondel."""
    importlib.invalidate_caches()
    for module in pkgutil.iter_modules([str(folder)]):
        namesake = _file_of(sys.modules.get(module.name))
        if namesake and namesake.parent != folder and namesake.parent in _folders:
            _files[namesake] = sys.modules.pop(module.name)
    for path, loaded in _files.items():
        if path.parent == folder and loaded.__name__ == path.stem:
            sys.modules.setdefault(path.stem, loaded)
    if str(folder) not in sys.path:
        _folders.add(folder)
        sys.path.append(str(folder))
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _load_module(source: str, role: str) -> ModuleType:
    if not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f"The {role}'s source '{source}' is neither a module's name nor a .py file.")
    with _importing_from(Path.cwd()):
        try:
            return importlib.import_module(source)
        except ModuleNotFoundError as error:
            # A module that is there but lacks a dependency is a different fault.
            if not error.name or not f"{source}.".startswith(f"{error.name}."):
                raise
            package, dot, _ = error.name.rpartition(".")
            folders = getattr(sys.modules[package], "__path__", []) if package else None
            known = [module.name for module in pkgutil.iter_modules(folders, package + dot)]
            hint = suggestion(error.name, known)
            raise InputError(
                f"The {role}'s module '{source}' is neither installed nor in {Path.cwd()}.{hint}"
            ) from error


def _load_file(source: str, role: str) -> ModuleType:
    path = existing_file(source, role).resolve()
    if path not in _files:
        with _importing_from(path.parent):
            _files[path] = _imported(path) or _execute(path)
    return _files[path]


def _imported(path: Path) -> ModuleType | None:
    """The module that an ordinary import, or running it as the script, has made of this file."""
    names = [name for name in list(sys.modules) if name.rpartition(".")[2] in (path.stem, "__main__")]
    return next((sys.modules[name] for name in names if _file_of(sys.modules[name]) == path), None)


def _execute(path: Path) -> ModuleType:
    # Under its own name a sibling's import finds this same module, but it must not stand in for a library.
    name = path.stem
    elsewhere = [entry for entry in sys.path if Path(entry).resolve() not in {path.parent, *_folders}]
    if not name.isidentifier() or name in sys.modules or PathFinder.find_spec(name, elsewhere):
        name = f"_rondel_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    # Dataclasses look their module up while it is still executing.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
