# A project of its own, since it needs clang and sanitizers, and only the two lowest layers.
cmake_minimum_required(VERSION 3.22)
project(OarlockFuzzers LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(root ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/Dependencies.cmake)

add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(GLOB sources CONFIGURE_DEPENDS ${root}/src/base/*.cc ${root}/src/formats/*.cc)
add_library(readers STATIC ${sources})
target_include_directories(readers PUBLIC ${root}/src)
target_link_libraries(readers PRIVATE oarlock::fmt oarlock::protozero oarlock::json Threads::Threads)

foreach(reader legacy pir anakin weights)
  add_executable(fuzz_${reader} reader_fuzzer.cc)
  target_link_libraries(fuzz_${reader} PRIVATE readers)
  target_compile_definitions(fuzz_${reader} PRIVATE
    OARLOCK_READER=read_${reader} OARLOCK_FIXTURES="${root}/tests/fixtures")
endforeach()
