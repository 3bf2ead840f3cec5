"""profctl accepts every command line in the manual and in its own help, and links lead somewhere."""

import os
import pty
import re
import socket
from pathlib import Path

import pytest

from harness import TOP
from manual import CODE_BLOCK, PAGES, arguments, command_lines, shown

PATH_OPTIONS = {"-o", "--output", "--file", "--socket", "--token-file", "--ca-file", "--cursor"}


def harmless(words, directory, address):
    """The same command line, with its files in `directory`, its servers at `address` and no job."""
    if "run" in words and "--" in words:
        words = [*words[:words.index("--")], "--", "true"]
    words = [part for word in words
             for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for option, word in zip(["", *words], words):
        if option in PATH_OPTIONS and word != "-":
            yield directory / Path(word).name
        elif option == "--listen":
            yield address
        else:
            yield re.sub(r"(?<=://)[^/]+", address, word)


@pytest.fixture
def refused(profctl, tmp_path):
    """Gives the lines that profctl takes for wrong usage, with what it said. There is no daemon."""
    env = {"PROFD_SOCKET": tmp_path / "none.sock", "HOME": tmp_path, "XDG_STATE_HOME": tmp_path,
           "STATE_DIRECTORY": None, "DEBUGINFOD_URLS": None, "no_proxy": "*", "TERM": "xterm"}

    def run(words):
        ours, theirs = pty.openpty()  # The browser needs a terminal.
        try:
            return profctl(*words, env=env, cwd=tmp_path, stdin=theirs, stdout=theirs, check=False,
                           timeout=60)
        finally:
            os.close(ours)
            os.close(theirs)

    def check(lines):
        results = {line: run(harmless(arguments(line), tmp_path, address)) for line in lines}
        return {line: r.stderr for line, r in results.items() if r.returncode not in (0, 1)}

    # Bound and not listening, so nothing can connect to this port or serve on it.
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = "%s:%d" % port.getsockname()
        yield check


def test_a_mistake_would_be_found(refused):
    page = "```\n$ sudo profctl top \\\n  --sinse 1h | head\nprofctl top -k  # --fine\n```\n"
    assert len(shown(page)) == 2
    assert ["--sinse" in said for said in refused(shown(page)).values()] == [True]


def test_the_manual_shows_valid_command_lines(refused):
    lines = {line for page in PAGES for line in shown(page.read_text())}
    assert len(lines) >= 40
    assert refused(lines) == {}


def test_every_command_has_valid_examples(profctl, refused):
    overview = profctl("--help").stdout
    commands = re.findall(r"^  (\w+)", overview.split("Commands:\n")[1].split("\n\n")[0], re.M)
    assert len(commands) >= 20
    lines = []
    for command in commands:
        examples = command_lines(profctl(command, "--help").stdout.partition("Examples:")[2])
        assert examples, f"profctl {command} --help has no example"
        lines += examples
    assert refused(lines) == {}


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_relative_links_resolve():
    links = [(page, link) for page in PAGES
             for link in re.findall(r'(?:\]\(|\b(?:src|href)=")(?!\w+:)([^)"\s]+)',
                                    re.sub(r"`[^`\n]*`", "", prose(page)))]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.relative_to(TOP)}: {link}")
    assert len(links) >= 10 and broken == []


def test_the_package_and_the_changelog_have_this_version():
    version = (TOP / "VERSION").read_text().strip()
    assert (TOP / "debian/changelog").read_text().startswith(f"profd ({version}) ")
    assert f"\n## {version}\n" in (TOP / "CHANGELOG.md").read_text()
