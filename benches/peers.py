"""Measures lab beside its peers, interleaved, and prints the table of docs/performance.md.

Usage: python3 benches/peers.py [ROUNDS] [PART...]. It needs Linux, and benches/requirements.txt.
"""

import contextlib
import csv
import os
import random
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pymongo import MongoClient

HERE = Path(__file__).resolve().parent
BUILT = HERE.parent / "target/release"
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 7
CLIENTS, REQUESTS, WALLETS = 32, 150, 100_000
MLAUNCH_PORT = 27217
Word = str | int | Path


def output(*words: Word, may_find: bool = False) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if done.returncode not in (0, int(may_find)):
        sys.exit(f"{words} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def lab(*words: Word, may_find: bool = False) -> str:
    return output(BUILT / "lab", *words, may_find=may_find)


def python(*words: Word) -> str:
    """A shell command."""
    return shlex.join([sys.executable, *map(str, words)])


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def table(output: str, name: str) -> list[dict[str, str]]:
    """Of the run that printed this."""
    with Path(output.rsplit("saved in ", 1)[1], name).open(newline="") as file:
        return list(csv.DictReader(file))


def load(scenario: str, clients: int, requests: int, wallets: int) -> list[Word]:
    path = HERE / f"scenarios/{scenario}.js"
    return ["run", path, "--clients", clients, "--requests", requests, "--set", f"wallets={wallets}"]


def summary(words: list[Word]) -> dict[str, str]:
    return table(lab(*words), "summary.csv")[0]


def interleaved(*peers: Callable[[], float]) -> list[float]:
    """The median of each, over rounds in which they take turns in a shuffled order."""
    samples: list[list[float]] = [[] for _ in peers]
    for _ in range(ROUNDS):
        for index in random.sample(range(len(peers)), len(peers)):
            samples[index].append(peers[index]())
    print(*(" ".join(f"{value:.2f}" for value in values) for values in samples), sep="\n", file=sys.stderr)
    return [statistics.median(values) for values in samples]


def ratio(figure: str, ours: float, theirs: float, unit: str) -> None:
    print(f"| {figure} | {ours:.4g} {unit} | {theirs:.4g} {unit} | {ours / theirs:.2f} |")


@contextlib.contextmanager
def cluster(*flags: Word) -> Iterator[str]:
    try:
        yield lab("up", *flags)
    finally:
        lab("down")


def cpu() -> None:
    def ours() -> float:
        row = summary(load("transfers", CLIENTS, REQUESTS, WALLETS))
        return 1000 * float(row["client_cpu_ms"]) / float(row["attempts"])

    with cluster() as uri:
        size = (uri, CLIENTS, REQUESTS, WALLETS)
        own, bare, pymongo = interleaved(
            ours,
            lambda: float(output(BUILT / "examples/bare-loop", *size)),
            lambda: float(output(sys.executable, HERE / "pymongo_loop.py", *size)),
        )
    ratio("Client CPU for an attempt, against a bare loop on the Rust driver", own, bare, "µs")
    ratio("The same, against PyMongo", own, pymongo, "µs")


def first_write(uri: str, began: float) -> float:
    client: MongoClient[dict[str, int]] = MongoClient(uri, w="majority", serverSelectionTimeoutMS=90_000)
    with client:
        client.bench.first.insert_one({"_id": 1})
        return time.monotonic() - began


def start() -> None:
    def ours() -> float:
        began = time.monotonic()
        with cluster() as uri:
            return first_write(uri, began)

    def mlaunch() -> float:
        with tempfile.TemporaryDirectory() as data:
            began = time.monotonic()
            try:
                where: list[Word] = ["--dir", data, "--binarypath", binaries, "--port", MLAUNCH_PORT]
                options = ["--replicaset", "--wiredTigerCacheSizeGB", "0.25"]
                options += ["--hostname", "127.0.0.1", "--bind_ip", "127.0.0.1"]
                output(Path(sys.executable).with_name("mlaunch"), "init", *where, *options)
                return first_write(f"mongodb://127.0.0.1:{MLAUNCH_PORT}/?replicaSet=replset", began)
            finally:
                for lock in Path(data).glob("**/mongod.lock"):
                    os.kill(int(lock.read_text()), signal.SIGKILL)
                time.sleep(1)  # They are not our children, so there is nothing to wait on.

    ours()  # Installs the server, if need be.
    binaries = Path(re.findall(r"mongod \S+ is at (.*)", lab("doctor"))[0]).parent
    own, theirs = interleaved(ours, mlaunch)
    ratio("Cold start to the first majority write, against mlaunch", own, theirs, "s")


def peak_megabytes(words: list[Word], exit_code: int = 0) -> float:
    """From /proc, because the rusage of a child includes the parent that it was forked from."""
    command = [str(word) for word in (BUILT / "lab", *words)]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            marks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(marks[0]) if marks else peak
            time.sleep(0.02)
    if process.returncode != exit_code:
        sys.exit(f"{command} exited with {process.returncode}")
    return peak * 1024 / 1e6


def memory() -> None:
    with cluster():
        crowd = peak_megabytes(load("transfers", 1000, 5, WALLETS))
        short, long = (peak_megabytes(load("transfers", 8, requests, 1000)) for requests in (250, 2500))
    print(f"| Peak memory with 1,000 clients | {crowd:.0f} MB | | |")
    ratio("Peak memory with 20,000 requests, against 2,000", long, short, "MB")


def proxy() -> None:
    def median(scenario: str) -> float:
        return float(summary(load(scenario, 1, 800, 1000))["p50_ms"])

    with cluster():
        through, direct = interleaved(lambda: median("proxied"), lambda: median("transfers"))
    ratio("Median of an uncontended transfer through the proxy, against direct", through, direct, "ms")


def reading() -> None:
    with cluster():
        run = summary(load("many-attempts", 8, 125_000, 1000))["run"]
    page = Path(os.environ["LAB_RESULTS"], "report.html")
    began = time.monotonic()
    lab("report", run, "-o", page)
    print(f"| `lab report` on a million attempts | {time.monotonic() - began:.2f} s | | |")
    print(f"| The size of that report | {page.stat().st_size / 1000:.0f} kB | | |")


def added_to_a_trial(flags: list[Word], program: str) -> float:
    """The median of each trial's time, less the program's own."""
    faults = "write-conflict,commit-timeout,aborted-commit"
    timed = ["bash", "-c", f"TIMEFORMAT='took %R'; time {program}"]
    folder = Path(lab("app", *flags, "--faults", faults, "--", *timed).rsplit("saved in ", 1)[1])

    def added(row: dict[str, str]) -> float:
        own = re.findall(r"took ([\d.]+)", (folder / f"output/trial-{row['trial']}.log").read_text())
        return float(row["seconds"]) - sum(map(float, own))

    with (folder / "summary.csv").open(newline="") as file:
        return statistics.median(map(added, csv.DictReader(file)))


def app() -> None:
    examples = HERE.parent / "docs/examples"
    serve: list[Word] = ["--serve", python(examples / "shop_fixed.py")]
    fill = "pymongo.MongoClient(os.environ['MONGODB_URI']).app.wallets.insert_many({'_id': n} for n in range(100_000))"
    seed: list[Word] = ["--setup", python("-c", f"import os, pymongo; {fill}")]
    caller = "curl -fsS -X POST 127.0.0.1:$PORT/pay/42"
    plain = added_to_a_trial([], python(examples / "charge_fixed.py"))
    empty, seeded = (added_to_a_trial(flags, caller) for flags in (serve, serve + seed))
    print(f"| What `lab app` adds to a trial | {plain:.3f} s | | |")
    ratio("The same under `--serve`, with a seed of 100,000 documents against none", seeded, empty, "s")
    [whole] = interleaved(lambda: seconds(lambda: lab("app", *serve, "--", "sh", "-c", caller)))
    print(f"| `lab app` on the fixed shop, with the cluster's start | {whole:.1f} s | | |")


def changes() -> None:
    def peak(count: int) -> float:
        wallets = "import os, pymongo; wallets = pymongo.MongoClient(os.environ['MONGODB_URI']).app.wallets"
        fill = python("-c", f"{wallets}; wallets.insert_many({{'_id': n, 'balance': 1000}} for n in range({count}))")
        change = f"{wallets}; wallets.update_many({{}}, {{'$inc': {{'balance': 1}}}})"
        flags: list[Word] = ["--members", 1, "--setup", fill, "--faults", "lost-write-reply"]
        return peak_megabytes(["app", *flags, "--", sys.executable, "-c", change], exit_code=1)

    for count in 10_000, 100_000:
        figure = f"Peak memory of `lab app` for a call that changes {count:,} documents"
        print(f"| {figure} | {peak(count):.0f} MB | | |")


def race() -> None:
    def speed() -> float:
        row = summary(["run", HERE / "scenarios/four-steps.js"])
        return float(row["schedules"]) / float(row["seconds"])

    with cluster():
        [rate] = interleaved(speed)
        count = int(summary(["run", HERE / "scenarios/three-actors.js", "--keep-going"])["schedules"])
    print(f"| Schedules a second, for two transactions of four steps | {rate:.1f} | | |")
    ratio("Schedules run, against all orders of three transactions", count, 1260, "orders")

    def of_a_service() -> float:
        caller = ["curl", "-fsS", "-X", "POST", "127.0.0.1:{port}"]
        row = summary(["race", "--switches", "all", "--serve", python(HERE / "three_commands.py"), "--", *caller])
        return float(row["schedules"]) / float(row["search_seconds"])

    [rate] = interleaved(of_a_service)
    print(f"| Schedules a second, for a Flask request of three commands | {rate:.1f} | | |")


def api() -> None:
    store = HERE.parent / "docs/examples/store"

    def words(times: int, *flags: Word, shop: str = "shop.py") -> list[Word]:
        suite = [sys.executable, HERE / "shop_requests.py", times]
        return ["api", "--serve", python(store / shop), *flags, "--", *map(str, suite)]

    def own_time(times: int) -> float:
        began, printed = time.monotonic(), lab(*words(times), may_find=True)
        suite = Path(printed.rsplit("saved in ", 1)[1], "output/suite.log").read_text()
        return time.monotonic() - began - float(re.findall(r"took ([\d.]+)", suite)[0])

    def trials(part: int) -> int:
        printed = lab(*words(1, "--members", 1, "--part", f"{part}/4"), may_find=True)
        return len(table(printed, "app.csv") + table(printed, "race.csv"))

    ratio("`lab api` on ten times the requests, without the suite's own time", own_time(20), own_time(2), "s")
    peak = peak_megabytes(words(385, "--members", 1, "--route", "POST /orders", shop="shop_fixed.py"))
    print(f"| Its peak memory with 5,000 requests | {peak:.0f} MB | | |")
    parts = [trials(part) for part in range(1, 5)]
    ratio("The largest of four parts, against all four", max(parts), sum(parts), "trials")


def workers() -> None:
    """Starts this script again beside a Kubernetes node, which has a network of its own."""
    if "WORKER_IMAGE" not in os.environ:
        node: list[Word] = [HERE.parent / "tests/beside-a-node", BUILT / "lab"]
        print(output(*node, sys.executable, __file__, ROUNDS, "workers").split("|--:|\n")[-1])
        return
    spec = Path(os.environ["LAB_RESULTS"], "pod.yaml")
    spec.write_text("hostNetwork: true")

    def run(scenario: str, requests: int, count: int) -> dict[str, str]:
        flags: list[Word] = ["--uri", uri, "--workers", count, "--worker-image", os.environ["WORKER_IMAGE"]]
        return summary([*load(scenario, 8, requests, 1000), *flags, "--pod-spec", spec])

    def rate(count: int) -> float:
        row = run("computing", 1000, count)
        return float(row["requests"]) / float(row["seconds"])

    with cluster("--members", 1) as uri:
        one, two = interleaved(lambda: rate(1), lambda: rate(2))
        row = run("many-attempts", 50_000, 2)
    figure = "Requests a second that only compute, in two workers against one"
    print(f"| {figure} | {two:.0f} | {one:.0f} | {two / one:.2f} |")
    cost = 1000 * float(row["client_cpu_ms"]) / float(row["attempts"])
    print(f"| CPU of `lab` itself for an attempt in a worker | {cost:.1f} µs | | |")


def links() -> None:
    def run(rtt: str) -> dict[str, str]:
        return summary([*load("transfers", 1, 100, 1000), "--rtt", rtt])

    with cluster():
        near, far, measured = interleaved(
            lambda: float(run("0")["p50_ms"]),
            lambda: float(run("20ms")["p50_ms"]),
            lambda: float(run("1ms")["measured_rtt_ms"]),
        )
    print(f"| What `--rtt 20ms` adds to a transfer of three round trips | {far - near:.1f} ms | | |")
    print(f"| The round trip that `--rtt 1ms` adds | {measured:.2f} ms | | |")


def threads() -> None:
    def rate(count: int) -> float:
        row = summary([*load("computing", 8, 500, 1), "--threads", count])
        return float(row["requests"]) / float(row["seconds"])

    with cluster():
        one, two = interleaved(lambda: rate(1), lambda: rate(2))
    figure = "Requests a second that only compute, on two threads against one"
    print(f"| {figure} | {two:.0f} | {one:.0f} | {two / one:.2f} |")


def explain() -> None:
    lines = (HERE.parent / "tests/fixtures/logs/lifetime-expiry.log").read_text()
    with tempfile.NamedTemporaryFile("w", suffix=".log") as log:
        while log.tell() < 1e9:
            # Other sessions each time, so that every transaction is a new one.
            log.write(re.sub(r'(?<="\$uuid":")\w{8}', f"{random.getrandbits(32):08x}", lines))
        log.flush()
        began = time.monotonic()
        peak = peak_megabytes(["explain", log.name])
    print(f"| Time of `lab explain` on a log of 1 GB | {time.monotonic() - began:.0f} s | | |")
    print(f"| Its peak memory | {peak:.0f} MB | | |")


def main() -> None:
    every = cpu, start, memory, proxy, reading, app, changes, race, api, links, threads, workers, explain
    parts = {part.__name__: part for part in every}
    if "WORKER_IMAGE" not in os.environ:
        build = ["cargo", "build", "--release", "--locked", "--bin", "lab", "--example", "bare-loop"]
        subprocess.run(build, cwd=HERE, check=True)
    with tempfile.TemporaryDirectory() as results:
        # A home of its own, so that a cluster that you keep is neither used nor removed.
        os.environ.update(LAB_BACKEND="process", LAB_RESULTS=results, LAB_HOME=str(BUILT.parent / "bench-home"))
        os.environ.pop("LAB_URI", None)
        print("| Figure | lab | Peer | Ratio |\n|---|--:|--:|--:|")
        for name in sys.argv[2:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
