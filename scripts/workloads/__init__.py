"""What a benchmark is made of. `scripts/bench` loads every module in this directory."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Command:
    name: str
    argv: list[str]
    directory: Path
    env: dict[str, str] = field(default_factory=dict)
    # Runs before each timing, and is not timed.
    prepare: Callable[[], object] | None = None
    exit_code: int = 0
    # Reads its output up to the moment that counts, if that is not its end.
    until: Callable[[Iterable[bytes]], object] | None = None


@dataclass
class Target:
    """At most `factor` times the baseline, plus `plus_ms`, within `mib` of memory."""

    factor: float = 1
    plus_ms: float = 0
    mib: float | None = None

    def __str__(self) -> str:
        time = f"baseline + {self.plus_ms:g} ms" if self.plus_ms else f"{self.factor:g}×"
        return f"≤ {time}" + (f", {self.mib:g} MiB" if self.mib else "")


@dataclass
class Benchmark:
    title: str
    ours: Command
    baseline: Command
    target: Target
    peers: list[Command] = field(default_factory=list)
    # More for a short one, whose single times scatter.
    repeats: int = 1
    # One of `peers`, whose time is added to the target.
    own_time: Command | None = None


@dataclass
class Bench:
    """One workload's own empty directory, and its source of randomness."""

    binary: Path
    directory: Path
    random: random.Random
    scale: int

    def write(self, name: str, content: str | bytes) -> None:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def testfile(self, *arguments: str) -> Command:
        return Command("testfile", [str(self.binary), *arguments], self.directory)

    def program(self, *argv: str) -> Command:
        return Command(f"`{argv[0]}`", list(argv), self.directory)

    def shell(self, name: str, script: str) -> Command:
        return Command(name, ["sh", "-c", script], self.directory)


# Yields its benchmarks one by one, so that it can clean up after each is measured.
Workload = Callable[[Bench], Iterator[Benchmark]]
WORKLOADS: dict[str, Workload] = {}


def workload(function: Workload) -> Workload:
    WORKLOADS[function.__name__] = function
    return function
