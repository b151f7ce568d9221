"""Work that is spread over machines, and put together again."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import Bench, Benchmark, Command, Target, workload
from .running import echo_tests, write_suite


def output(command: Command) -> bytes:
    return subprocess.run(
        command.argv, cwd=command.directory, capture_output=True, check=True
    ).stdout


@workload
def merge(bench: Bench) -> Iterator[Benchmark]:
    count, legs = 500 * bench.scale, 16
    write_suite(bench, test=echo_tests(count))
    for leg in range(legs):
        output(bench.testfile("start", "--max-parallel", "4", "--variant", f"leg={leg}"))
    (bench.directory / ".testfile/runs").rename(bench.directory / "legs")
    ours, baseline = bench.testfile("merge", "legs"), bench.program("cp", "-r", "legs", "copy")
    baseline.name = "`cp -r`"
    ours.prepare = lambda: shutil.rmtree(bench.directory / ".testfile", ignore_errors=True)
    baseline.prepare = lambda: shutil.rmtree(bench.directory / "copy", ignore_errors=True)
    yield Benchmark(f"Merge {legs} legs × {count:,} tests with logs", ours, baseline, Target(1.25))


@workload
def split(bench: Bench) -> Iterator[Benchmark]:
    """The tests sleep, so that four shards on one machine do not compete for its cores."""
    if not shutil.which("pytest"):
        print("| Slowest of 4 shards of a pytest suite | needs `pytest` | | | | |")
        return
    weights = [bench.random.lognormvariate(0, 1) for _ in range(36 * bench.scale)]
    seconds = [24 * weight / sum(weights) for weight in weights]
    for number, time in enumerate(seconds):
        cases = "".join(f"def test_{case}():\n    time.sleep({time / 5})\n" for case in range(5))
        bench.write(f"tests/test_{number}.py", f"import time\n{cases}")
    command = 'pytest -q ${{ split.files }} --junitxml "$TESTFILE_JUNIT"'
    write_suite(bench, test={"name": "unit", "split": "tests/test_*.py", "command": command})

    def durations(*flag_sets: tuple[str, ...]) -> list[float]:
        starts = [bench.testfile("start", "--reporter", "json", *flags) for flags in flag_sets]
        with ThreadPoolExecutor(len(starts)) as pool:
            return [json.loads(out)["durationMs"] / 1000 for out in pool.map(output, starts)]

    [total] = durations(())
    output(bench.testfile("timings", "-o", "timings.json"))
    shards = [("--shard", f"{index}/4", "--timings", "timings.json") for index in range(1, 5)]
    _, slowest = max(zip(durations(*shards), shards, strict=True))
    baseline = bench.program("sleep", f"{max(total / 4, *seconds):.3f}")
    baseline.name = "total ÷ 4"
    title = f"Slowest of 4 shards of a pytest suite of {len(seconds)} files"
    yield Benchmark(title, bench.testfile("start", *slowest), baseline, Target(1.1))
