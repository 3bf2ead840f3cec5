"""scripts/check-includes, which guards the direction of the layers and forbids circles."""

import pytest
from harness import TOP, run


@pytest.mark.parametrize("source, header, allowed", [
    ("daemon/query/a.c", '"daemon/store/x.h"', True),
    ("daemon/store/a.c", '"daemon/query/x.h"', False),
    ("daemon/store/a.c", '"../query/x.h"', False),
    ("cli/a.c", '"daemon/store/x.h"', False),
    ("daemon/collect/a.c", "<bpf/libbpf.h>", True),
    ("daemon/main.c", "<bpf/libbpf.h>", False),
    ("daemon/collect/a.c", '"bpf/unwind/x.h"', True),
    ("daemon/symbols/a.c", '"bpf/unwind/x.h"', False),
    ("daemon/query/a.c", "<sqlite3.h>", False),
])
def test_includes_point_one_way(tmp_path, source, header, allowed):
    for name in ("daemon/store/x.h", "daemon/query/x.h", "bpf/unwind/x.h", source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#include {header}\n" if name == source else "")
    result = run([TOP / "scripts/check-includes", tmp_path], check=False)
    assert result.returncode == (0 if allowed else 1)
    assert (f"{source}:1: " in result.stderr) != allowed


FUNCTION = "int {}(void)\n{{\n\treturn {};\n}}\n".format


@pytest.mark.parametrize("files, circle", [
    ({"a.c": '#include "lib/b.h"\n', "a.h": "", "b.c": '#include "lib/a.h"\n', "b.h": ""}, True),
    ({"a.c": FUNCTION("a", "b()"), "b.c": FUNCTION("b", "c()"), "c.c": FUNCTION("c", "a()")}, True),
    ({"a.c": FUNCTION("a", "table[0]"), "b.c": "const void *table[] = { a };\n"}, True),
    ({"a.c": FUNCTION("a", "b()"), "b.c": FUNCTION("b", '*"a()" /* a() */ + x.a')}, False),
    ({"a.c": '#include "lib/a.h"\n' + FUNCTION("a", "a()"), "a.h": "int a(void);\n"}, False),
])
def test_files_that_include_or_call_each_other_are_a_circle(tmp_path, files, circle):
    (tmp_path / "lib").mkdir()
    for name, text in files.items():
        (tmp_path / "lib" / name).write_text(text)
    result = run([TOP / "scripts/check-includes", tmp_path], check=False)
    assert (result.returncode, "a circle: lib/" in result.stderr) == (int(circle), circle)
