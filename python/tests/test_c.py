"""The C library, from C."""

import re

from conftest import BRAID, ROOT, full, run

from braid import _arrays, _calls, _library, _terms

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "cmd/libbraid/braid.h").read_text(), flags=re.S)
CC = ["cc", "-Wall", "-Wextra", "-Werror", "-pthread", "-I", ROOT / "cmd/libbraid"]


def build(source, program):
    run([*CC, ROOT / source, "-L", BRAID.parent, "-lbraid", f"-Wl,-rpath,{BRAID.parent}", "-o", program])
    return program


def test_the_example_trains_on_two_ranks(tmp_path):
    out = run([BRAID, "run", "-n", 2, "--", build("examples/c/train.c", tmp_path / "train")]).stdout
    assert out.count("2 ranks learned [3 3]") == 2


def test_misuse_gets_errors(tmp_path):
    run([build("cmd/libbraid/testdata/misuse.c", tmp_path / "misuse")])


@full
def test_misuse_and_threads_under_the_race_detector(tmp_path):
    run(["go", "build", "-race", "-buildmode=c-archive", "-o", tmp_path / "libbraid.a", "./cmd/libbraid"], cwd=ROOT, timeout=900)
    run([*CC, "-no-pie", ROOT / "cmd/libbraid/testdata/misuse.c", tmp_path / "libbraid.a", "-o", tmp_path / "misuse"])
    assert "DATA RACE" not in run([tmp_path / "misuse"]).stdout


def test_python_declares_the_headers_functions():
    letters = {"braid_handle": "h", "braid_call": "h", "int64_t": "n", "int": "i", "double": "d", "const char *": "s"}
    declared = {}
    for name, parameters in re.findall(r"^int braid_(\w+)\(([^;]*)\);", HEADER, flags=re.M):
        types = [re.sub(r"\w+$", "", parameter).strip() for parameter in parameters.split(",")]
        declared[name] = "".join(letters.get(kind, "p" if kind.endswith("*") else "?") for kind in types)
    del declared["version"], declared["check_version"]
    assert declared == {name: re.sub("[ob]", "p", form) for name, form in _library._FUNCTIONS.items()}


def test_python_has_the_headers_numbers():
    kinds, ops, types = (re.findall(r"BRAID_(\w+)", body) for body in re.findall(r"enum {(.*?)}", HEADER, flags=re.S)[1:])
    assert [getattr(_terms, kind) for kind in kinds] == list(range(1, len(kinds) + 1))
    assert list(enumerate(ops, 1)) == [(op.value, op.name.upper()) for op in _terms.ReduceOp]
    assert {name.lower(): code for code, name in enumerate(types, 1)} == _arrays.TYPES
    for name, code in re.findall(r"BRAID_(\w+) = (-\d+)", HEADER):
        wanted = {"CANCELLED": "Timeout", "FAILED": ""}.get(name, name.title().replace("_", ""))
        assert type(_calls.failure(int(code))).__name__ == f"{wanted}Error"
    assert f"#define BRAID_VERSION {_library.VERSION}\n" in HEADER
