# liboarlock_tensorrt.so, which is built only where the CUDA toolkit and TensorRT's headers are found.
# TensorRT_ROOT names a folder whose include/ has them.
find_path(OARLOCK_TENSORRT_INCLUDE_DIR NvInfer.h HINTS ${TensorRT_ROOT} ENV TensorRT_ROOT PATH_SUFFIXES include)
if(OARLOCK_TENSORRT_INCLUDE_DIR AND EXISTS ${OARLOCK_TENSORRT_INCLUDE_DIR}/NvOnnxParser.h)
  find_package(CUDAToolkit 12)
endif()
if(NOT CUDAToolkit_FOUND)
  if(TensorRT_ROOT)
    message(FATAL_ERROR "TensorRT_ROOT needs CUDA 12 or later, and NvInfer.h and NvOnnxParser.h in ${TensorRT_ROOT}/include")
  endif()
  message(STATUS "TensorRT's headers or CUDA were not found, so the TensorRT engine is left out")
  return()
endif()

add_library(oarlock_tensorrt MODULE ${PROJECT_SOURCE_DIR}/src/backends/tensorrt/plugin/plugin.cc)
target_include_directories(oarlock_tensorrt SYSTEM PRIVATE ${OARLOCK_TENSORRT_INCLUDE_DIR})
target_link_libraries(oarlock_tensorrt PRIVATE oarlock_options CUDA::cudart_static)
oarlock_optional_library(oarlock_tensorrt)
