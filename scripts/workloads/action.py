"""The GitHub Action, from the start of its launcher."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from . import Bench, Benchmark, Target, workload
from .running import write_suite

LAUNCHER = Path(__file__).resolve().parent.parent / "action"


@workload
def action(bench: Bench) -> Iterator[Benchmark]:
    """The whole step without its upload, which is more than the time before the first test."""
    if not shutil.which("node"):
        print("| The Action | needs `node` | | | | |")
        return

    def node(*arguments: str) -> str:
        return subprocess.check_output(["node", *arguments], text=True).strip()

    build = node(str(LAUNCHER / "fingerprint.cjs"))
    cached = (
        bench.directory / "tools/testfile" / build / node("-p", "`${os.platform()}-${os.arch()}`")
    )
    cached.mkdir(parents=True)
    shutil.copy(bench.binary, cached / "testfile")
    write_suite(bench, test={"name": "one", "command": "true"})
    ours = bench.program("node", str(LAUNCHER / "main.cjs"))
    files = ("OUTPUT", "PATH", "STATE", "STEP_SUMMARY")
    ours.env = {f"GITHUB_{name}": str(bench.directory / name) for name in files} | {
        "GITHUB_ACTIONS": "true",
        "RUNNER_TOOL_CACHE": str(bench.directory / "tools"),
        "INPUT_UPLOAD-RUN": "false",
    }
    title = "The Action with one trivial test, download and upload aside"
    yield Benchmark(title, ours, bench.program("node", "-e", ""), Target(plus_ms=250), repeats=3)
