"""Sessions with topos-lsp-server, as an editor holds them."""

import json
import re

import pytest

from support import bytecode, tool

URI = "file:///m.mlir"
MODULE = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = topos.neg %x : tensor<2xf32>
  return %y : tensor<2xf32>
}"""


def session(*messages, flags=()):
    """What the server answers to `messages`."""
    start = {"id": 0, "method": "initialize", "params": {"capabilities": {}}}
    everything = [start, *messages, {"id": -1, "method": "shutdown"}, {"method": "exit"}]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in everything]
    frame = "{1}\n// -----\n" if flags else "Content-Length: {0}\r\n\r\n{1}"
    stream = "".join(frame.format(len(body), body) for body in bodies)
    answers = re.split(
        r"Content-Length: \d+\r\n\r\n", tool("topos-lsp-server", *flags, stdin=stream)
    )
    return [json.loads(answer) for answer in answers[2:-1]]


def opening(text):
    document = {"uri": URI, "languageId": "mlir", "version": 1, "text": text}
    return {"method": "textDocument/didOpen", "params": {"textDocument": document}}


def edit(line, first, last, text):
    span = {"start": {"line": line, "character": first}, "end": {"line": line, "character": last}}
    changes = [{"range": span, "text": text}]
    parameters = {"textDocument": {"uri": URI, "version": 2}, "contentChanges": changes}
    return {"method": "textDocument/didChange", "params": parameters}


def diagnostics(*messages, **options):
    """What the editor is left showing."""
    return session(*messages, **options)[-1]["params"]["diagnostics"]


@pytest.mark.parametrize("flags", [[], ["--lit-test"]])
def test_diagnostics_follow_edits(flags):
    assert diagnostics(opening(MODULE), flags=flags) == []
    (error,) = diagnostics(opening(MODULE), edit(1, 13, 16, "negate"), flags=flags)
    assert "topos.negate" in error["message"]


def test_nesting_past_the_limit_is_a_diagnostic():
    (error,) = diagnostics(opening("\n#a = " + "[" * 10_000_000))
    assert "nest deeper than the limit of 256" in error["message"]
    assert error["range"]["start"] == {"line": 1, "character": 5 + 256}


def test_edits_cross_the_limit_and_come_back():
    messages = [opening(MODULE), edit(0, 0, 0, "[" * 200), edit(0, 0, 0, "[" * 200)]
    assert "limit of 256" in diagnostics(*messages)[0]["message"]
    outline = {"id": 1, "method": "textDocument/documentSymbol"}
    outline["params"] = {"textDocument": {"uri": URI}}
    *_, published, symbols = session(*messages, edit(0, 0, 400, ""), outline)
    assert published["params"]["diagnostics"] == []
    assert [symbol["name"] for symbol in symbols["result"]] == ["f"]


def test_bytecode_is_shown_as_text_within_the_limit(tmp_path):
    def convert(depth):
        path = tmp_path / "m.mlirbc"
        path.write_bytes(bytecode(f"module attributes {{a.b = {'[' * depth}{']' * depth}}} {{}}"))
        method = "mlir/convertFromBytecode"
        return session({"id": 1, "method": method, "params": {"uri": path.as_uri()}})[0]

    assert "[[[]]]" in convert(3)["result"]["output"]
    assert "limit of 256" in convert(300)["error"]["message"]
