# Header-only libraries: each comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW) # Unpacked files take today's date, so a new release rebuilds what uses it.
endif()

# Notes the files that the packages carry as a library's licence.
function(oarlock_licence name)
  file(GLOB files ${ARGN})
  set_property(GLOBAL APPEND PROPERTY OARLOCK_LIBRARIES ${name})
  set_property(GLOBAL PROPERTY OARLOCK_${name}_LICENCES ${files})
endfunction()

# Installs those into a folder for each library. The further arguments are for `install`.
function(oarlock_install_licences destination)
  get_property(names GLOBAL PROPERTY OARLOCK_LIBRARIES)
  foreach(name ${names})
    get_property(files GLOBAL PROPERTY OARLOCK_${name}_LICENCES)
    install(FILES ${files} DESTINATION ${destination}/${name} ${ARGN})
  endforeach()
endfunction()

# Defines the interface target oarlock::<name>. `header` is in Debian's `package`, and lies under `folder` in the
# archive at `url`.
function(oarlock_header_library name package header url folder)
  find_path(OARLOCK_${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  set(include_dir ${OARLOCK_${name}_INCLUDE_DIR})
  if(NOT include_dir)
    message(STATUS "${header} is not installed; fetching ${url}")
    FetchContent_Declare(${name} URL ${url} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(include_dir ${${name}_SOURCE_DIR}/${folder})
    oarlock_licence(${name} ${${name}_SOURCE_DIR}/[Ll][Ii][Cc][Ee][Nn]* ${${name}_SOURCE_DIR}/COPYING*)
  else()
    oarlock_licence(${name} /usr/share/doc/${package}/copyright)
  endif()
  add_library(oarlock::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(oarlock::${name} SYSTEM INTERFACE ${include_dir})
endfunction()

oarlock_header_library(fmt libfmt-dev fmt/args.h
  https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz include)
target_compile_definitions(oarlock::fmt INTERFACE FMT_HEADER_ONLY)
oarlock_header_library(highway libhwy-dev hwy/highway.h
  https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz .)
oarlock_header_library(protozero libprotozero-dev protozero/pbf_reader.hpp
  https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz include)
oarlock_header_library(json rapidjson-dev rapidjson/document.h
  https://github.com/Tencent/rapidjson/archive/24b5e7a8b27f42fa16b96fc70aade9106cf7102f.tar.gz include)
oarlock_header_library(xxhash libxxhash-dev xxhash.h
  https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz .)
oarlock_header_library(cli11 libcli11-dev CLI/CLI.hpp
  https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz include)
oarlock_header_library(eigen libeigen3-dev Eigen/Dense
  https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz . eigen3)
oarlock_header_library(stb libstb-dev stb_image.h
  https://github.com/nothings/stb/archive/8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55.tar.gz . stb)

# libyaml is linked statically, so that the command needs no more than the C and C++ runtimes. A cross build
# leaves it out unless asked, since the host's copy does not serve there.
find_library(OARLOCK_yaml_LIBRARY libyaml.a)
set(with_yaml ON)
if(CMAKE_CROSSCOMPILING AND NOT OARLOCK_yaml_LIBRARY)
  set(with_yaml OFF)
endif()
option(OARLOCK_WITH_YAML "Let the command read a model's inference.yml" ${with_yaml})
if(NOT OARLOCK_WITH_YAML)
  add_library(oarlock::yaml INTERFACE IMPORTED GLOBAL)
elseif(OARLOCK_yaml_LIBRARY)
  oarlock_header_library(yaml libyaml-dev yaml.h
    https://github.com/yaml/libyaml/archive/refs/tags/0.2.5.tar.gz include)
  target_link_libraries(oarlock::yaml INTERFACE ${OARLOCK_yaml_LIBRARY})
else()
  message(STATUS "libyaml.a is not installed; fetching its source")
  FetchContent_Declare(yaml URL https://github.com/yaml/libyaml/archive/refs/tags/0.2.5.tar.gz SOURCE_SUBDIR src)
  FetchContent_MakeAvailable(yaml)
  oarlock_licence(yaml ${yaml_SOURCE_DIR}/License)
  file(GLOB yaml_sources ${yaml_SOURCE_DIR}/src/*.c)
  add_library(oarlock_yaml STATIC EXCLUDE_FROM_ALL ${yaml_sources})
  target_include_directories(oarlock_yaml SYSTEM PUBLIC ${yaml_SOURCE_DIR}/include)
  target_compile_definitions(oarlock_yaml PRIVATE
    YAML_VERSION_MAJOR=0 YAML_VERSION_MINOR=2 YAML_VERSION_PATCH=5 YAML_VERSION_STRING="0.2.5")
  add_library(oarlock::yaml ALIAS oarlock_yaml)
endif()

find_package(Threads REQUIRED)
