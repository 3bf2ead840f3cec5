"""Decodes an OTLP request with protoc, and holds it to the protocol's rules.

With $OTLP_PROTO set to a checkout of opentelemetry-proto, its definition is used instead of ours.
"""

import ast
import os
import subprocess
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from harness import require

REQUEST = "opentelemetry.proto.collector.profiles.v1development.ExportProfilesServiceRequest"
PUBLISHED = "opentelemetry/proto/collector/profiles/v1development/profiles_service.proto"


def decode(body):
    """Each message is a dictionary of lists."""
    home, name = (os.environ["OTLP_PROTO"], PUBLISHED) if "OTLP_PROTO" in os.environ else (
        Path(__file__).parent, "otlp.proto")
    result = subprocess.run([require("protoc"), f"--decode={REQUEST}", name], cwd=home, input=body,
                            capture_output=True, check=True)
    assert not result.stderr
    open_messages = [defaultdict(list)]
    for line in map(str.strip, result.stdout.decode().splitlines()):
        assert not line[0].isdigit(), f"a field that the protocol lacks: {line}"
        if line == "}":
            open_messages.pop()
        elif line.endswith("{"):
            open_messages.append(defaultdict(list))
            open_messages[-2][line[:-2]].append(open_messages[-1])
        else:
            key, value = line.split(": ", 1)
            open_messages[-1][key].append(ast.literal_eval(f"b{value}").decode() if value[0] == '"' else int(value))
    return open_messages[0]


def one(message, field):
    [value] = message.get(field, [0])
    return value


def any_value(message):
    [(kind, [value])] = one(message, "value").items()
    return [one(it, "string_value") for it in value["values"]] if kind == "array_value" else value


def unique(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


class Dictionary:
    def __init__(self, tables):
        self.tables, self.used = tables, defaultdict(lambda: {0})
        assert len(tables) == 7
        for name, table in tables.items():
            assert len(set(map(repr, table))) == len(table), f"{name} has an entry twice"
            assert name == "link_table" or not table[0]
        assert tables["link_table"] == [{"trace_id": ["\0" * 16], "span_id": ["\0" * 8]}]

    def get(self, table, index):
        self.used[f"{table}_table"].add(index)
        return self.tables[f"{table}_table"][index]

    def text(self, message, field):
        return self.get("string", one(message, f"{field}_strindex"))

    def attributes(self, message):
        found = (self.get("attribute", index) for index in message.get("attribute_indices", []))
        return unique([(self.text(it, "key"), any_value(it)) for it in found])

    def frames(self, index):
        """Of one location, innermost first."""
        location = self.get("location", index)
        mapping = self.get("mapping", one(location, "mapping_index"))
        assert not mapping or one(location, "address") < one(mapping, "memory_limit")
        for line in location["lines"]:
            function = self.get("function", one(line, "function_index"))
            assert self.text(function, "name") == self.text(function, "system_name")
            yield SimpleNamespace(
                name=self.text(function, "name"), file=self.text(function, "filename"), line=one(line, "line"),
                type=self.attributes(location)["profile.frame.type"], location=index,
                mapping=self.text(mapping, "filename"), mapping_attributes=self.attributes(mapping))

    def sample(self, sample):
        stack = self.get("stack", one(sample, "stack_index"))
        frames = [frame for index in stack["location_indices"] for frame in self.frames(index)][::-1]
        return SimpleNamespace(frames=frames, names=tuple(frame.name for frame in frames), value=one(sample, "values"),
                               time=one(sample, "timestamps_unix_nano"), attributes=self.attributes(sample))

    def type(self, profile, field):
        return "/".join(self.text(one(profile, field), part) for part in ("type", "unit"))


def read_profiles(body):
    """The one profile of each resource. A sample's frames are outermost first."""
    request = decode(body)
    dictionary = Dictionary(one(request, "dictionary"))
    profiles = []
    for resource in request["resource_profiles"]:
        scope = one(resource, "scope_profiles")
        profile = one(scope, "profiles")
        assert one(one(scope, "scope"), "name") == "profd"
        profiles.append(SimpleNamespace(
            resource=unique([(one(it, "key"), any_value(it)) for it in one(resource, "resource")["attributes"]]),
            type=dictionary.type(profile, "sample_type"), period_type=dictionary.type(profile, "period_type"),
            period=one(profile, "period"), time=one(profile, "time_unix_nano"),
            duration=one(profile, "duration_nano"), attributes=dictionary.attributes(profile),
            samples=[dictionary.sample(sample) for sample in profile["samples"]]))
    for name, table in dictionary.tables.items():
        assert len(dictionary.used[name]) == len(table), f"{name} has an entry that nothing uses"
    return profiles
