"""Builds the C library and the command into the wheel."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _missing(what: str) -> SystemExit:
    return SystemExit(f"Building braid needs {what}. A wheel that was built elsewhere installs without it.")


def _release(text: str) -> tuple[int, ...]:
    found = re.search(r"^go ?(\d+)\.(\d+)", text, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def _check_tools(root: Path) -> None:
    wanted = _release((root / "go.mod").read_text())
    go = f"Go {wanted[0]}.{wanted[1]} or later"
    if not shutil.which("go"):
        raise _missing(f'{go}, and "go" is not on the PATH; install it from https://go.dev/dl')
    # In the module, this also fetches a newer Go if it may.
    asked = subprocess.run(["go", "env", "GOVERSION", "CC"], cwd=root, capture_output=True, text=True, check=False)
    if asked.returncode:
        raise _missing(f'{go}, and "go env" says: {asked.stderr.strip()}; install it from https://go.dev/dl')
    version, compiler = asked.stdout.splitlines()
    if not version or () < _release(version) < wanted:
        raise _missing(f"{go}, and found {version or 'an older one'}; install it from https://go.dev/dl")
    if not shutil.which(shlex.split(compiler)[0]):
        raise _missing(f'a C compiler, and "{compiler}" is not on the PATH; install gcc or clang, or name one in CC')


def _build(root: Path, package: str, output: Path, release: str, *, shared: bool) -> None:
    mode = ["-buildmode=c-shared"] if shared else []
    flags = f"-ldflags=-s -w -X github.com/braid-ml/braid/internal/cli.release={release}"
    command = ["go", "build", *mode, "-trimpath", "-buildvcs=false", flags, "-o", str(output), package]
    env = os.environ | {"CGO_ENABLED": str(int(shared)), "GOWORK": "off"}
    if subprocess.run(command, cwd=root, env=env, check=False).returncode:
        needs = "Go's modules, which the first build downloads, and the C library's headers (libc6-dev on Debian)"
        raise SystemExit(f'"go build {package}" failed, as shown above. It needs {needs}.')


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        _check_tools(root)
        self._folder = tempfile.TemporaryDirectory()
        library, command = Path(self._folder.name, "libbraid.so"), Path(self._folder.name, "braid")
        _build(root, "./cmd/libbraid", library, self.metadata.version, shared=True)
        _build(root, "./cmd/braid", command, self.metadata.version, shared=False)

        for file in (library, root / "cmd" / "libbraid" / "braid.h"):
            if version == "editable":
                target = root / "python" / "braid" / file.name
                target.unlink(missing_ok=True)  # writing over a loaded library would crash its process
                shutil.copy(file, target)
            else:
                build_data["force_include"][str(file)] = f"braid/{file.name}"
        build_data["shared_scripts"][str(command)] = "braid"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())

    def finalize(self, *_: object) -> None:
        self._folder.cleanup()
