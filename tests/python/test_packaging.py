"""The install tree: as an ordinary prefix, and as the PADDLE_LIB of builds written for Paddle."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from api_support import BUILD, DENSE, ROOT, run

CALLERS = ROOT / "tests" / "cpp" / "api" / "callers"
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed and then moved, since it must not depend on its place."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def check_the_word2vec_example(prefix, tmp_path):
    example = ROOT / "examples" / "word2vec"
    run("cmake", "-S", example, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    sentences = run(tmp_path / "word2vec", example / "model").stdout.splitlines()[-4:]
    assert {sentence.strip() for sentence in sentences} < set((example / "text.txt").read_text().splitlines())
    assert "vocabulary" in run(tmp_path / "word2vec", example / "model", *"abcd", status=1).stderr


def test_the_word2vec_example_builds_with_find_package(prefix, tmp_path):
    check_the_word2vec_example(prefix, tmp_path)


@pytest.mark.skipif(not all(map(shutil.which, ["dpkg-shlibdeps", "file"])), reason="needs dpkg-dev and file")
def test_the_deb_serves_the_example_and_needs_only_the_runtimes(tmp_path):
    run("cpack", "-G", "DEB", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("*.deb")
    needed = run("dpkg-deb", "--field", package, "Depends").stdout.split(", ")
    assert {entry.split()[0] for entry in needed} == {"libc6", "libgcc-s1", "libstdc++6"}
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_the_word2vec_example(tmp_path / "root/opt/oarlock", tmp_path / "example")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_a_c_program_builds_with_pkg_config(prefix, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/oarlock.pc").stdout.split()
    run(CC, CALLERS / "plain.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", tmp_path / "caller")
    run(tmp_path / "caller", DENSE)


def test_the_layout_of_paddle_3_links_by_path(prefix, tmp_path):
    libraries = [f"paddle/lib/lib{name}.so" for name in ("paddle_inference", "phi", "phi_core", "common")]
    libraries += [f"third_party/install/mklml/lib/lib{name}.so" for name in ("mklml_intel", "iomp5")]
    flags = ["-std=c++11", "-Ipaddle/include", f"-Wl,-rpath,{prefix}/paddle/lib"]
    run(CXX, *flags, CALLERS / "infer.cc", *libraries, "-o", tmp_path / "caller", cwd=prefix)
    run(tmp_path / "caller", DENSE)


def test_the_layout_of_2018_links_statically_with_its_checks(prefix, tmp_path):
    (tmp_path / "caller.cc").write_text("""
        #include "paddle/fluid/inference/demo_ci/utils.h"
        #include "paddle/fluid/inference/paddle_inference_api.h"
        #include "paddle/fluid/platform/enforce.h"
        int main(int argc, char** argv) {
          std::vector<std::string> pieces;
          paddle::demo::split("a b c", ' ', &pieces);
          PADDLE_ENFORCE_EQ(pieces.size(), 3UL);
          PADDLE_ENFORCE(paddle::CreatePaddlePredictor(paddle::AnalysisConfig(argv[1])), "no %s", argv[1]);
          try {
            PADDLE_ENFORCE_LT(argc, 2, "too many");
          } catch (const paddle::platform::EnforceNotMet&) {
            return 0;
          }
          return 1;
        }""")
    libraries = ["paddle/fluid/inference/libpaddle_fluid.a", "third_party/install/openblas/lib/libopenblas.a"]
    libraries += ["-Lthird_party/install/zlib/lib", "-lsnappystream", "-lsnappy"]
    run(
        CXX,
        "-std=c++11",
        "-I.",
        tmp_path / "caller.cc",
        *libraries,
        "-pthread",
        "-o",
        tmp_path / "caller",
        cwd=prefix,
    )
    run(tmp_path / "caller", DENSE)


def test_the_library_exports_only_the_api_and_needs_only_the_runtimes(prefix):
    library = prefix / "lib" / "libpaddle_inference_c.so"
    symbols = run("nm", "-D", "-C", "--defined-only", "--format=just-symbols", library).stdout.splitlines()
    public = (
        r"PD_|((typeinfo|typeinfo name|vtable) for )?paddle(_infer)?::"
        r"|oarlock::(create_predictor|register_operator)"
    )
    assert [symbol for symbol in symbols if not re.match(public, symbol)] == []

    declared = re.findall(
        r"\b(PD_\w+)\(", "".join(path.read_text() for path in prefix.glob("include/pd_*.h"))
    )
    assert set(declared) == {symbol for symbol in symbols if symbol.startswith("PD_")}

    needed = re.findall(r"NEEDED.*\[(?:lib|(?=ld))([a-z+_]+)", run("readelf", "-d", library).stdout)
    assert {"c"} <= set(needed) <= {"c", "m", "stdc++", "gcc_s", "pthread", "dl", "ld"}


def test_the_installed_command_runs(prefix):
    assert run(prefix / "bin" / "oarlock", "--version").stdout.startswith("oarlock 0.")


@pytest.mark.skipif(not Path("/usr/share/doc/libfmt-dev/copyright").exists(), reason="needs Debian's fmt")
def test_the_licences_of_the_libraries_are_installed(prefix):
    assert "Permission is hereby granted" in (prefix / "share/doc/oarlock/fmt/copyright").read_text()


def test_cpack_makes_an_archive_with_its_links(tmp_path):
    run("cpack", "-G", "TGZ", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        links = {member.name.partition("/")[2]: member.linkname for member in archive}
    assert links["paddle/lib/libpaddle_fluid.so"] == "../../lib/libpaddle_inference.so"
