"""Text in, however it was saved; files out, whole or not at all."""

import contextlib
import gzip
import io
import itertools
import json
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lockstep.support.errors import BadInput

LONGEST_LINE = 32 << 20
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}


class _PeekedStream(io.RawIOBase):
    """A stream whose first bytes were read to identify it. A pipe cannot seek back."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.cut_off = False
        self.head = b""
        while len(self.head) < 512 and (more := self._read(512)):
            self.head += more
        self._unread = self.head

    def _read(self, count: int) -> bytes:
        try:
            return b"" if self.cut_off else bytes(self._stream.read1(count))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.cut_off = True
            return b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread[: len(buffer)] or self._read(len(buffer))
        self._unread = self._unread[len(data) :]
        buffer[: len(data)] = data
        return len(data)


class TextFile:
    """The lines of a file or of standard input ("-"): gzip or plain, UTF-8 or UTF-16, any line end."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        self.cut_off = False
        """After the last line: whether the compressed data ended early or was damaged."""

    def __iter__(self) -> Iterator[str]:
        try:
            with (
                contextlib.nullcontext(sys.stdin.buffer)
                if self.path == "-"
                else open(self.path, "rb") as file
            ):
                yield from self._lines(_PeekedStream(file))
        except OSError as error:
            raise BadInput(f"cannot read '{self.name}': {error.strerror}") from None

    def _lines(self, data: _PeekedStream) -> Iterator[str]:
        if data.head.startswith(b"\x1f\x8b"):
            data = _PeekedStream(gzip.GzipFile(fileobj=io.BufferedReader(data)))
        for magic, archive in _OTHER_ARCHIVES.items():
            if data.head.startswith(magic):
                raise BadInput(
                    f"'{self.name}' is a {archive} file; unpack it first (only gzip is read as is)"
                )
        # A log that was truncated while its writer ran starts with zeros, which are no sign of an encoding.
        encoding = json.detect_encoding(data.head if any(data.head[:4]) else b"")
        text = io.TextIOWrapper(io.BufferedReader(data, 1 << 16), encoding, errors="replace")
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise BadInput(f"'{self.name}' has a line of more than {LONGEST_LINE >> 20} MiB")
            yield line.lstrip("\ufeff")
        self.cut_off = data.cut_off


def _write(path: Path, text: str | Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines([text] if isinstance(text, str) else text)


def write_whole(path: Path, text: str | Iterable[str]) -> None:
    """A reader sees the old file or the new one, never a part."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a terminal cannot be replaced
            _write(path, text)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            _write(partial, text)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write '{path}': {error.strerror}") from None


def new_folder(command: str) -> Path:
    """Makes the default --out, named as the other commands name theirs."""
    stem = f"lockstep-results/{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{command}"
    names = itertools.chain([stem], (f"{stem}-{attempt}" for attempt in itertools.count(2)))
    while True:
        folder = Path(next(names))
        try:
            folder.mkdir(parents=True)
            return folder
        except OSError as error:
            if not folder.exists():
                raise BadInput(f"cannot make '{folder}': {error.strerror}; give --out a folder") from None
