"""Questions to a long history."""

import shutil
from collections.abc import Iterator

from . import Bench, Benchmark, Target, workload
from .running import echo_tests, write_suite
from .sharding import output


def fill_history(bench: Bench, runs: int, tests: int) -> None:
    """Copies of one real record, in which every tenth test fails now and then."""
    write_suite(bench, test=echo_tests(tests))
    output(bench.testfile("start"))
    [real] = (bench.directory / ".testfile/runs").iterdir()
    record = (real / "run.yaml").read_text()
    shutil.rmtree(real)
    for number in range(runs):
        name = f"{real.name}-{number:05}"
        text = record.replace(real.name, name)
        for test in range(0, tests, 10):
            if bench.random.random() < 0.4:
                passed = f"path: all/t{test}\n    status: passed"
                assert passed in text
                text = text.replace(passed, passed.replace("passed", "failed"))
        bench.write(f".testfile/runs/{name}/run.yaml", text)


@workload
def flaky(bench: Bench) -> Iterator[Benchmark]:
    tests = 500 * bench.scale
    fill_history(bench, 50, tests)
    ours = bench.testfile("runs", "--flaky")
    ours.prepare = lambda: output(ours)
    baseline = bench.shell("`cat`", "cat .testfile/runs/*/run.yaml")
    title = f"`runs --flaky` over 50 runs × {tests:,} tests, second call"
    yield Benchmark(title, ours, baseline, Target(10), repeats=4)


@workload
def long_history(bench: Bench) -> Iterator[Benchmark]:
    runs = 5000 * bench.scale
    fill_history(bench, runs, 50)
    output(bench.testfile("runs", "--json"))
    lines = ["runs", "runs --json", "runs --flaky", "explain", "inspect run", "timings", "report"]
    for line in [*lines, "start --dry-run --failed", "prune --keep 10 --dry-run"]:
        title = f"`{line}` over {runs:,} runs × 50 tests, indexed"
        target = Target(plus_ms=1000 * bench.scale)
        yield Benchmark(title, bench.testfile(*line.split()), bench.program("true"), target)
