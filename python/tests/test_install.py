"""Installs a copy of the checkout into fresh environments, as a user would. pip needs its index, for hatchling and NumPy."""

import importlib.metadata
import os
import re
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT, full, run

import braid

# What conftest has set, and what would lead a program back to the checkout.
CLEAN = ["env", "-u", "PYTHONPATH", "-u", "BRAID_LIBRARY"]
PIP = [*CLEAN, sys.executable, "-m", "pip"]
BUILD_TIMEOUT = 600  # with a cold cache, Go compiles everything twice


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Is a repository of the working tree, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run(["git", *command], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source], BUILD_TIMEOUT)
    (built,) = folder.iterdir()
    return built


def install(folder, *what, cwd=None, env=None):
    """Returns the bin folder of a new virtual environment."""
    venv.create(folder / "venv", symlinks=True)
    run([*PIP, "--python", folder / "venv" / "bin" / "python", "install", "--no-compile", *what], BUILD_TIMEOUT, env, cwd=cwd)
    return folder / "venv" / "bin"


def use(scripts, *command, check=True):
    """Runs a command with nothing on the PATH but the environment, so without Go."""
    return run([*CLEAN, f"PATH={scripts}", *command], cwd=scripts.parents[1], check=check)


def check_readme(scripts):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (scripts.parents[1] / "train.py").write_text(example)
    assert use(scripts, "python", "train.py").stdout.splitlines()[-1] == "[3. 3.]"
    assert use(scripts, "braid", "run", "-n", 2, "--", "python", "train.py").stdout.count("[3. 3.]") == 2


def path_without_go():
    return os.pathsep.join(folder for folder in os.get_exec_path() if not Path(folder, "go").exists())


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"), wheel, env={"PATH": path_without_go()})


def test_wheel_contents(wheel, source, installed):
    assert re.fullmatch(rf"braid-{braid.__version__}-py3-none-(?!any)\w+\.whl", wheel.name)
    stem = f"braid-{braid.__version__}"
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        assert {name.split("/")[0] for name in names} == {"braid", "_braid_backend.py", f"{stem}.data", f"{stem}.dist-info"}
        assert {"braid/py.typed", "braid/torch/distributed.py"} <= names
        assert archive.read("braid/braid.h") == (ROOT / "cmd" / "libbraid" / "braid.h").read_bytes()
        assert re.findall(r"Requires-Dist: (\w+)", archive.read(f"{stem}.dist-info/METADATA").decode()) == ["numpy"]
        for name in ("braid/libbraid.so", f"{stem}.data/scripts/braid"):
            image = archive.read(name)
            assert bytes(source) not in image
            assert b"\0.debug_info\0" not in image
    assert "CGO_ENABLED=0" in run(["go", "version", "-m", installed / "braid"]).stdout


def test_wheel_runs_the_readme_without_go(installed):
    check_readme(installed)


def test_git_url_runs_the_readme(source, tmp_path):
    check_readme(install(tmp_path, f"git+{source.as_uri()}"))


@full
def test_checkout_runs_the_readme(source, tmp_path):
    check_readme(install(tmp_path, ".", cwd=source))


@full
def test_sdist_runs_the_readme(source, tmp_path):
    pytest.importorskip("build", reason="the package build is not installed")
    run([*CLEAN, sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, source])
    check_readme(install(tmp_path, *tmp_path.glob("*.tar.gz")))


@full
def test_editable_runs_the_readme_and_follows_edits(source, tmp_path):
    checkout = shutil.copytree(source, tmp_path / "checkout")
    scripts = install(tmp_path, "--editable", checkout)
    check_readme(scripts)
    (checkout / "python" / "braid" / "added.py").write_text("print('added')")
    assert use(scripts, "python", "-c", "import braid.added").stdout == "added\n"


@pytest.mark.parametrize(
    ("lack", "message"),
    [("go", r'needs Go 1\.\d+ or later, and "go" is not on the PATH; install'), ("compiler", "needs a C compiler.*install gcc or clang")],
)
def test_build_says_what_to_install(source, tmp_path, lack, message):
    pytest.importorskip("hatchling", reason="hatchling is not installed")
    setting = f"PATH={tmp_path}" if lack == "go" else "CC=no-such-compiler"
    ended = run([*CLEAN, setting, sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=False)
    assert ended.returncode
    assert re.search(message, ended.stdout), ended.stdout
    assert "Traceback" not in ended.stdout


DAMAGE = {
    "missing": None,
    "empty": lambda _: b"",
    "cut early": lambda image: image[:4096],
    "cut late": lambda image: image[: len(image) * 9 // 10],
    "another library": lambda _: Path(sys.executable).read_bytes(),
    "another processor": lambda image: image[:18] + b"\x02\x00" + image[20:],
    "another version": lambda image: re.sub(rb"(libbraid version )\d", rb"\g<1>0", image),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_unusable_library_is_an_import_error(installed, damage):
    (library,) = installed.parent.glob("lib/*/site-packages/braid/libbraid.so")
    kept = library.rename(library.with_suffix(".kept"))
    try:
        if DAMAGE[damage]:
            library.write_bytes(DAMAGE[damage](kept.read_bytes()))
        ended = use(installed, "python", "-c", "import braid; braid.init()", check=False)
    finally:
        kept.replace(library)
    assert re.search(r"ImportError: .*libbraid\.so.*install braid again", ended.stdout), ended


UNCHANGED_SCRIPT = """
import os, sys
import torch, torch.distributed as dist

assert "braid" not in sys.modules
def init():
    dist.init_process_group("braid", store=dist.HashStore(), rank=0, world_size=1)

os.environ["BRAID_LIBRARY"] = "missing.so"
try:
    init()
except ImportError as error:
    print(error)
del os.environ["BRAID_LIBRARY"]
dist.distributed_c10d._world.group_count = 0
init()
dist.all_reduce(torch.ones(1))
print("summed by", dist.group.WORLD.name())
"""


@pytest.fixture(scope="module")
def beside_torch(wheel, tmp_path_factory):
    """Returns a function that runs a script with this environment's PyTorch, and the wheel."""
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("PyTorch is not installed")
    if tuple(map(int, version.split(".")[:2])) < (2, 5):
        pytest.skip(f"PyTorch {version} loads no entry points")
    folder = tmp_path_factory.mktemp("target")
    run([*PIP, "install", "--no-deps", "--no-compile", "--target", folder, wheel])
    return lambda script: run([*CLEAN, f"PYTHONPATH={folder}", sys.executable, "-c", script], cwd=folder).stdout


def test_torch_finds_the_backend_by_itself(beside_torch):
    assert re.search(r"missing\.so.*unset BRAID_LIBRARY.*\nsummed by braid\n", beside_torch(UNCHANGED_SCRIPT))


@full
def test_importing_braid_torch_first_is_quiet(beside_torch):
    assert beside_torch("import braid.torch, torch; print(torch.distributed.Backend.BRAID)") == "braid\n"
