cmake_minimum_required(VERSION 3.22)
project(Oarlock VERSION 0.1.0 LANGUAGES C CXX)

option(OARLOCK_BUILD_TESTS "Build the C++ tests" OFF)
option(OARLOCK_BUILD_PYTHON "Build the Python package" OFF)
option(OARLOCK_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Engine.cmake)
include(cmake/Api.cmake)
include(cmake/Install.cmake)

if(OARLOCK_BUILD_PYTHON)
  include(cmake/Python.cmake)
endif()

include(cmake/Gpu.cmake)

if(OARLOCK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
