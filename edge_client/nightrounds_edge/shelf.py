"""Downloaded files, kept by digest so that none is fetched twice."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from nightrounds.bundle import digest


class Shelf(Protocol):
    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, content: bytes) -> None: ...

    def keep_only(self, names: Collection[str]) -> None: ...


class FolderShelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    def get(self, name: str) -> bytes | None:
        """None also for a damaged file, so that it is fetched again."""
        try:
            content = (self._folder / name).read_bytes()
        except FileNotFoundError:
            return None
        return content if digest(content) == name else None

    def put(self, name: str, content: bytes) -> None:
        with (self._folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def keep_only(self, names: Collection[str]) -> None:
        for path in self._folder.iterdir():
            if path.name not in names:
                path.unlink(missing_ok=True)


class MemoryShelf:
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def get(self, name: str) -> bytes | None:
        return self._files.get(name)

    def put(self, name: str, content: bytes) -> None:
        self._files[name] = content

    def keep_only(self, names: Collection[str]) -> None:
        self._files = {name: content for name, content in self._files.items() if name in names}
