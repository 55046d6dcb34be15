# The engine: an object library for each layer, gathered in the static library oarlock_engine.

# What all of the project's own C++ is compiled with.
add_library(oarlock_options INTERFACE)
target_include_directories(oarlock_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(oarlock_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  # g++ 12 reports these in the standard library's own code (bugs 105329 and 104165).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread>
  $<$<BOOL:${OARLOCK_WARNINGS_AS_ERRORS}>:-Werror>
  -ffunction-sections -fdata-sections
  # Results must not depend on where the compiler chooses to fuse a multiply and an add.
  -ffp-contract=off)
target_link_libraries(oarlock_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Every object file of the engine, for libraries that must contain them all.
set(OARLOCK_ENGINE_OBJECTS "")

# A layer is every source under src/<folder>. Code that only describes a model is compiled at a lower level,
# which halves the build and costs nothing in a run.
function(oarlock_layer folder level)
  string(MAKE_C_IDENTIFIER oarlock_${folder} target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/cpu/kernels/|/plugin/")
  if(NOT sources)
    return()
  endif()
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE oarlock_options ${ARGN})
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${level}>)
  set(OARLOCK_ENGINE_OBJECTS ${OARLOCK_ENGINE_OBJECTS} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

oarlock_layer(base -O2 oarlock::fmt)
oarlock_layer(formats -O2 oarlock::protozero oarlock::json)
oarlock_layer(graph -O2)
oarlock_layer(operators -O1 oarlock::eigen oarlock::xxhash)
set_source_files_properties(
  ${PROJECT_SOURCE_DIR}/src/operators/detection/nms.cc
  ${PROJECT_SOURCE_DIR}/src/operators/detection/regions.cc
  ${PROJECT_SOURCE_DIR}/src/operators/detection/suppression.cc
  ${PROJECT_SOURCE_DIR}/src/operators/detection/warping.cc
  ${PROJECT_SOURCE_DIR}/src/operators/sequences/loops.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
set_source_files_properties(
  ${PROJECT_SOURCE_DIR}/src/operators/linalg/elimination.cc
  ${PROJECT_SOURCE_DIR}/src/operators/linalg/fourier.cc
  ${PROJECT_SOURCE_DIR}/src/operators/math/grouping.cc
  ${PROJECT_SOURCE_DIR}/src/operators/math/sorting.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
oarlock_layer(passes -O2)
oarlock_layer(backends -O2 oarlock::protozero oarlock::xxhash)
file(GLOB describing_sources ${PROJECT_SOURCE_DIR}/src/backends/onnx/*.cc ${PROJECT_SOURCE_DIR}/src/backends/tensorrt/*.cc)
set_source_files_properties(${describing_sources} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
# The CUDA backend's kernels are text that NVRTC compiles, and its own code only plans and launches them.
file(GLOB cuda_sources ${PROJECT_SOURCE_DIR}/src/backends/cuda/*.cc)
set_source_files_properties(${cuda_sources} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
set(cuda_kernels "")
foreach(name scalars elements lines networks)
  set(file ${PROJECT_SOURCE_DIR}/src/backends/cuda/kernels/${name}.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(APPEND cuda_kernels "${text}")
endforeach()
file(CONFIGURE OUTPUT generated/cuda_kernels.inc CONTENT "R\"kernels(@cuda_kernels@)kernels\"\n" @ONLY)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/backends/cuda/device.cc
  PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
# These have loops to vectorise: over indices, and over the weights of merged layers while a model loads.
set_source_files_properties(
  ${PROJECT_SOURCE_DIR}/src/graph/build_indexing.cc
  ${PROJECT_SOURCE_DIR}/src/backends/reference/movement.cc
  ${PROJECT_SOURCE_DIR}/src/backends/reference/networks.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
oarlock_layer(runtime -O2)
include(${CMAKE_CURRENT_LIST_DIR}/Kernels.cmake)

add_library(oarlock_engine STATIC ${OARLOCK_ENGINE_OBJECTS})
target_link_libraries(oarlock_engine PUBLIC oarlock_options)
