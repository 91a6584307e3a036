"""Runs the examples of every page, each page in a folder of its own, and follows the links.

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
from test_layout import LAYERS

LLVM_TOOLS = Path(setting("llvm_tools"))
PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")])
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
        needs_torch = any("import torch" in body for _, body, _ in script)
        python = BUILD / "frameworks/bin/python" if needs_torch else sys.executable
        done = run([python, "-c", RUN_PYTHON], folder, input=json.dumps(script))
        assert done.returncode == 0, done.stdout


def anchors_of(page):
    """The names that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in links]


def broken_links(page):
    return [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]


def name_of(page):
    return str(page.relative_to(SOURCE))


# The examples of generated pages are lit tests, or fragments that those cover.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if not p.read_text().startswith("<!-- Generated")], ids=name_of
)
def test_examples_run(page, tmp_path):
    check_page(page.read_text(), name_of(page), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## The `--op`'s name\n[a](#the---ops-name) [b](page.md#b) [c](c.md) [d](#d)")
    assert broken_links(page) == ["page.md#b", "c.md#", "page.md#d"]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_paths_of_the_source_tree_exist(page):
    paths = re.findall(r"`((?:docs|examples|include|lib|test|utils)/[\w./-]+)`", page.read_text())
    assert [path for path in paths if not (SOURCE / path).exists()] == []


def test_the_readme_lists_every_page():
    readme = SOURCE / "README.md"
    listed = {target for target, _ in links_of(readme)}
    assert [name_of(p) for p in PAGES if p != readme and p.resolve() not in listed] == []


def test_the_table_of_layers_is_the_one_that_is_enforced():
    page = (SOURCE / "docs/design/architecture.md").read_text()
    section = page.split("\n## Layers\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\S+)` \| .* \|(.*)\|$", section, re.MULTILINE)
    assert {layer: re.findall(r"`(\S+?)`", used) for layer, used in rows} == LAYERS


def test_generated_pages_are_current():
    script = SOURCE / "utils/generate_docs.py"
    done = run([sys.executable, script, "--check", "--llvm", LLVM_TOOLS.parent], SOURCE)
    assert done.returncode == 0, done.stdout


def test_a_pass_without_an_example_stops_the_generator():
    script = "import generate_docs; generate_docs.example('topos-new')"
    done = run([sys.executable, "-B", "-c", script], SOURCE / "utils")
    assert done.returncode == 1
    assert "--topos-new has no example" in done.stdout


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
