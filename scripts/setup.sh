# shellcheck shell=bash
# The set-up that the other scripts share. They source it from the repository's root.

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so these are assumed to be installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Installs what the C++ build needs, and any further packages that are named.
install_build_tools() {
  local packages=(cmake ninja-build libprotozero-dev libfmt-dev libcli11-dev libeigen3-dev libxxhash-dev rapidjson-dev
    libstb-dev libyaml-dev)
  if grep -qsx VERSION_CODENAME=jammy /etc/os-release; then
    # Ubuntu 22.04's default compiler and its Highway are too old. CMake downloads a newer Highway.
    packages+=(g++-12 ca-certificates)
    export CC=${CC:-gcc-12} CXX=${CXX:-g++-12}
  else
    packages+=(g++ libhwy-dev)
  fi
  install_packages "${packages[@]}" "$@"
}

# configure_build SOURCE FOLDER [CMAKE ARGUMENTS]: a new folder gets Ninja, and an old one keeps its generator.
configure_build() {
  CMAKE_GENERATOR=Ninja cmake -S "$1" -B "$2" --log-level=WARNING "${@:3}"
}

# Installs what the tests and the linters need, and puts the checkout's virtual environment on the PATH.
install_test_tools() {
  install_build_tools libgtest-dev libgmock-dev python3-dev python3-venv pkg-config
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  if ! cmp -s scripts/requirements.txt .venv/requirements.txt; then
    .venv/bin/pip install -q --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt .venv/
  fi
  export PATH=$PWD/.venv/bin:$PATH
}

# configure_tests FOLDER [CMAKE ARGUMENTS]: a Release build with the tests, in which a warning is an error.
configure_tests() {
  configure_build . "$1" -DCMAKE_BUILD_TYPE=Release -DOARLOCK_BUILD_TESTS=ON -DOARLOCK_WARNINGS_AS_ERRORS=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache || true)" "${@:2}"
}

# The build that scripts/test and scripts/lint share.
configure_main_build() {
  configure_tests build -DOARLOCK_BUILD_PYTHON=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python"
}

# configure_sanitizer FOLDER SANITIZERS: optimises only a little, since these builds are slow enough.
configure_sanitizer() {
  install_build_tools clang libclang-rt-dev libgtest-dev libgmock-dev
  configure_tests "$1" -DCMAKE_BUILD_TYPE=Debug -DOARLOCK_WARNINGS_AS_ERRORS=OFF \
    -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS_DEBUG="-O1 -gline-tables-only" \
    -DCMAKE_CXX_FLAGS="-D_GLIBCXX_ASSERTIONS -fsanitize=$2 -fno-sanitize-recover=all"
}

# The build that scripts/test --full and scripts/fuzz share.
configure_address_sanitizer() {
  configure_sanitizer build/asan fuzzer-no-link,address,undefined
}

# build_corpus FOLDER [NAMES], from $corpus. Four stored answers are faults of Paddle's: see docs/operators.md.
build_corpus() {
  python3 "${corpus:?}/build.py" "$@" && rm -rf "$1"/operators/{split/03,take_along_axis/00}.*
}

# step NAME COMMAND...: runs a check and remembers its failure, so that one run reports every fault.
failed_steps=()
step() {
  local start=$SECONDS
  printf '\n== %s\n' "$1"
  "${@:2}" || failed_steps+=("$1")
  echo "== $1: $((SECONDS - start)) s"
}

finish_steps() {
  if ((${#failed_steps[@]} > 0)); then
    printf 'FAILED: %s\n' "${failed_steps[@]}"
    exit 1
  fi
  echo "$0: everything passed in $SECONDS s"
}

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
