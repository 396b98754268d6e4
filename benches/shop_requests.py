"""Sends the 13 requests of the example shop's tests, as often as its argument says, and prints the time."""

import runpy
import sys
import time
from pathlib import Path

tests = runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/store/test_shop.py"))
began = time.monotonic()
for _ in range(int(sys.argv[1])):
    for name, test in tests.items():
        if name.startswith("test_"):
            test()
print("took", time.monotonic() - began)
