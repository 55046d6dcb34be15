if(CMAKE_CROSSCOMPILING)
  # The system's GoogleTest is built for the host.
  set(OARLOCK_GOOGLETEST_SOURCE /usr/src/googletest CACHE PATH "GoogleTest's source, for a cross build")
  set(INSTALL_GTEST OFF)
  add_subdirectory(${OARLOCK_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  foreach(library gtest gtest_main gmock)
    target_compile_options(${library} PRIVATE -O0)
    if(NOT TARGET GTest::${library})
      add_library(GTest::${library} ALIAS ${library})
    endif()
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()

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
add_subdirectory(../fuzz fuzz)
add_subdirectory(allocation)
add_subdirectory(../cuda cuda)
