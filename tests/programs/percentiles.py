"""Prints p50, p95, p99 and the maximum of one tag of a latency.hlog, in ms, by PyPI's hdrhistogram."""

import sys

from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader

total = HdrHistogram(1, 24 * 3600 * 10**9, 3)
reader = HistogramLogReader(sys.argv[1], total)
while (interval := reader.get_next_interval_histogram()) is not None:
    if interval.get_tag() == sys.argv[2]:
        total.add(interval)
print(*(f"{total.get_value_at_percentile(percent) / 1e6:.4f}" for percent in (50, 95, 99, 100)))
