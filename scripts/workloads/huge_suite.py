"""Every command and page on the largest suite allowed, against the same on a tenth of it."""

import dataclasses
import shutil
import subprocess
from collections.abc import Iterator

from . import Bench, Benchmark, Command, Target, workload
from .running import write_suite
from .viewing import CURL, newest_run, visit

GROUP_SIZE = 332
TEST = "all/pkg3/case4"
COMMANDS = [
    "validate",
    "inspect --json",
    "tags",
    "doctor",
    "start --dry-run --shard 1/4",
    "start --dry-run --failed",
    "runs",
    "runs --json",
    "runs --flaky",
    "explain",
    "inspect run",
    "diff older newer",
    f"repro newer {TEST}",
    "timings",
    "report",
    "prune --keep 1 --dry-run",
    f"attest --subject app@sha256:{'0' * 64} --allow-unrecorded-subject -o predicate.json",
    "archive pack -o run.tar.gz",
]
PAGES = [
    "/runs",
    "/runs/newer",
    "/runs/newer/timeline",
    "/runs/newer/compare",
    "/runs/newer/details",
    f"/runs/newer/tests/{TEST}",
    "/tests",
    f"/tests/{TEST}",
    "/flaky",
    "/api/runs/newer",
    "/api/results",
]


def project(bench: Bench, groups: int) -> Bench:
    """A real run in which one test of a hundred fails, and a copy of its record."""
    own = dataclasses.replace(bench, directory=bench.directory / str(groups))

    def group(number: int) -> dict[str, object]:
        commands = own.random.choices(["echo ok", "echo boom; exit 1"], [99, 1], k=GROUP_SIZE)
        tests = [{"name": f"case{n}", "command": command} for n, command in enumerate(commands)]
        return {"name": f"pkg{number}", "tags": [f"team{number % 7}"], "parallel": tests}

    write_suite(own, test={"name": "all", "parallel": [group(n) for n in range(groups)]})
    start = own.testfile("start", "--max-parallel", "2")
    subprocess.run(start.argv, cwd=start.directory, stdout=subprocess.DEVNULL, check=False)
    run = newest_run(own)
    record = (run / "run.yaml").read_text()
    shutil.move(run, run.with_name("newer"))
    own.write(".testfile/runs/newer/run.yaml", record.replace(run.name, "newer"))
    earlier = record.replace(run.name, "older").replace('startedAt: "2', 'startedAt: "1', 1)
    own.write(".testfile/runs/older/run.yaml", earlier)
    return own


def benchmark(title: str, ours: Command, tenth: Command) -> Benchmark:
    tenth.name = "a tenth of it"
    return Benchmark(f"99,901 tests: {title}", ours, tenth, Target(12))


@workload
def huge_suite(bench: Bench) -> Iterator[Benchmark]:
    projects = [project(bench, 300), project(bench, 30)]
    for line in COMMANDS:
        yield benchmark(f"`{line:.30}`", *(own.testfile(*line.split()) for own in projects))
    for page in PAGES:
        yield benchmark(f"`serve`, `{page}`", *(visit(own, CURL, ".", page) for own in projects))
