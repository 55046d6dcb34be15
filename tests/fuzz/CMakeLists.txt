# Mutation tests, and libFuzzer's targets in a build whose flags allow them (see scripts/fuzz).
set(fixtures ${PROJECT_SOURCE_DIR}/tests/fixtures)
set(cases ${CMAKE_CURRENT_BINARY_DIR}/cases)

file(GLOB archives CONFIGURE_DEPENDS ${fixtures}/operators/*.tar.xz)
foreach(archive ${archives})
  get_filename_component(table ${archive} NAME_WE)
  add_custom_command(OUTPUT ${cases}/${table}.stamp DEPENDS ${archive}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${cases}/${table}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${cases}/${table}
    COMMAND ${CMAKE_COMMAND} -E chdir ${cases}/${table} ${CMAKE_COMMAND} -E tar xf ${archive}
    COMMAND ${CMAKE_COMMAND} -E touch ${cases}/${table}.stamp)
  list(APPEND stamps ${cases}/${table}.stamp)
endforeach()
file(COPY ${fixtures}/formats ${fixtures}/api DESTINATION ${cases})
file(COPY ${fixtures}/formats/small.anakin.bin DESTINATION ${cases}/formats/anakin)

add_library(trials STATIC cases.cc mutation.cc trial.cc ${PROJECT_SOURCE_DIR}/src/cli/npy.cc ${stamps})
target_link_libraries(trials PUBLIC oarlock_engine PRIVATE oarlock::json)
target_include_directories(trials INTERFACE .)
target_compile_options(trials PRIVATE -O0)
target_compile_definitions(trials PRIVATE OARLOCK_CASES="${cases}")

add_executable(mutation_tests mutation_test.cc)
target_link_libraries(mutation_tests PRIVATE trials GTest::gmock GTest::gtest_main)
target_compile_options(mutation_tests PRIVATE -O0)
target_compile_definitions(mutation_tests PRIVATE OARLOCK_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings.txt")
add_test(NAME mutations COMMAND mutation_tests)

if(NOT CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  return()
endif()

# The fuzzer should follow the engine's branches and not the mutator's, which takes as long as a run.
target_compile_options(trials PRIVATE -O1 -fno-sanitize=fuzzer-no-link,undefined)
add_custom_target(fuzzers)

function(oarlock_fuzzer name source library)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE ${library})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

oarlock_fuzzer(model model_fuzzer.cc trials)
foreach(reader legacy pir anakin weights)
  oarlock_fuzzer(${reader} reader_fuzzer.cc oarlock_engine)
  target_compile_definitions(fuzz_${reader} PRIVATE OARLOCK_READER=read_${reader} OARLOCK_FIXTURES="${fixtures}")
endforeach()
