"""Readers of the exports that share no code with profctl.

Each of READERS checks a file, and gives a Counter from (process, outermost, ..., innermost) to
that stack's weight, in the format's own unit.
"""

import gzip
import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"


def read_folded(path):
    stacks = Counter()
    for line in path.read_bytes().decode().split("\n")[:-1]:
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(frame.removesuffix("_[k]").replace("\\x3b", ";").replace("\\x23", "#")
                     for frame in stack.split(";"))] += int(weight)
    return stacks


def read_json(path):
    stacks = Counter()
    for row in json.loads(path.read_bytes())["stacks"]:
        stacks[(row["comm"], *row["frames"])] += row["total_ns"]
    return stacks


def read_speedscope(path):
    """The schema is the one published with speedscope 1.25.0, under the licence beside it."""
    document = json.loads(path.read_bytes())
    schema = json.loads(Path(__file__).with_name("speedscope.schema.json").read_text())
    pytest.importorskip("jsonschema").validate(document, schema)
    [profile] = document["profiles"]
    assert profile["endValue"] - profile["startValue"] == sum(profile["weights"])
    stacks = Counter()
    for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
        stacks[tuple(document["shared"]["frames"][i]["name"] for i in sample)] += weight
    return stacks


def varints(data):
    """Yields each number with the offset after it."""
    value = shift = 0
    for at, byte in enumerate(data, 1):
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value, at
            value = shift = 0


def fields(data):
    """A protocol buffer, as lists of numbers or bytes by field number."""
    found, data = defaultdict(list), memoryview(data)
    while data:
        numbers = varints(data)
        (key, _), (value, at) = next(numbers), next(numbers)
        assert key & 7 in (0, 2)
        found[key >> 3].append(bytes(data[at:at + value]) if key & 7 else value)
        data = data[at + (value if key & 7 else 0):]
    return found


def scalars(data):
    return defaultdict(int, {field: values[0] for field, values in fields(data).items()})


def read_pprof(path):
    """Also holds it to Parca's rule on ids, and to strict decoders' rule on strings."""
    profile = fields(gzip.decompress(path.read_bytes()))
    strings = [text.decode() for text in profile[6]]
    mappings, locations, functions = ([scalars(item) for item in profile[n]] for n in (3, 4, 5))
    assert strings[0] == ""
    for table in (mappings, locations, functions):
        assert [item[1] for item in table] == list(range(1, len(table) + 1))
    for location in filter(lambda it: it[2], locations):
        assert mappings[location[2] - 1][2] <= location[3] < mappings[location[2] - 1][3]
    stacks = Counter()
    for sample in map(fields, profile[2]):
        labels = {strings[it[1]]: strings[it[2]] for it in map(scalars, sample[3])}
        names = [strings[functions[scalars(line)[1] - 1][2]]
                 for id, _ in varints(sample[1][0]) for line in fields(profile[4][id - 1])[4]]
        values = [value for value, _ in varints(sample[2][0])]
        assert len(values) == len(profile[1])
        stacks[(labels["comm"], *reversed(names))] += values[-1]
    return stacks


def svg_boxes(path):
    """Each box as (the names from its process to itself, its element), by its place alone."""
    boxes, below = [], []
    for group in ElementTree.parse(path).find(f"{SVG}g[@id='frames']"):
        y = float(group.find(f"{SVG}rect").get("y"))
        below = [*(it for it in below if it[0] > y), (y, group.findtext(f"{SVG}title").split("\n")[0])]
        boxes.append((tuple(name for _, name in below[1:]), group))
    return boxes


def read_svg(path):
    """In thousandths of the whole width."""
    stacks = Counter()
    for names, group in svg_boxes(path):
        share = round(1000 * float(group.get("data-at").split()[1]))
        stacks[names] += share
        stacks[names[:-1]] -= share
    del stacks[()]
    return +stacks


def page_data(path):
    return json.loads(re.search(r'<script id="data"[^>]*>([^<]*)</script>', path.read_text())[1])


def read_html(path):
    data = page_data(path)
    [signal] = (it for it in data["signals"] if it["name"] == data["first"])
    functions = json.loads(f"[{signal['functions']}]")
    numbers, paths, stacks = iter(json.loads(f"[{signal['paths']}]")), [()], Counter()
    for shared in numbers:
        added = [next(numbers) for _ in range(next(numbers))]
        paths.append((*paths[-1][:shared],
                      *(signal["names"][functions[3 * i]] for i in added)))
    for piece in signal["slices"]:
        pairs = json.loads(f"[{piece['paths']}]")
        for index, ns in zip(pairs[::2], pairs[1::2]):
            stacks[paths[index + 1]] += ns
    return stacks


READERS = {"folded": read_folded, "json": read_json, "pb.gz": read_pprof,
           "speedscope.json": read_speedscope, "svg": read_svg, "html": read_html}
