"""A run's folder: the files in it, and the lock that its one owner holds."""

import itertools
import json
import os
import re
import shlex
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from rondel_core.errors import ConflictError, InputError, NotFoundError
from rondel_core.files import replacing
from rondel_core.links import Link

FORMAT_VERSION = 1

_CHECKPOINT = "round-{:04d}.safetensors"
# Long enough to outlast another process that only looks whether the lock is held.
_LOCK_SECONDS = 2


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` replaced as a shell does it, which leaves an unknown user's as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.").lower() or "run"


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    run_id: str
    database: str | None = None
    """A URL without its password, or None for the SQLite file in the folder."""


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.given = expanded(path)
        """For messages. Files go by `path`, since a simulator may change the working directory."""
        self.path = self.given.absolute()
        self.database = self.path / "rondel.db"
        self.best_policy = self.path / "policy.safetensors"
        self.curve = self.path / "learning-curve.png"
        self.logs = self.path / "tensorboard"
        self._checkpoints = self.path / "checkpoints"
        self._manifest = self.path / "run.json"
        self.endpoints = self.path / "endpoints.json"
        self._lock = self.path / ".lock"
        self._parts = (self._manifest, self.database, self.best_policy, self.curve, self._checkpoints, self.endpoints)

    def __str__(self) -> str:
        """The path as it would be typed in a command."""
        return shlex.quote(str(self.given))

    @classmethod
    def fresh(cls, name: str, parent: str = "runs") -> Self:
        """Create `runs/NAME`, or the first of `runs/NAME-2` and onwards that is free."""
        stem = folder_name(name)
        for number in itertools.count(1):
            folder = cls(Path(parent, stem if number == 1 else f"{stem}-{number}"))
            if not os.path.lexists(folder.path) and folder.create():
                return folder
        raise AssertionError

    def create(self) -> bool:
        """Whether this call made the folder."""
        try:
            self.path.mkdir(parents=True)
        except OSError as error:
            if not self.path.is_dir():
                raise InputError(f"Cannot create the folder {self}: {error.strerror}.") from error
            return False
        return True

    def runs_below(self) -> list["RunFolder"]:
        """If this is no run's folder, the runs directly inside it, newest first."""
        found = [] if self._manifest.exists() else list(self.path.glob(f"*/{self._manifest.name}"))
        return [RunFolder(one.parent) for one in sorted(found, key=lambda one: -one.stat().st_mtime)]

    def checkpoint(self, round_index: int) -> Path:
        return self._checkpoints / _CHECKPOINT.format(round_index)

    def lacking_checkpoints(self, rounds: Iterable[int]) -> list[int]:
        names = {*os.listdir(self._checkpoints)} if self._checkpoints.is_dir() else ()  # noqa: PTH208
        return [index for index in rounds if _CHECKPOINT.format(index) not in names]

    def holds(self, path: Path) -> bool:
        """Whether `path` is one of the run's own files."""
        return any(path.resolve().is_relative_to(part.resolve()) for part in self._parts)

    def require_unused(self) -> None:
        if self.has_run:
            raise InputError(
                f"{self} already holds a run. Continue it with `rondel resume {self}`, or choose another --out."
            )
        for path in self._parts:
            if os.path.lexists(path):
                raise InputError(f"A run in {self} would overwrite {path.name}. Choose another --out.")

    @property
    def has_run(self) -> bool:
        return os.path.lexists(self._manifest)

    def discard_unused_database(self) -> None:
        """One that never came to hold a run would keep the folder from being used."""
        for path in () if self.has_run else self.path.glob(f"{self.database.name}*"):
            path.unlink()

    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.model_validate_json(self._manifest.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise NotFoundError(f"{self} is not a run's folder: it has no {self._manifest.name}.") from None
        except (OSError, ValidationError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.errors()[0]["msg"]
            raise InputError(f"Cannot read {self._manifest}: {cause}.") from None
        if manifest.format > FORMAT_VERSION:
            raise InputError(f"{self} was written by a newer Rondel (format {manifest.format}). Upgrade Rondel.")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        with replacing(self._manifest) as file:
            file.write(manifest.model_dump_json(indent=2).encode())

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Hold the folder's lock. The system frees it when the process ends, however it ends."""
        lock = FileLock(self._lock, timeout=_LOCK_SECONDS)
        try:
            lock.acquire()
        except Timeout:
            raise ConflictError(
                f"Another process is running or serving {self}. Stop it first, or see `rondel status {self}`."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write in {self}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def is_abandoned(self) -> bool:
        """Whether it is certain that no process owns the folder."""
        try:
            with FileLock(self._lock, blocking=False):
                return True
        except OSError:
            return False

    def link(self, token: str | None = None) -> str | None:
        """The run's link while it is served, with `token` or else the owner's."""
        if not self.endpoints.exists() or self.is_abandoned():
            return None
        found = json.loads(self.endpoints.read_bytes())
        return str(Link(found["http"], token or found["token"], self.manifest().run_id, found.get("pin", "")))

    def place(self) -> str:
        """Where a coordinator that holds this folder's lock is. With a database of its own, it can be nowhere else."""
        return f"{socket.gethostname()}:{self.path.resolve()}" if self.manifest().database else "its folder"

    @contextmanager
    def announcing(self, link: Link, grpc: str, certificate: str) -> Iterator[None]:
        """Keep the endpoints in a file that only the user can read."""
        found = {"http": link.http, "grpc": grpc, "token": link.token, "certificate": certificate, "pin": link.pin}
        with replacing(self.endpoints, mode=0o600) as file:
            file.write(json.dumps({key: value for key, value in found.items() if value}, indent=2).encode())
        try:
            yield
        finally:
            self.endpoints.unlink(missing_ok=True)
