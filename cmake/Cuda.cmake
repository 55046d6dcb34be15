# liboarlock_cuda.so, which is built only where CUDA's, cuBLASLt's and cuDNN's files are found. It needs no nvcc, so
# NVIDIA's wheels serve as well as the toolkit. CUDAToolkit_ROOT and CUDNN_ROOT name other places.
set(cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} ${CUDNN_ROOT} /usr/local/cuda /usr/local/nvidia)
if(Python_SITELIB)
  file(GLOB wheels ${Python_SITELIB}/nvidia/*)
  list(APPEND cuda_roots ${wheels})
endif()

set(cuda_includes "")
foreach(header cuda.h nvrtc.h cublasLt.h cudnn.h crt/host_defines.h)
  string(MAKE_C_IDENTIFIER OARLOCK_${header} found)
  find_path(${found} ${header} HINTS ${cuda_roots} PATH_SUFFIXES include)
  if(NOT ${found} OR CMAKE_CROSSCOMPILING)
    message(STATUS "${header} was not found, so the CUDA backend is left out")
    return()
  endif()
  list(APPEND cuda_includes ${${found}})
endforeach()

# An older toolkit must not fail the whole build.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${cuda_includes})
check_cxx_source_compiles("#include <cuda.h>\n#include <cudnn_version.h>
  static_assert(CUDA_VERSION >= 12010 && CUDNN_VERSION >= 90500); int main() {}" OARLOCK_CUDA_IS_RECENT)
unset(CMAKE_REQUIRED_INCLUDES)
if(NOT OARLOCK_CUDA_IS_RECENT)
  message(STATUS "The CUDA backend needs CUDA 12.1 and cuDNN 9.5 or later, and is left out")
  return()
endif()

# The tests link the same objects to a simulator.
file(GLOB cuda_plugin_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cuda/plugin/*.cc)
add_library(oarlock_cuda_objects OBJECT ${cuda_plugin_sources})
target_include_directories(oarlock_cuda_objects SYSTEM PUBLIC ${cuda_includes})
target_compile_options(oarlock_cuda_objects PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(oarlock_cuda_objects PUBLIC oarlock_options)

# A wheel has only the name with a version. The driver comes first, so that loading fails at once without one.
set(cuda_libraries "")
foreach(names "cuda;libcuda.so.1" "nvrtc;libnvrtc.so.13;libnvrtc.so.12" "cublasLt;libcublasLt.so.13;libcublasLt.so.12"
    "cudnn;libcudnn.so.9")
  list(GET names 0 name)
  find_library(OARLOCK_${name}_LIBRARY NAMES ${names} HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib lib64/stubs lib/stubs)
  list(APPEND cuda_libraries ${OARLOCK_${name}_LIBRARY})
endforeach()
if(cuda_libraries MATCHES NOTFOUND)
  message(STATUS "Some of CUDA's libraries were not found, so liboarlock_cuda.so is left out: ${cuda_libraries}")
  return()
endif()

# As a flag, the driver adds nothing to the search path, where its stub would hide the real one.
list(TRANSFORM cuda_libraries PREPEND -Wl, AT 0)
add_library(oarlock_cuda MODULE)
target_link_libraries(oarlock_cuda PRIVATE oarlock_cuda_objects ${cuda_libraries})
target_link_options(oarlock_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(oarlock_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
oarlock_optional_library(oarlock_cuda)
