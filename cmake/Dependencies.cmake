# Header-only libraries: each comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW) # Unpacked files take today's date, so a new release rebuilds what uses it.
endif()

# Defines the interface target oarlock::<name>. `header` lies under `folder` in the archive at `url`.
function(oarlock_header_library name header url folder)
  find_path(OARLOCK_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  set(include_dir ${OARLOCK_${name}_INCLUDE_DIR})
  if(NOT include_dir)
    message(STATUS "${header} is not installed; fetching ${url}")
    FetchContent_Declare(${name} URL ${url} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(include_dir ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(oarlock::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(oarlock::${name} SYSTEM INTERFACE ${include_dir})
endfunction()

oarlock_header_library(fmt fmt/args.h
  https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz include)
target_compile_definitions(oarlock::fmt INTERFACE FMT_HEADER_ONLY)
oarlock_header_library(highway hwy/highway.h
  https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz .)
oarlock_header_library(protozero protozero/pbf_reader.hpp
  https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz include)
oarlock_header_library(json rapidjson/document.h
  https://github.com/Tencent/rapidjson/archive/24b5e7a8b27f42fa16b96fc70aade9106cf7102f.tar.gz include)
oarlock_header_library(xxhash xxhash.h
  https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz .)
oarlock_header_library(cli11 CLI/CLI.hpp
  https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz include)
oarlock_header_library(eigen Eigen/Dense
  https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz . eigen3)

find_package(Threads REQUIRED)
