"""Text in, however it was saved; files out, whole or not at all."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lockstep.errors import BadInput

LONGEST_LINE = 32 << 20
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}


class _Rejoined(io.RawIOBase):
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


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(odd - even) > len(head) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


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
                yield from self._lines(_Rejoined(file))
        except OSError as error:
            raise BadInput(f"cannot read '{self.name}': {error.strerror}") from None

    def _lines(self, data: _Rejoined) -> Iterator[str]:
        if data.head.startswith(b"\x1f\x8b"):
            data = _Rejoined(gzip.GzipFile(fileobj=io.BufferedReader(data)))
        for magic, archive in _OTHER_ARCHIVES.items():
            if data.head.startswith(magic):
                raise BadInput(
                    f"'{self.name}' is a {archive} file; unpack it first (only gzip is read as is)"
                )
        text = io.TextIOWrapper(io.BufferedReader(data, 1 << 16), _encoding(data.head), errors="replace")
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
