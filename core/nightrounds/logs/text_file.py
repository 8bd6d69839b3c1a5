"""A text file, plain or gzipped, as lines or blocks of them. Needs no polars."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from nightrounds.errors import InputError
from nightrounds.logs import limits
from nightrounds.logs.columns import HEADER_WITHIN

BLOCK_CHARACTERS = 4_000_000
ENCODING_HINT = "Name its encoding with --encoding: cp1252 for Excel's CSV on Windows, utf-16 for its Unicode text."


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str, *, zipped: bool = False) -> None:
        self.path, self.name, self.encoding, self.zipped = path, name, encoding, zipped

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with (gzip.open if self.zipped else open)(self.path, "rt", encoding=self.encoding) as stream:
                yield stream
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self.encoding} text{_near(error)}. {ENCODING_HINT}") from None

    def check_size(self) -> None:
        """Unpacks the file without keeping it, since the size that gzip records is only right below 4 GB."""
        if not self.zipped:
            return
        limit = limits.unpacked_bytes(self.path.stat().st_size)
        try:
            with gzip.open(self.path) as stream:
                while stream.read(1 << 22):
                    limits.check(stream.tell(), limit, "bytes once unpacked", self.name)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file: {error}.") from None

    def head(self) -> list[str]:
        """The lines among which a header may stand."""
        with self.open() as stream:
            head = list(islice(self.lines(stream), HEADER_WITHIN))
        if any("\0" in line for line in head):
            raise InputError(f"{self.name} holds NUL bytes, so it is not {self.encoding} text. {ENCODING_HINT}")
        return head

    def lines(self, stream: TextIO) -> Iterator[str]:
        while line := stream.readline(limits.LINE_CHARACTERS + 1):
            limits.check(len(line), limits.LINE_CHARACTERS, "characters in a line", self.name)
            yield line.removeprefix("\ufeff")

    def blocks(self, stream: TextIO) -> Iterator[str]:
        """Whole lines, each ending in a newline."""
        while block := stream.read(BLOCK_CHARACTERS):
            block = block.removeprefix("\ufeff") + next(self.lines(stream), "")
            yield block if block.endswith("\n") else block + "\n"

    def facts(self, kind: str) -> dict[str, str]:
        return {"format": f"{kind}, {self.encoding}" + ", gzipped" * self.zipped}


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f" (near {error.object[max(error.start - 12, 0) : error.end + 12]!r})".replace("near b", "near ", 1)
