"""The user's files, packed for the nodes that do not have them.

On such a node they are unpacked under a private folder, each at its own absolute path, so that they still find
each other.
"""

import fnmatch
import io
import os
import re
import secrets
import shutil
import site
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rondel_core import references
from rondel_core.config import RunConfig
from rondel_core.errors import InputError
from rondel_core.experts.loading import files_of

MAX_BYTES = 512 << 20
MAX_FILES = 20_000

# A folder that has one of these is a virtual environment, a run, or a service's credentials.
_MARKS = ("pyvenv.cfg", "conda-meta", "run.json", "rondel.db", "key.pem")
_NEVER = (".*", "__pycache__", "node_modules", "key.pem", "token", "endpoints.json")
_URL_WITH_PASSWORD = re.compile(rb"://[^/\s]*:[^/\s]*@|[?&]password=")


@dataclass(frozen=True)
class Luggage:
    node: str
    """The id of the Ray node where the run was started. There, workers use the files themselves."""
    home: str
    cwd: Path
    path: Sequence[str]
    archive: bytes = field(repr=False)
    key: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def pack(cls, node: str, files: Sequence[Path]) -> Self:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
            for file in files:
                try:
                    archive.write(file)
                except OSError as error:
                    raise InputError(f"Cannot send {file}: {error.strerror}. cluster.exclude leaves it out.") from error
        return cls(
            node, str(Path.home()), Path.cwd(), [str(Path(one).absolute()) for one in sys.path], buffer.getvalue()
        )

    def unpack(self, node: str) -> None:
        """Make this process find the user's code as the one that started the run does."""
        if node == self.node:
            os.environ["HOME"], sys.path[:] = self.home, self.path
            return os.chdir(self.cwd)
        if not self._root.exists():
            partial = Path(tempfile.mkdtemp(prefix=self._root.name))
            with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
                for entry in archive.infolist():
                    Path(archive.extract(entry, partial)).chmod(entry.external_attr >> 16 & 0o700)
            (partial / self.cwd.relative_to(self.cwd.anchor)).mkdir(parents=True, exist_ok=True)
            # It fails if another worker on this node has been quicker.
            with suppress(OSError):
                partial.rename(self._root)
            shutil.rmtree(partial, ignore_errors=True)
        references.prefer_copies(self._root)
        copies = (references.copy_of(Path(entry)) for entry in self.path)
        sys.path += [str(copy) for copy in copies if copy.is_relative_to(self._root)]
        return os.chdir(references.copy_of(self.cwd))

    def discard(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)

    @property
    def _root(self) -> Path:
        return Path(tempfile.gettempdir(), f"rondel-files-{self.key}")


def files_for(config: RunConfig) -> list[Path]:
    """Call this once the environment and the expert have been loaded."""
    found: dict[Path, int] = {}
    total = 0
    for place in dict.fromkeys(_places(config)):
        for file in _files_in(place, (*_NEVER, *config.cluster.exclude)):
            # As a run's own settings may be.
            if file.suffix.lower() == ".toml" and _URL_WITH_PASSWORD.search(file.read_bytes()):
                continue
            total += 0 if file in found else found.setdefault(file, file.stat().st_size)
            if total > MAX_BYTES or len(found) > MAX_FILES:
                raise InputError(
                    f"The files to send to the other nodes pass {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files in "
                    f"{place}; the largest is {max(found, key=found.__getitem__)}. Move the code to a folder of its "
                    "own, or leave some out, as in --set cluster.exclude=data,*.mp4"
                )
    return list(found)


def _places(config: RunConfig) -> Iterator[Path]:
    for reference in (config.env, config.expert, *config.policy.own_code, *(one.name for one in config.wrappers)):
        if file := references.file_in(reference):
            yield from [file.parent] if file.suffix.lower() == ".py" else files_of(file)
    for name in config.cluster.files:
        if not (path := Path(name).expanduser().absolute()).exists():
            raise InputError(f"cluster.files names {path}, which does not exist.")
        yield path
    for value in config.env_kwargs.values():
        if isinstance(value, str) and os.path.isfile(value) and not Path(value).is_absolute():  # noqa: PTH113
            yield Path(value).absolute()
    installed = {*site.getsitepackages(), site.getusersitepackages(), *map(sysconfig.get_path, ("stdlib", "scripts"))}
    for name, module in list(sys.modules.items()):
        source = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(source, str) and not _is_rondels(module.__spec__.name if module.__spec__ else name):
            file = Path(source).absolute()
            if file.is_file() and not any(
                file.parent.resolve().is_relative_to(Path(one).resolve()) for one in installed
            ):
                yield file.parent


def _is_rondels(module: str) -> bool:
    packages = ("rondel", "rondel_core", "rondel_db", "rondel_proto", "rondel_services", "rondel_workers")
    return module.partition(".")[0] in packages


def _files_in(place: Path, excluded: Sequence[str]) -> Iterator[Path]:
    def wanted(name: str) -> bool:
        return not any(fnmatch.fnmatch(name, pattern) for pattern in excluded)

    if place.is_file():
        yield place
    for folder, folders, names in os.walk(place, followlinks=True):
        here = Path(folder)
        inner = (here / name for name in sorted(folders) if wanted(name))
        # A link back to a folder above would never end.
        inner = (one for one in inner if not here.resolve().is_relative_to(one.resolve()))
        folders[:] = [one.name for one in inner if not any((one / mark).exists() for mark in _MARKS)]
        yield from (here / name for name in sorted(names) if wanted(name) and (here / name).is_file())
