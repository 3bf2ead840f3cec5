"""Waits, calls and contention from known functions. Usage: signals.py SHAPE"""
import mmap
import os
import queue
import sys
import threading
import time


def spin() -> None:
    for _ in range(100000):
        pass


def ask_for_parent() -> None:
    os.getppid()


def calls() -> None:
    """Prints how many calls it made before its standard input closed."""
    reader = threading.Thread(target=read_input)
    reader.start()
    count = 0
    while reader.is_alive():
        ask_for_parent()
        count += 1
        if count % 100 == 0:
            spin()
    print(count)


def read_input() -> None:
    os.readv(0, [bytearray(1)])


def nap() -> None:
    time.sleep(0.2)


def naps() -> None:
    while True:
        spin()
        nap()


def map_memory() -> None:
    while True:
        mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def mappers() -> None:
    for _ in range(3):
        threading.Thread(target=map_memory).start()


def update_stock(lock: threading.Lock) -> None:
    with lock:
        pass


def serve(jobs: "queue.SimpleQueue[threading.Lock]") -> None:
    while True:
        update_stock(jobs.get())


def tick() -> None:
    while True:
        time.sleep(0.5)


def pool() -> None:
    """Two workers wait for jobs. Once a line is read, a third starts, whose job waits for a lock."""
    jobs: "queue.SimpleQueue[threading.Lock]" = queue.SimpleQueue()
    lock = threading.Lock()
    lock.acquire()
    for _ in range(2):
        threading.Thread(target=serve, args=[jobs]).start()
    threading.Thread(target=tick).start()
    sys.stdin.readline()
    jobs = queue.SimpleQueue()
    jobs.put(lock)
    threading.Thread(target=serve, args=[jobs]).start()


globals()[sys.argv[1]]()
