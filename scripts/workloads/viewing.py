"""The web viewer on a long history and a huge log. Each time includes its start."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from . import Bench, Benchmark, Command, Target, workload
from .history import fill_history
from .running import write_suite
from .sharding import output

CURL = "curl -fsS --noproxy 127.0.0.1"
CHROMIUM = (
    "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --user-data-dir=profile "
    '$([ "$(id -u)" = 0 ] && echo --no-sandbox) --dump-dom'
)


def visit(bench: Bench, client: str, project: str, path: str) -> Command:
    """Starts the server, lets the client load one address, and stops the server."""
    script = f"""
        rm -f address; mkfifo address
        "$TESTFILE" serve {project} --port 0 >address & read -r url <address
        {client} "$url{path}"; status=$?
        kill $!; wait; exit $status
    """
    command = bench.shell("an empty history", script)
    command.env["TESTFILE"] = str(bench.binary)
    return command


def benchmarks(bench: Bench, subject: str, paths: dict[str, str]) -> Iterator[Benchmark]:
    """The first path is a page, which is also loaded in Chromium, if that is installed."""
    bench.write("empty/Testfile", "")
    visits = [(CURL, what, path) for what, path in paths.items()]
    if shutil.which("chromium"):
        visits.append((CHROMIUM, "in Chromium, whose memory this is", visits[0][2]))
    for client, what, path in visits:
        ours, baseline = visit(bench, client, ".", path), visit(bench, client, "empty", "/")
        target = Target(plus_ms=1000 * bench.scale)
        yield Benchmark(f"`serve`, {subject}: {what}", ours, baseline, target)


def newest_run(bench: Bench) -> Path:
    return max((bench.directory / ".testfile/runs").iterdir())


@workload
def serve_history(bench: Bench) -> Iterator[Benchmark]:
    runs = 5000 * bench.scale
    fill_history(bench, runs, 50)
    paths = {
        "the list": "/runs",
        "a failed run": f"/runs/{newest_run(bench).name}",
        "a test's history": "/tests/all/t10",
        "`/api/runs`": "/api/runs",
        "`/api/results`": "/api/results",
    }
    yield from benchmarks(bench, f"{runs:,} runs × 50 tests", paths)


@workload
def serve_log(bench: Bench) -> Iterator[Benchmark]:
    write_suite(bench, test={"name": "loud", "command": "echo"})
    output(bench.testfile("start"))
    run = newest_run(bench)
    [file] = (run / "tests").iterdir()
    lines = (f"case {number} \x1b[32mok\x1b[0m {'.' * 76}\n" for number in range(10_000, 20_000))
    megabyte = "".join(lines).encode()
    with file.open("wb") as log:
        for _ in range(1000 * bench.scale):
            log.write(megabyte)
    paths = {
        "its page": f"/runs/{run.name}/tests/loud",
        "a piece from within": f"/runs/{run.name}/piece?file=tests/{file.name}&after=500000000",
    }
    subject = f"a log of {bench.scale} GB"
    yield from benchmarks(bench, subject, paths)
    first_megabyte = f"""sh -c '{CURL} "$0" | head -c 1000000 | tail -n 2 | grep -q case'"""
    ours = visit(bench, first_megabyte, ".", f"/api/runs/{run.name}/log?test=loud")
    baseline = visit(bench, CURL, "empty", "/")
    title = f"`serve`, {subject}: its first MB through the API"
    yield Benchmark(title, ours, baseline, Target(plus_ms=1000))
