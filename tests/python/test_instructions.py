"""What the compiler made of the kernels. The long run reads the ARM64 build, in build/arm64."""

import json
import platform
import re
from typing import NamedTuple

import pytest
from api_support import BUILD, run

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 code")

# tzcnt is left out: compilers write it for any processor, since the old ones run it as bsf.
BEYOND_SSE2 = re.compile(
    r"""(addsub|hadd|hsub)p[sd] | mov(ddup|s[hl]dup) | lddqu | fisttp\w*                       # SSE3
      | p(abs[bwd]|alignr|h(add|sub)\w+|maddubsw|mulhrsw|shufb|sign[bwd])                      # SSSE3
      | (blendv?|dp)p[sd] | round[ps][sd] | (extract|insert)ps | movntdqa | mpsadbw | packusdw # SSE4
      | p(blend\w+|(extr|insr)[bdq]|mov[sz]x\w+|(max|min)(s[bd]|u[wd])|mul(dq|ld)|hminposuw|test)
      | pcmp(eqq|gtq|[ei]str[im]) | crc32\w* | popcnt | lzcnt | movbe
      | andn | bextr | bls(i|r|msk) | bzhi | pdep | pext | (mul|ror|sar|shl|shr)x              # BMI
      | [vk]\w+                                                                                # AVX, AVX-512
    """,
    re.VERBOSE,
)


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: str


def kernel_objects(build):
    """Return the object files of each instruction set."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if found := re.search(r"-o (\S*oarlock_kernels_(\w+)\.dir\S+)", entry["command"]):
            objects.setdefault(found[2], []).append(build / found[1])
    return objects


def defined_symbols(files, *flags):
    return set(run("nm", "--defined-only", "--format=just-symbols", *flags, *files).stdout.splitlines()) - {
        ""
    }


def disassemble(file, *flags, tool="objdump"):
    """Yield the name and the text of each function."""
    listing = run(tool, "--disassemble", "--no-show-raw-insn", *flags, file).stdout
    pieces = re.split(r"^[0-9a-f]+ <(.+)>:$", listing, flags=re.MULTILINE)
    return zip(pieces[1::2], pieces[2::2], strict=True)


@needs_x86
def test_kernels_give_the_linker_nothing_that_other_code_could_get():
    """The linker keeps one copy of an inline function or a template, whatever it was compiled for."""
    objects = kernel_objects(BUILD)
    assert {"baseline", "avx2"} < objects.keys()
    for isa in objects.keys() - {"baseline"}:
        own = re.compile(rf"_Z(GV)?Z?NK?7oarlock3cpu{len(isa)}{isa}|DW\.ref\.__gxx_personality")
        assert [name for name in defined_symbols(objects[isa], "--extern-only") if not own.match(name)] == []
        assert ".init_array" not in run("readelf", "--sections", "--wide", *objects[isa]).stdout


@needs_x86
def test_only_the_wide_kernels_have_instructions_beyond_sse2():
    wide_objects = [
        file for isa, files in kernel_objects(BUILD).items() if isa != "baseline" for file in files
    ]
    wide_functions = {
        name
        for name, text in disassemble(BUILD / "libpaddle_inference.so")
        if any(map(BEYOND_SSE2.fullmatch, set(re.findall(r":\t(\w+)", text))))
    }
    assert len(wide_functions) > 100
    assert wide_functions - defined_symbols(wide_objects) == set()


def straight_loops(text):
    """Yield the instructions of each loop that has no branch but its last."""
    block = []
    for address, mnemonic, operands in re.findall(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)", text, re.MULTILINE):
        block.append(Instruction(int(address, 16), mnemonic, operands))
        if re.fullmatch(r"b(\.\w+)?|[ct]bn?z", mnemonic):
            target = int(re.search(r"([0-9a-f]+) <", operands)[1], 16)
            if block[0].address <= target <= block[-1].address:
                yield [each for each in block if each.address >= target]
            block = []


@pytest.mark.full
@pytest.mark.skipif(not (BUILD / "arm64").exists(), reason="needs the ARM64 build")
@pytest.mark.parametrize("source", ["products.cc", "dot_products.cc", "depthwise.cc"])
def test_neon_tiles_stay_in_registers(source):
    (file,) = (file for file in kernel_objects(BUILD / "arm64")["baseline"] if file.stem == source)
    loops = [
        (name, loop)
        for name, text in disassemble(file, "--demangle", tool="aarch64-linux-gnu-objdump")
        for loop in straight_loops(text)
        if sum(each.mnemonic in ("fmla", "sdot") for each in loop) >= 8
    ]
    assert len(loops) >= 10
    on_the_stack = re.compile(r"\{?[qv]\d.*\[(sp|x29)")
    assert [name for name, loop in loops if any(on_the_stack.match(each.operands) for each in loop)] == []
