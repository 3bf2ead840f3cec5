"""Loops with known stacks. Usage: shapes.py SHAPE [SECONDS OF CPU]"""
import ctypes
import gc
import os
import random
import re
import sys
import threading
import time
import zlib


def spin(rounds):
    total = 0
    for number in range(rounds):  # line: loop
        total += number * number  # line: body
    return total


class Cart:
    def total(self, rounds):
        spin(3 * rounds)  # line: heavy call

    def tax(self, rounds):
        spin(rounds)


def split():
    """Its length varies, so that on no machine does it keep in step with the samples."""
    rounds = random.randrange(5000, 15000)
    Cart().total(rounds)
    Cart().tax(rounds)


def größe():
    spin(100000)


def names():
    größe()


def numbers():
    for _ in range(10):
        yield spin(5000)


def generator():
    sum(numbers())


async def handler(sleep):
    await sleep(0)
    spin(200000)


async def serve(sleep):
    await handler(sleep)


def coroutine():
    import asyncio  # On a slow machine this would take most of a brief run of another shape.
    asyncio.run(serve(asyncio.sleep))


def compare(left, right):
    return spin(2000) % 3 - 1


def callback():
    items = (ctypes.c_int * 30)()
    ctypes.CDLL(None).qsort(items, 30, 4, ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare))


def extension(data=os.urandom(300000)):
    zlib.compress(data)


def regex(pattern=re.compile("(a|aa)+b")):
    pattern.match("a" * 24)


def collector(heap=[]):
    if not heap:
        gc.disable()
        heap.extend([[] for _ in range(200000)])
    gc.collect()


def recurse(depth):
    return recurse(depth - 1) if depth else spin(50000)


def deep():
    recurse(60)


def worker():
    while True:
        spin(10000)


def sleeper(lock):
    lock.acquire()


def threads():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=worker, daemon=True).start()
    for _ in range(100):
        threading.Thread(target=sleeper, args=[lock], daemon=True).start()
    time.sleep(1000)


def forked():
    if os.fork() == 0:
        worker()
    os.wait()


def workers():
    """Twelve forks work in turn, each in a function that only it has, and then wait."""
    for number in range(12):
        done, tell = os.pipe()
        if os.fork() == 0:
            scope = {"spin": spin}
            exec(f"def task_{number}():\n    spin(1000000)", scope)
            scope[f"task_{number}"]()
            os.write(tell, b".")
            time.sleep(1000)
        os.read(done, 1)
    print("done", flush=True)
    time.sleep(1000)


def even(function):
    function()


def odd(function):
    function()


def replaced():
    """Each function is freed at once, and the next takes its address."""
    for caller in (even, odd):
        scope = {"spin": spin}
        exec(f"def under_{caller.__name__}():\n    spin(100000)", scope)
        caller(scope.pop(f"under_{caller.__name__}"))


def addressed():
    code = (lambda: spin(100000)).__code__
    code = code.replace(co_name="made_at_0x7f3c58000a08", co_filename="<template 0x7f3c58000a08>")
    exec(code.replace(co_qualname=code.co_name) if hasattr(code, "co_qualname") else code)


def costly(lines=bytes(600_000), kept=[]):
    """Ever new functions, each with a long table of lines."""
    def wrap(inner):
        function = lambda: inner()
        function.__code__ = function.__code__.replace(co_name=f"f{len(kept)}", co_linetable=lines)
        kept.append(function)
        return function

    function = lambda: spin(200000)
    for _ in range(50):
        function = wrap(function)
    function()


def main():
    end = float(sys.argv[2] if sys.argv[2:] else "inf")
    while end == float("inf") or time.process_time() < end:
        globals()[sys.argv[1]]()


main()
