"""Packing and importing a run: many logs against the clock, a huge one against memory."""

import json
import shutil
import subprocess
from collections.abc import Iterator

from . import Bench, Benchmark, Target, workload

RUN = "20270101-000000-0000"
RUNS = ".testfile/runs"
WORDS = [
    "request",
    "handled",
    "user",
    "session",
    "cache",
    "miss",
    "query",
    "rows",
    "order",
    "commit",
    "retry",
    "open",
    "close",
]


def log_text(bench: Bench, size: int) -> str:
    """Lines as a server writes them: they shrink to about a fifth."""
    pick, lines, length, clock = bench.random, [], 0, 0.0
    while length < size:
        clock += pick.random() / 10
        level = pick.choices(["INFO", "DEBUG", "WARN"], [6, 3, 1])[0]
        argv = " ".join(pick.choices(WORDS, k=pick.randint(3, 8)))
        lines.append(
            f"[{clock:10.3f}] {level:5} app.{pick.choice(WORDS)}: {argv}"
            f" id={pick.getrandbits(24):06x} took {pick.randint(1, 900)}ms\n"
        )
        length += len(lines[-1])
    return "".join(lines)


def write_run(bench: Bench, logs: list[str], count: int) -> None:
    tests = [{"path": f"t{n}", "status": "passed", "log": f"tests/t{n}.log"} for n in range(count)]
    for n in range(count):
        bench.write(f"{RUNS}/{RUN}/tests/t{n}.log", logs[n % len(logs)])
    record = {"id": RUN, "startedAt": "2027-01-01T00:00:00.000Z", "status": "passed"}
    bench.write(f"{RUNS}/{RUN}/run.yaml", json.dumps(record | {"tests": tests}))


@workload
def pack(bench: Bench) -> Iterator[Benchmark]:
    count = 500 * bench.scale
    write_run(bench, [log_text(bench, 120_000) for _ in range(50)], count)
    ours = bench.testfile("archive", "pack", "-o", "ours.tgz")
    baseline = bench.shell("`tar czf`", f"tar czf baseline.tgz -C {RUNS} {RUN}")
    for command in (ours, baseline):
        subprocess.run(command.argv, cwd=bench.directory, check=True, stdout=subprocess.DEVNULL)
    sizes = [(bench.directory / name).stat().st_size for name in ("ours.tgz", "baseline.tgz")]
    title = (
        f"`archive pack` of {count:,} logs ({60 * bench.scale} MB),"
        f" to {sizes[0] / sizes[1]:.0%} of the baseline's size"
    )
    yield Benchmark(title, ours, baseline, Target(0.5, mib=64))


@workload
def huge_import(bench: Bench) -> Iterator[Benchmark]:
    write_run(bench, [log_text(bench, 10_000_000) * 10], 20)
    packing = bench.testfile("archive", "pack", "-o", "run.tgz")
    subprocess.run(packing.argv, cwd=bench.directory, check=True, stdout=subprocess.DEVNULL)
    ours = bench.testfile("archive", "import", "run.tgz")
    baseline = bench.shell("`tar xzf`", f"tar xzf run.tgz -C {RUNS}")
    ours.prepare = baseline.prepare = lambda: shutil.rmtree(bench.directory / RUNS / RUN)
    yield Benchmark("`archive import` of 2 GB", ours, baseline, Target(1, mib=64))
