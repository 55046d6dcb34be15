find_package(GTest REQUIRED)

# Tests of the layers below the public API, in one program.
file(GLOB_RECURSE engine_tests CONFIGURE_DEPENDS engine/*.cc)
add_executable(engine_tests ${engine_tests})
target_link_libraries(engine_tests PRIVATE oarlock_engine oarlock::protozero GTest::gmock GTest::gtest_main)
target_include_directories(engine_tests PRIVATE engine)
target_compile_options(engine_tests PRIVATE -O0)
target_compile_definitions(engine_tests PRIVATE OARLOCK_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_test(NAME engine COMMAND engine_tests)

# The source of docs/operators.md.
add_executable(list_operators list_operators.cc)
target_link_libraries(list_operators PRIVATE oarlock_engine)
target_compile_options(list_operators PRIVATE -O0)

add_subdirectory(api)
