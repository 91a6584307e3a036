"""Runs the examples in README.md and docs/, each page in a folder of its own.

| Block | What happens |
|---|---|
| with `title="NAME"` | it is written to that file |
| `mlir` | it must parse and verify |
| `console` | each `$` command runs, and must print the lines below it; `...` stands for anything |
| `python`, `pycon` | a page's blocks run in order as one script; `pycon` ones as doctests |
| after `<!-- from: PATH -->` | it must be an excerpt of that file |
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from support import BUILD, SOURCE, ToolError, setting, tool

LLVM_TOOLS = Path(setting("llvm_tools"))
PAGES = [*SOURCE.glob("README.md"), *sorted(SOURCE.glob("docs/*/*.md"))]
FENCE = re.compile(
    r"^(?:<!-- from: (?P<origin>\S+) -->\s*\n)?(?P<indent> *)```(?P<language>\w*)"
    r'(?: title="(?P<title>[^"]+)")? *\n(?P<body>.*?)^ *```$',
    re.MULTILINE | re.DOTALL,
)
GAPS = ("...", "// ...", "# ...")

RUN_PYTHON = """
import doctest, json, sys
names = {"__name__": "__main__"}
for language, body, place in json.load(sys.stdin):
    if language == "python":
        exec(compile(body, place, "exec"), names)
        continue
    session = doctest.DocTestParser().get_doctest(body, names, place, place, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    if runner.run(session, clear_globs=False).failed:
        sys.exit(1)
    names.update(session.globs)
"""


class Block(NamedTuple):
    language: str
    body: str
    title: str | None
    origin: str | None
    place: str


def blocks_of(text, name):
    for match in FENCE.finditer(text):
        body = re.sub(f"^{match['indent']}", "", match["body"], flags=re.MULTILINE)
        line = text.count("\n", 0, match.start("body"))
        yield Block(match["language"], body, match["title"], match["origin"], f"{name}:{line}")


def shows(expected, actual):
    """Whether the lines of `actual` are those of `expected`, but for its gaps and white space."""
    lines = [" ".join(line.split()) for line in actual.splitlines() if line.strip()]
    # How many lines may have been matched so far.
    reached = {0}
    for wanted in (" ".join(line.split()) for line in expected.splitlines() if line.strip()):
        if wanted in GAPS:
            reached = set(range(min(reached, default=len(lines) + 1), len(lines) + 1))
            continue
        pattern = re.compile(".*".join(re.escape(part) for part in wanted.split("...")))
        reached = {i + 1 for i in reached if i < len(lines) and pattern.fullmatch(lines[i])}
    return len(lines) in reached


def run(command, folder, **options):
    tools = [BUILD / "bin", Path(sys.executable).parent, LLVM_TOOLS, os.environ["PATH"]]
    return subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": os.pathsep.join(map(str, tools))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def check_console(block, folder):
    parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block.body, flags=re.MULTILINE)
    assert not parts[0], f"{block.place}: a console block starts with a command"
    for command, expected in zip(parts[1::2], parts[2::2], strict=True):
        done = run(["bash", "-c", command], folder, stdin=subprocess.DEVNULL)
        report = f"{block.place}: `{command}` gave status {done.returncode} and\n{done.stdout}"
        assert done.returncode == (1 if "error:" in expected else 0), report
        assert shows(expected, done.stdout), report


def check_page(text, name, folder):
    (folder / "build").symlink_to(BUILD)
    for entry in ("docs", "examples", "test"):
        (folder / entry).symlink_to(SOURCE / entry)

    script = []
    for block in blocks_of(text, name):
        if block.origin:
            whole = (SOURCE / block.origin).read_text()
            assert shows(f"...\n{block.body}...", whole), f"{block.place}: not in {block.origin}"
        if block.title:
            (folder / block.title).write_text(block.body)
        elif block.origin:
            continue
        elif block.language == "mlir":
            tool("topos-opt", "-", stdin=block.body)
        elif block.language == "console":
            check_console(block, folder)
        elif block.language in ("python", "pycon"):
            script.append((block.language, block.body, block.place))
    if script:
        done = run([sys.executable, "-c", RUN_PYTHON], folder, input=json.dumps(script))
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", text))
    for target in re.findall(r"\]\((?!\w+:)([^)#]+)", prose):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"
    # The examples of generated pages are fragments, which the lit tests cover.
    if not text.startswith("<!-- Generated"):
        check_page(text, page.name, tmp_path)


def test_generated_pages_are_current():
    script = SOURCE / "utils/generate_docs.py"
    done = run([sys.executable, script, "--check", "--llvm", LLVM_TOOLS.parent], SOURCE)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "page",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ echo one; echo two\none\n```",
        "```console\n$ echo one; echo two\n...\ntwo\n...\none\n```",
        "```console\n$ false\n```",
        "```console\n$ echo error: none\nerror: none\n```",
        "```mlir\nfunc.func @f(\n```",
        "```python\nx = 1\n```\n```pycon\n>>> x\n2\n```",
        "<!-- from: Makefile -->\n```text\nno such line\n```",
    ],
)
def test_a_wrong_example_is_caught(page, tmp_path):
    with pytest.raises((AssertionError, ToolError)):
        check_page(page, "page", tmp_path)
