"""topos-run reads a file as the format's own library does, however it is spelled."""

import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from support import DTYPES, ToolError, load, tensor_type, tool

DATA = bytes([0, 1, 2, 1, 0, 60, 1, 0]) * 8


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_read_as(expected, flags):
    types = ", ".join(map(tensor_type, expected))
    arguments = (
        f'%{i}: {tensor_type(x)} {{topos.parameter = "é/{i}"}}' for i, x in enumerate(expected)
    )
    results = ", ".join(f"%{i}" for i in range(len(expected)))
    module = (
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{ return {results} : {types} }}"
    )
    tool("topos-run", "-", "--engine=interpreter", "--output=out{}.npy", *flags, stdin=module)
    for position, array in enumerate(expected):
        found = load(Path(f"out{position}.npy"))
        np.testing.assert_array_equal(found, array, strict=True)
        assert found.dtype != bool or found.view(np.uint8).max() == 1


def write_npy(path, header):
    Path(path).write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + DATA
    )


def assert_read_as_numpy_does(headers):
    expected = []
    for position, header in enumerate(headers):
        write_npy(f"{position}.npy", header)
        with warnings.catch_warnings(action="ignore"):
            array = np.load(f"{position}.npy")
        expected.append(array.astype(array.dtype.newbyteorder("=")))
    assert_read_as(expected, [f"--input={position}.npy" for position in range(len(headers))])


def with_type(descr):
    return f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': (2, 3)}}"


def test_every_name_of_a_type():
    names = [name for name, kind in np.sctypeDict.items() if np.dtype(kind) in DTYPES.values()]
    codes = [*"?bBhHiIlLqQnNpPefd", "b1", "u2", "f8", "f04"]
    names += [order + code for order in ("", *"<>=|") for code in codes]
    names += ["1f4", "(1,1)>i2", "()f4", ("<f4", ()), (">f4", (1,))]
    assert_read_as_numpy_does([with_type(name) for name in names])


def test_the_header_is_any_python_literal():
    assert_read_as_numpy_does(
        [
            "\t {\r\n 'shape' : ( 2 , 3 , ) , # rows\n'fortran_order':True,\f'descr':'<i2',} #\n",
            "{u'descr': U'<f4', r'fortran_order': (False), '''shape''': (2L, 3 L)}",
            r"{'\x64escr': '\74\u0066' '4', " + '"""fortran_order""": False, "shape": ()}',
            "({'descr': 'u1', 'fortran_order': False, \\\n 'shape': (+2, 0x2, 0o2, 0b1_0, (1))})",
            "{'descr': 'f8', 'descr': 'i1', 'fortran_order': True, 'shape': (00, 3)}",
        ]
    )


@pytest.mark.parametrize("descr", ["2f4", "11f4", ("<f4", (2,)), "f4,f4", "<f16", "", 4])
def test_a_type_of_several_elements_is_not_taken_for_one(descr):
    write_npy("0.npy", with_type(descr))
    with pytest.raises(ToolError, match=r"is not bool|records|not a type"):
        assert_read_as([np.ones((2, 3), np.float32)], ["--input=0.npy"])


FIELDS = '"dtype":"I16","shape":[32],"data_offsets":[0,64]'
EMPTY = '"é/1":{"dtype":"F64","shape":[0,3],"data_offsets":[64,64]}'
HEADERS = {
    "spaces": f' \r\n\t{{ "é/0" : {{{FIELDS}}} }}\n ',
    "escapes": f'{{"\\u00e9\\/0":{{{FIELDS}}}}}',
    "null metadata": f'{{"__metadata__":null,"é/0":{{{FIELDS}}}}}',
    "other fields": f'{{"é/0":{{{FIELDS},"note":{"[" * 100}1e9{"]" * 100}}}}}',
    "empty array": f'{{{EMPTY},"é/0":{{{FIELDS}}}}}',
    "repeated name": f'{{"é/0":{{{FIELDS.replace("I16", "U16")}}},"é/0":{{{FIELDS}}}}}',
    "fields by position": '{"é/0":[{"I16":null},[32],[0,64]]}',
    "bool": '{"é/0":{"dtype":"BOOL","shape":[64],"data_offsets":[0,64]}}',
}


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_safetensors_headers(header):
    Path("p").write_bytes(struct.pack("<Q", len(header.encode())) + header.encode() + DATA)
    expected = [array for _, array in sorted(safetensors.numpy.load_file("p").items())]
    assert_read_as(expected, ["--parameters=p"])


NAME = r"é\0Ab\1B[31m\C2\9B\FF\E2\80\AE.py"


def test_a_location_stays_on_its_row_of_the_profile():
    module = f"""func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {{
      %y = topos.mul %x, %x : tensor<3xf32> loc("{NAME}":1:2)
      return %y : tensor<3xf32>
    }}"""
    printed = tool("topos-run", "-", "--profile", "--input=3xf32=1", stdin=module)
    _result, _heading, row, _total = printed.splitlines()
    assert row.endswith(f"  {NAME}:1:2")


def test_an_error_has_no_control_bytes():
    module = r'func.func @"a\1B[2J\0D\07"(%x: f32) { return }'
    with pytest.raises(ToolError, match=r"@a\\1B\[2J\\0D\\07 needs 1 --input"):
        tool("topos-run", "-", stdin=module)
