"""Reads "keep MB" and "churn MB", and answers each with "done"."""
import sys

ORDER = bytearray(983)  # A copy and its header take 1 KB of the heap.
kept = []


def keep_orders(megabytes):
    for _ in range(megabytes * 1024):
        kept.append(bytes(ORDER))


def render_report(megabytes):
    for _ in range(megabytes // 50):
        page = ORDER * (50 << 10)
        del page


for line in sys.stdin:
    word, size = line.split()
    (keep_orders if word == "keep" else render_report)(int(size))
    print("done", flush=True)
