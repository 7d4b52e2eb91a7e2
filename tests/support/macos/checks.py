"""Cross-links the library for an arm64 Mac and reads the result: `make test-macos`.

This shows that the sources compile with Clang and libc++, and that torch's macOS wheel has every
symbol that they need. Nothing is run.
"""

import os
from pathlib import Path

import pytest
from macholib import mach_o
from macholib.MachO import MachO
from macholib.SymbolTable import SymbolTable

from tests.support.workspace import ROOT, python

OUTPUT = ROOT / "build" / "macos" / "package"
DYNAMIC_LOOKUP_ORDINAL = 0xFE


@pytest.fixture(scope="module")
def library():
    torch_folder = Path(os.environ["MACOS_TORCH"])
    python(Path(__file__).with_name("cross_link.py"), torch_folder, OUTPUT)
    return MachO(str(max(OUTPUT.glob("lib/*/libdetops.dylib"), key=os.path.getmtime)))


def test_it_is_a_signed_arm64_library(library):
    (image,) = library.headers
    assert mach_o.CPU_TYPE_NAMES[image.header.cputype] == "ARM64" and image.filetype == "dylib"
    assert mach_o.LC_CODE_SIGNATURE in [command.cmd for command, _, _ in image.commands]


def test_it_needs_only_torch_and_the_system(library):
    needed = {name for _, _, name in library.headers[0].walkRelocatables()}
    others = {name for name in needed if not name.startswith("/usr/lib/")}
    assert others == {"@rpath/libc10.dylib", "@rpath/libtorch_cpu.dylib"}


def test_the_linker_found_every_symbol(library):
    imports = {name: entry.n_desc >> 8 for entry, name in SymbolTable(library).undefsyms}
    assert b"_torch_parallel_for" in imports
    assert [name for name, source in imports.items() if source == DYNAMIC_LOOKUP_ORDINAL] == []
