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
  local packages=(cmake ninja-build libprotozero-dev libfmt-dev libcli11-dev libeigen3-dev libxxhash-dev nlohmann-json3-dev)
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

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
