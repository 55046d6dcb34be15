# liboarlock_cuda_simulated.so: the CUDA plug-in's own objects, with a simulator in place of NVIDIA's libraries.
if(NOT TARGET oarlock_cuda_objects)
  return()
endif()

file(GLOB simulator_sources CONFIGURE_DEPENDS *.cc)
add_library(oarlock_cuda_simulated MODULE ${simulator_sources})
target_link_libraries(oarlock_cuda_simulated PRIVATE oarlock_cuda_objects)
target_link_options(oarlock_cuda_simulated PRIVATE LINKER:--no-undefined,-Bsymbolic)
# Its threads jump between stacks, which the checked longjmp refuses.
target_compile_options(oarlock_cuda_simulated PRIVATE -O1 -U_FORTIFY_SOURCE)
target_compile_definitions(oarlock_cuda_simulated PRIVATE
  OARLOCK_COMPILER="${CMAKE_CXX_COMPILER}" OARLOCK_KERNEL_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/kernel_prelude.h")
set_source_files_properties(arrays.cc PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(oarlock_cuda_simulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(TARGET oarlock_cuda)
  add_executable(cudnn_tests real_cudnn/cudnn_test.cc
    $<FILTER:$<TARGET_OBJECTS:oarlock_cuda_objects>,INCLUDE,/plugin/cudnn>)
  target_include_directories(cudnn_tests SYSTEM PRIVATE
    $<TARGET_PROPERTY:oarlock_cuda_objects,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
  target_link_libraries(cudnn_tests PRIVATE oarlock_options ${OARLOCK_cudnn_LIBRARY} GTest::gtest_main)
  target_link_options(cudnn_tests PRIVATE
    LINKER:--wrap=cudnnCreate,--wrap=cudnnSetStream,--wrap=cudnnBackendSetAttribute,--wrap=cudnnBackendFinalize)
  target_compile_options(cudnn_tests PRIVATE -O0)
  target_compile_definitions(cudnn_tests PRIVATE
    OARLOCK_DRIVER="${OARLOCK_cuda_LIBRARY}" OARLOCK_NVRTC="${OARLOCK_nvrtc_LIBRARY}")
endif()
