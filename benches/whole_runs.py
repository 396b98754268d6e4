"""Times whole runs of `lab api`, and prints their table in docs/performance.md.

Usage: python3 benches/whole_runs.py [PART...]. It needs Linux, an optimised build, and benches/requirements.txt.
The part `suite` runs only if ALERTA_SOURCE names the unpacked source package of alerta-server,
and ALERTA_PYTHON a Python that can run its tests.
"""

import contextlib
import csv
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAB = str(ROOT / "target/release/lab")
# Alerta's tests look up hosts outside. Here they have only loopback.
WITHOUT_A_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@dataclass
class Run:
    seconds: float
    megabytes: float
    folder: Path

    def table(self, name: str) -> list[dict[str, str]]:
        with (self.folder / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def found(self) -> str:
        findings = self.table("findings.csv")
        causes = len({row["cause"] for row in findings})
        return f"{len(findings)} findings with {causes} cause{'s' if causes > 1 else ''}"


def megabytes_of(mark: str) -> float:
    """Of all processes with this in their environment. A page that several share counts once."""
    kilobytes = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if mark.encode() in (process / "environ").read_bytes():
                kilobytes += int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return kilobytes * 1024 / 1e6


def run(words: list[str], folder: Path, **variables: str) -> Run:
    mark = uuid.uuid4().hex
    peak = 0.0
    has_ended = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not has_ended.wait(3):
            peak = max(peak, megabytes_of(mark))

    threading.Thread(target=watch, daemon=True).start()
    environment = os.environ | variables | {"BENCH_MARK": mark, "PYTHONDONTWRITEBYTECODE": "1"}
    began = time.monotonic()
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - began
    has_ended.set()
    if done.returncode != 1:
        sys.exit(f"{words} found nothing:\n{done.stdout}{done.stderr}")
    # A script that installs something first says how long lab itself took.
    if took := re.search(r"^lab took ([\d.]+)$", done.stderr, re.MULTILINE):
        seconds = float(took[1])
    return Run(seconds, peak, folder / done.stdout.rsplit("saved in ", 1)[1].strip())


def row(work: str, measured: Run, result: str) -> None:
    print(f"| {work} | {measured.seconds:.0f} s | {measured.megabytes:,.0f} MB | {result} |", flush=True)


def median_of_three(work: str, one_run: Callable[[], Run]) -> None:
    runs = sorted((one_run() for _ in range(3)), key=lambda each: each.seconds)
    print(*(f"{each.seconds:.0f}" for each in runs), file=sys.stderr)
    row(work, runs[1], runs[1].found())


def alerta() -> None:
    words = [str(ROOT / "benches/services/run"), "alerta", "--ignore", "metrics"]
    median_of_three("Alerta through `benches/services`", lambda: run(words, ROOT, TIMEFORMAT="lab took %R"))


def shop() -> None:
    python = shlex.quote(sys.executable)
    words = ["api", "--serve", f"{python} shop.py", "--", sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    median_of_three("The example shop", lambda: run([LAB, *words], ROOT / "docs/examples/store"))


def routes() -> None:
    program = [sys.executable, "jobs.py"]
    words = [LAB, "api", "--serve", shlex.join([*program, "serve", "many_routes"]), "--", *program, "test"]
    few, many = (run([*words, "many_routes"], ROOT / "tests/programs/services", ROUTES=n) for n in ("10", "100"))
    result = f"{many.found()}, in {many.seconds / few.seconds:.1f} times the time of 10 routes"
    row("100 routes on one document", many, result)


def suite() -> None:
    if "ALERTA_SOURCE" not in os.environ:
        return
    tests = [os.environ["ALERTA_PYTHON"], "-m", "pytest", "-p", "no:cacheprovider", "tests"]
    words = [*WITHOUT_A_NETWORK, LAB, "api", "--ignore", "metrics", "--budget", "4m", "--", *tests]
    measured = run(words, Path(os.environ["ALERTA_SOURCE"]))
    coverage = measured.table("coverage.csv")
    shares = []
    for kind in ("route", "pair"):
        counts = [(int(it["count"]), "--budget" in it["reason"]) for it in coverage if it["kind"] == kind]
        done = sum(count for count, is_cut in counts if not is_cut)
        shares.append(f"{done:,} of {sum(count for count, _ in counts):,} {kind}s")
    row("Alerta's own tests, with `--budget 4m`", measured, f"{measured.found()}; {' and '.join(shares)} done")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alerta, shop, routes, suite)}
    with tempfile.TemporaryDirectory() as results:
        os.environ.setdefault("LAB_RESULTS", results)
        print("| Work | Time | Memory | Result |\n|---|--:|--:|---|")
        for name in sys.argv[1:] or parts:
            parts[name]()
