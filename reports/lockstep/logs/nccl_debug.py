"""NCCL_DEBUG output, which lands between the rows of a table and in the middle of them."""

import re

from lockstep.logs.model import Log, LoggedRun, excerpt

_ORIGIN = re.compile(r":\d+:\d+ (?:\[\d+\] )?(?:\S+ ){0,3}?[NR]CCL (?:INFO|WARN|ATTN|TRACE|CALL) ")
_LAST_FIELD = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]\d\d)?|N/A|sum|prod|max|min|avg|none|float|half|double")
_VERSION = re.compile(r"[NR]CCL version[ :]+(\d+(?:\.\d+)+)")
_CHANNEL = re.compile(r" via (NET/[^/]+|P2P|SHM|COLLNET|direct shared memory)")
_NETWORK = re.compile(r"Using network (.+)")
_MOST_HOSTS = 100_000
_MOST_TRANSPORTS = 100


class DebugLines:
    """Takes NCCL's debug lines out of a log, and keeps what they say for the run that they belong to."""

    def __init__(self) -> None:
        self.hosts: set[str] = set()
        self._forget()

    def _forget(self) -> None:
        self._channels: set[str] = set()
        self._networks: set[str] = set()
        self._uses_nvls = False
        self._version: str | None = None
        self._warning = ""

    def add_host(self, host: str) -> None:
        if len(self.hosts) < _MOST_HOSTS:
            self.hosts.add(host[:255])

    def remove(self, text: str) -> str:
        """What the line holds of a row."""
        if "CCL " not in text:
            return text
        if version := _VERSION.search(text):
            self._version = version[1][:40]
        if origin := _ORIGIN.search(text):
            self._note(text[origin.start() :])
            return self._without_host(text[: origin.start()])
        if version:
            return text[: version.start()].removesuffix("NCCL INFO ").strip()
        return "" if re.search("[NR]CCL (INFO|WARN|ATTN|TRACE) ", text) else text

    def _note(self, message: str) -> None:
        if len(self._channels) + len(self._networks) > _MOST_TRANSPORTS:
            return
        if "NVLS comm " in message:  # it has no channels of its own
            self._uses_nvls = True
        elif channel := _CHANNEL.search(message):
            self._channels.add(excerpt(channel[1]).replace("direct shared memory", "SHM"))
        elif network := _NETWORK.search(message):
            self._networks.add(excerpt(f"NET/{network[1]}"))
        elif "CCL WARN " in message:
            self._warning = message.partition("CCL WARN ")[2]

    def _without_host(self, text: str) -> str:
        """The host's name follows the row's last field without a space."""
        row, _, word = text.rpartition(" ")
        if not re.match(r"-?\d|#", row) or word in self.hosts:
            self.add_host(word)
            return row if row[:1].isdigit() else ""
        if stamped := re.match(r"(.*)\[\d{4}-[^\]]*\]$", row):
            return stamped[1]
        start = next((index for index in range(min(len(word), 20)) if word[index:] in self.hosts), None)
        field = _LAST_FIELD.match(word)
        return f"{row} {word[:start] if start is not None else field[0] if field else ''}"

    def move_to(self, run: LoggedRun, log: Log) -> None:
        # A network is chosen even by a job on one host, so it counts only where no channel is listed.
        for transport in self._channels or self._networks:
            log.add_name(run.transports, transport)
        if self._uses_nvls:
            log.add_name(run.transports, "NVLS")
        run.library_version = run.library_version or self._version
        if run.failure and self._warning:
            run.failure += f"\nNCCL's last warning: {excerpt(self._warning)}"
        self._forget()
