"""Container services and workers against the bare commands of each engine.

They run only with TESTFILE_TEST_POSTGRES and TESTFILE_TEST_BUSYBOX naming images that the engines
have: on Docker if DOCKER_HOST is set, and on Kubernetes if KUBECONFIG is.
"""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from functools import partial

from . import Bench, Benchmark, Target, workload
from .running import echo_tests, write_suite

PORT = 25432
QUERY = f"psql postgres://postgres:pw@127.0.0.1:{PORT} -c select"

# Each baseline starts the server, asks until it really takes connections, runs the query, and stops.
FLOORS = {
    "docker": f"""
        docker run -d --rm --name baseline-db -p 127.0.0.1:{PORT}:5432 -e POSTGRES_PASSWORD=pw "$0"
        until docker exec baseline-db pg_isready -h 127.0.0.1; do sleep 0.05; done
        {QUERY}
        docker stop baseline-db
    """,
    "kubernetes": f"""
        kubectl run baseline-db --image "$0" --restart Never --env POSTGRES_PASSWORD=pw
        kubectl wait pod/baseline-db --for condition=Ready
        until kubectl exec baseline-db -- pg_isready -h 127.0.0.1; do sleep 0.05; done
        kubectl port-forward baseline-db {PORT}:5432 &
        until {QUERY}; do sleep 0.01; done
        kill $!
        kubectl delete pod baseline-db --wait=false
    """,
}
ENGINES = {"docker": "DOCKER_HOST", "kubernetes": "KUBECONFIG"}


def until_idle(engine: str) -> None:
    """Neither side is timed while the other's container is still going away."""
    listings = {
        "docker": ["docker", "ps", "--all", "--quiet", "--filter", "name=-db"],
        "kubernetes": ["kubectl", "get", "pods", "--output", "name"],
    }
    while subprocess.check_output(listings[engine]):
        pass


@workload
def postgres(bench: Bench) -> Iterator[Benchmark]:
    image = os.environ.get("TESTFILE_TEST_POSTGRES")
    container = {"image": image, "ports": [f"{PORT}:5432"], "env": {"POSTGRES_PASSWORD": "pw"}}
    service = {"container": container, "ready": {"exec": "pg_isready"}}
    write_suite(bench, services={"db": service}, test={"command": QUERY})
    for engine, variable in ENGINES.items():
        if image and os.environ.get(variable):
            ours = bench.testfile("start", "--engine", engine)
            baseline = bench.program("sh", "-ec", FLOORS[engine], image)
            baseline.name = "the bare commands"
            ours.prepare = baseline.prepare = partial(until_idle, engine)
            yield Benchmark(f"PostgreSQL up, one test, down: {engine}", ours, baseline, Target(1.1))


@workload
def deaf_containers(bench: Bench) -> Iterator[Benchmark]:
    image = os.environ.get("TESTFILE_TEST_BUSYBOX")
    if not (image and os.environ.get("DOCKER_HOST")):
        return
    service = {"container": {"image": image, "command": ["sleep", "600"]}}
    write_suite(bench, services=dict.fromkeys("abc", service), test={"command": "true"})
    script = """
        for name in a b c; do docker run -d --name baseline-$name "$0" sleep 600 & done
        wait
        docker rm --force baseline-a baseline-b baseline-c
    """
    baseline = bench.program("sh", "-ec", script, image)
    baseline.name = "starting and killing them"
    ours = bench.testfile("start", "--engine", "docker")
    yield Benchmark("Three containers that ignore SIGTERM", ours, baseline, Target(0, plus_ms=3000))


def until_four_workers_test(output: Iterable[bytes]) -> None:
    testing = set()
    for event in map(json.loads, output):
        if event["event"] == "test-start" and event["kind"] == "command":
            testing.add(event["worker"])
        if len(testing) == 4:
            return
    raise RuntimeError(f"only {len(testing)} workers started a test")


@workload
def workers(bench: Bench) -> Iterator[Benchmark]:
    image = os.environ.get("TESTFILE_TEST_BUSYBOX")
    if not (image and os.environ.get("KUBECONFIG")):
        return
    write_suite(bench, test=echo_tests(4))
    pod = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "idle", "image": image, "command": ["sleep", "600"]}],
    }
    spec = {"completionMode": "Indexed", "completions": 4, "parallelism": 4}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "baseline"}}
    bench.write("job.json", json.dumps({**job, "spec": {**spec, "template": {"spec": pod}}}))
    # A watch, since asking again and again would slow the pods down.
    script = """
        rm -f running; mkfifo running
        kubectl get pods --watch --field-selector status.phase=Running --output name > running &
        exec < running
        kubectl create --filename job.json
        seen=
        while [ $# -lt 4 ]; do
            read -r pod
            case $seen in *"$pod"*) ;; *) seen="$seen $pod"; set -- $seen ;; esac
        done
        kill $!
    """

    def clear() -> None:
        subprocess.check_output(["kubectl", "delete", "job", "baseline", "--ignore-not-found"])
        until_idle("kubernetes")

    baseline = bench.program("sh", "-ec", script)
    baseline.name = "a bare Job until its pods run"
    ours = bench.testfile("start", "--workers", "4", "--image", image, "--json-stream")
    ours.until = until_four_workers_test
    ours.prepare = baseline.prepare = clear
    yield Benchmark(
        "Four workers, until each has begun a test", ours, baseline, Target(plus_ms=2000)
    )
    clear()
