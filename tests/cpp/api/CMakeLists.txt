# Tests of the public API, through the shared library.
set(api_fixtures ${PROJECT_SOURCE_DIR}/tests/fixtures/api)

file(GLOB api_tests CONFIGURE_DEPENDS *.cc)
add_executable(api_tests ${api_tests})
target_link_libraries(api_tests PRIVATE paddle_inference oarlock_options GTest::gmock GTest::gtest_main)
target_compile_options(api_tests PRIVATE -O0)
target_compile_definitions(api_tests PRIVATE OARLOCK_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_test(NAME api COMMAND api_tests)

# Small programs in the style of each generation. Each exits with 0 if the dense model's answer is right.
function(oarlock_caller name source library)
  add_executable(${name} callers/${source})
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -O0 -Wall $<$<BOOL:${OARLOCK_WARNINGS_AS_ERRORS}>:-Werror>)
  set_target_properties(${name} PROPERTIES ${ARGN})
  add_test(NAME ${name} COMMAND ${name} ${api_fixtures}/dense)
endfunction()

foreach(standard 11 17 20)
  oarlock_caller(caller_2018_cxx${standard} native.cc paddle_inference CXX_STANDARD ${standard})
endforeach()
oarlock_caller(caller_infer infer.cc paddle_inference CXX_STANDARD 11)
oarlock_caller(caller_c plain.c paddle_inference C_STANDARD 99)

# test_custom_operators.py runs this example, which also shows that its header is C++11.
add_executable(custom_operator ${PROJECT_SOURCE_DIR}/examples/custom_operator/custom_operator.cc)
target_link_libraries(custom_operator PRIVATE paddle_inference oarlock_options)
target_compile_options(custom_operator PRIVATE -O0)
set_target_properties(custom_operator PROPERTIES CXX_STANDARD 11)
