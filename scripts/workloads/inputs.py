"""Work that is shared or avoided: inputs that many tests name, and `--changed`."""

import shutil
import subprocess
from collections.abc import Iterator

from . import Bench, Benchmark, Command, Target, workload
from .running import write_suite


@workload
def shared_inputs(bench: Bench) -> Iterator[Benchmark]:
    file_count, test_count = 5000 * bench.scale, 100
    for index in range(file_count):
        bench.write(f"src/{index // 100}/file{index}.txt", bench.random.randbytes(5000))

    def create_command(name: str, count: int, **keys: object) -> Command:
        tests = [{"name": f"t{index}", "command": "echo ok", **keys} for index in range(count)]
        write_suite(bench, f"{name}/Testfile", test={"name": "all", "parallel": tests})
        return bench.testfile("start", name)

    def clear_caches() -> None:
        for name in ["many", "one"]:
            shutil.rmtree(bench.directory / name / ".testfile", ignore_errors=True)

    many = create_command("many", test_count, inputs=["../src"])
    one = create_command("one", 1, inputs=["../src"])
    one.name = "one such test"
    # The target allows for the tests' own time, which this peer shows.
    uncached = create_command("uncached", test_count)
    uncached.name = "the tests without `inputs`"
    title = f"{test_count} tests share {file_count:,} input files"
    yield Benchmark(f"{title}: a hit", many, one, Target(3), repeats=4)
    many.prepare = one.prepare = clear_caches
    yield Benchmark(f"{title}: a miss", many, one, Target(3), [uncached], own_time=uncached)


@workload
def changed(bench: Bench) -> Iterator[Benchmark]:
    def create_command(name: str, test_count: int) -> Command:
        directory = bench.directory / name
        tests = [
            {"name": f"t{index}", "inputs": [f"packages/{index}/**"], "command": "echo ok"}
            for index in range(test_count)
        ]
        write_suite(bench, f"{name}/Testfile", test={"name": "all", "parallel": tests})
        for index in range(test_count):
            bench.write(f"{name}/packages/{index}/main.txt", bench.random.randbytes(50))
        commit = "git add -A && git -c user.name=bench -c user.email=bench@example.com commit -qm"
        script = f"git init -q -b main && git config gc.auto 0 && {commit} base"
        subprocess.run(script, shell=True, cwd=directory, check=True)
        # Half of the tests are affected.
        for index in range(test_count * 10):
            package = index % (test_count // 2) * 2
            bench.write(f"{name}/packages/{package}/file{index}.txt", bench.random.randbytes(50))
        script = f"git checkout -qb work && {commit} work"
        subprocess.run(script, shell=True, cwd=directory, check=True)
        return bench.testfile("inspect", name, "--changed")

    test_count = 2000 * bench.scale
    large, small = create_command("large", test_count), create_command("small", test_count // 10)
    small.name = "a tenth of both"
    title = f"`--changed`, {test_count:,} tests and {test_count * 10:,} changed files"
    yield Benchmark(title, large, small, Target(12))
