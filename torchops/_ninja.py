"""Runs compilations and a link through ninja. This imports nothing from the package."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import ninja
from filelock import FileLock

# Of an inline function that several objects hold, the linker keeps one copy, which might need AVX.
# So a wide object's functions (t, T, W) and their section groups (n) get its instruction set as a
# suffix. Other code can then reach only the entry points, whose names hold an `Isa` already.
_ISOLATE = (
    "nm --portability $out"
    """ | awk '$$2 ~ /^[tTWn]$$/ && $$1 !~ /3IsaE/ && !seen[$$1]++"""
    """ { print "--redefine-sym=" $$1 "=" $$1 ".$suffix" }'"""
    " | xargs --no-run-if-empty objcopy $out"
)


@dataclass
class Object:
    """One compilation. `compiler` is a command that takes `-MD -MF deps -c source -o object`."""

    source: Path
    compiler: Sequence[str]
    variant: str = ""  # The instruction set, for a source that is built for several.
    folder: str = ""  # Keeps it apart from another build of the same source and variant.
    wide: bool = False  # Whether it uses instructions that some machines lack.


@dataclass
class Target:
    """A shared library or program. `linker` and `link_flags` go before and after the objects."""

    path: Path
    objects: list[Object]
    linker: list[str]
    link_flags: list[str] = field(default_factory=list)


def _ninja_lines(target: Target) -> Iterable[str]:
    def path(value: Path) -> str:
        return str(value).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    def command(words: Sequence[str]) -> str:
        return shlex.join(words).replace("$", "$$")

    for rule, then in [("compile", ""), ("compile_wide", f" && {_ISOLATE}")]:
        yield f"rule {rule}\n  command = $compiler -MD -MF $out.d -c $in -o $out{then}"
        yield "  depfile = $out.d\n  deps = gcc\n  description = $out"
    # A process that is loading the library must never see half of it.
    yield "rule link\n  command = $linker $in -o $out.part $flags && mv $out.part $out"
    yield "  description = $out"
    names = []
    for unit in target.objects:
        folder = Path(unit.folder, unit.variant, unit.source.parent.name)
        names.append(path(folder / f"{unit.source.name}.o"))
        rule = "compile_wide" if unit.wide else "compile"
        yield f"build {names[-1]}: {rule} {path(unit.source)}"
        yield f"  compiler = {command(unit.compiler)}\n  suffix = {unit.variant.lower()}"
    yield f"build {path(target.path.resolve())}: link {' '.join(names)}"
    yield f"  linker = {command(target.linker)}\n  flags = {command(target.link_flags)}"


def run(
    target: Target, work_dir: Path, jobs: int, progress: Callable[[int, int], None] | None = None
) -> None:
    """Brings `target` up to date. Several processes may do so at once.

    With `progress`, nothing is printed. It is told how many steps of how many are done, and what
    the compiler said is the `output` of the CalledProcessError that a failure raises.
    """
    work_dir.mkdir(parents=True, exist_ok=True)
    command = [str(Path(ninja.BIN_DIR, "ninja")), "-j", str(jobs)]
    with FileLock(work_dir / "lock"):
        (work_dir / "build.ninja").write_text("\n".join(_ninja_lines(target)) + "\n")
        if progress:
            _run_with_progress(command, work_dir, progress)
        else:
            subprocess.run(command, cwd=work_dir, check=True, stderr=subprocess.STDOUT)


def _run_with_progress(
    command: list[str], work_dir: Path, progress: Callable[[int, int], None]
) -> None:
    said = []
    with subprocess.Popen(
        command,
        cwd=work_dir,
        env=os.environ | {"NINJA_STATUS": "[%f/%t] "},
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for line in process.stdout or ():
            if steps := re.match(r"\[(\d+)/(\d+)\] ", line):
                progress(int(steps[1]), int(steps[2]))
            else:
                said.append(line)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command, "".join(said))
