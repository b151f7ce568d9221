"""The runner's own cost: start-up, spawning, output, readiness, the cache, a full history."""

import json
import os
import shutil
import string
import subprocess
from collections.abc import Iterator

from . import Bench, Benchmark, Target, workload


def write_suite(bench: Bench, name: str = "Testfile", **document: object) -> None:
    bench.write(name, json.dumps({"version": 0, **document}, indent=1))


def generate_secrets(bench: Bench) -> dict[str, str]:
    """Returns ten random credentials in common formats, by variable name."""

    def generate_text(length: int) -> str:
        return "".join(bench.random.choices(string.ascii_letters + string.digits, k=length))

    return {
        "GITHUB_TOKEN": f"ghp_{generate_text(36)}",
        "NPM_TOKEN": f"npm_{generate_text(36)}",
        "GITLAB_TOKEN": f"glpat-{generate_text(20)}",
        "AWS_SECRET_ACCESS_KEY": f"{generate_text(13)}/{generate_text(12)}+{generate_text(13)}",
        "STRIPE_KEY": f"sk_live_{generate_text(24)}",
        "SLACK_TOKEN": f"xoxb-123456789012-{generate_text(24)}",
        "SESSION_JWT": f"eyJhbGciOiJIUzI1NiJ9.{generate_text(120)}.{generate_text(43)}",
        "DATABASE_URL": f"postgres://app:{generate_text(16)}@db.internal:5432/app",
        "SMTP_PASSWORD": f'{generate_text(6)}&"{generate_text(6)}<!',
        "ADMIN_PASSWORD": generate_text(12),
    }


def write_taskfile(bench: Bench, tasks: dict[str, object], **settings: object) -> None:
    bench.write("Taskfile.yml", json.dumps({"version": "3", **settings, "tasks": tasks}))


def echo_tests(count: int) -> dict[str, object]:
    return {
        "name": "all",
        "parallel": [{"name": f"t{n}", "command": "echo ok"} for n in range(count)],
    }


@workload
def trivial(bench: Bench) -> Iterator[Benchmark]:
    write_suite(bench, test={"name": "ok", "command": "echo ok"})
    bench.write("justfile", "ok:\n    echo ok\n")
    write_taskfile(bench, {"default": {"cmds": ["echo ok"]}})
    ours, baseline, peers = bench.testfile("start"), bench.program("just"), [bench.program("task")]
    yield Benchmark(
        "One trivial test, recorded", ours, baseline, Target(2, mib=20), peers, repeats=20
    )
    for index in range(300):
        bench.write(f"src/{index // 20}/file{index}.txt", bench.random.randbytes(500))
    # Git reads every file again that is not older than its index, which is rare in a real checkout.
    for path in bench.directory.glob("src/*/*"):
        os.utime(path, (10**9, 10**9))
    commit = "git -c user.name=bench -c user.email=bench@example.com commit -qm base"
    subprocess.run(
        f"git init -q && git add -A && {commit}", shell=True, cwd=bench.directory, check=True
    )
    yield Benchmark(
        "The same in a repository of 300 files", ours, baseline, Target(2, mib=20), repeats=20
    )


@workload
def many(bench: Bench) -> Iterator[Benchmark]:
    count = 1000 * bench.scale
    names = [f"t{n}" for n in range(count)]
    write_suite(bench, test=echo_tests(count))
    rules = "".join(f"{name}:\n\techo ok\n" for name in names)
    bench.write("Makefile", f".PHONY: all {' '.join(names)}\nall: {' '.join(names)}\n{rules}")
    # Task's shell is built in, so its `echo` would start no process at all.
    write_taskfile(
        bench,
        {"default": {"deps": names}} | {name: {"cmds": ["sh -c 'echo ok'"]} for name in names},
    )
    yield Benchmark(
        f"{count:,} × `echo ok`, two at a time",
        bench.testfile("start", "--max-parallel", "2"),
        bench.program("make", "-j2"),
        Target(1.25, mib=30 * bench.scale),
        [bench.program("task", "--concurrency", "2")],
    )


@workload
def output(bench: Bench) -> Iterator[Benchmark]:
    count = 1_000_000 * bench.scale
    alphabet = string.ascii_lowercase + string.digits + "     "
    lines = ["".join(bench.random.choices(alphabet, k=54)) + "\n" for _ in range(10_000)]
    secrets = generate_secrets(bench)
    lines[0] = f"token {secrets['GITHUB_TOKEN']}".ljust(54) + "\n"
    bench.write("lines.txt", "".join(lines) * (count // len(lines)))
    write_suite(bench, secrets=list(secrets), test={"name": "print", "command": "cat lines.txt"})
    write_taskfile(bench, {"default": {"cmds": ["cat lines.txt"]}}, output="prefixed")
    ours, baseline = (
        bench.testfile("start"),
        bench.shell("`cat \\| tee`", "cat lines.txt | tee copy.txt"),
    )
    ours.env.update(secrets)
    ours.prepare = lambda: shutil.rmtree(bench.directory / ".testfile", ignore_errors=True)
    baseline.prepare = lambda: (bench.directory / "copy.txt").unlink(missing_ok=True)
    title = f"{count:,} lines ({55 * bench.scale} MB), ten secrets masked, labelled and recorded"
    yield Benchmark(title, ours, baseline, Target(2, mib=30), [bench.program("task")])
    coloured = "".join(f"{line[:9]}\x1b[32m{line[9:15]}\x1b[0m{line[24:]}" for line in lines)
    bench.write("lines.txt", coloured * (count // len(lines)))
    yield Benchmark("The same with a colour in every line", ours, baseline, Target(3, mib=30))


@workload
def services(bench: Bench) -> Iterator[Benchmark]:
    count = 3 * bench.scale
    probes = [{"log": "up"}, {"exec": "test -e $NAME.up"}]
    chain = {
        f"s{n}": {
            "env": {"NAME": f"s{n}"},
            "script": "sleep 0.15; : > $NAME.up; echo up; exec sleep 60",
            "needs": [f"s{n - 1}"] if n else [],
            "ready": probes[n % len(probes)],
        }
        for n in range(count)
    }
    write_suite(bench, services=chain, test={"name": "ok", "command": "echo ok"})
    ours = bench.testfile("start")
    ours.prepare = lambda: subprocess.run("rm -f *.up", shell=True, cwd=bench.directory, check=True)
    baseline = bench.shell("the sleeps", "sleep 0.15; " * count)
    yield Benchmark(
        f"{count} chained services, each ready after 150 ms",
        ours,
        baseline,
        Target(plus_ms=25 * count),
    )


@workload
def cache(bench: Bench) -> Iterator[Benchmark]:
    count = 20_000 * bench.scale
    for n in range(count):
        bench.write(f"src/{n // 2000}/{n // 100}/file{n}.txt", bench.random.randbytes(5000))
    write_suite(bench, test={"name": "check", "inputs": ["src/**"], "command": "echo ok"})
    write_taskfile(bench, {"default": {"sources": ["src/**/*"], "cmds": ["echo ok"]}})
    yield Benchmark(
        f"Cache hit over {count:,} files ({count // 200} MB)",
        bench.testfile("start"),
        bench.program("find", "src", "-type", "f", "-printf", "%p %s %T@\n"),
        Target(0.75),
        [bench.program("task")],
        repeats=2,
    )


@workload
def beside_history(bench: Bench) -> Iterator[Benchmark]:
    count = 500 * bench.scale
    for project in ["full", "empty"]:
        write_suite(bench, f"{project}/Testfile", test=echo_tests(count))

    def record_whole_run() -> None:
        subprocess.run(
            [bench.binary, "start", bench.directory / "full"], stdout=subprocess.DEVNULL, check=True
        )

    for _ in range(50):
        record_whole_run()
    # So few timings follow that each still finds a whole run to delete.
    ours, baseline = (
        bench.testfile("start", "full", "--only", "all/t7"),
        bench.testfile("start", "empty", "--only", "all/t7"),
    )
    baseline.name = "no history"
    baseline.prepare = lambda: shutil.rmtree(
        bench.directory / "empty/.testfile", ignore_errors=True
    )
    yield Benchmark(
        f"One test of {count:,}, beside 50 runs of all", ours, baseline, Target(1.25), repeats=4
    )
