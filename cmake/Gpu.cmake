# The GPU's optional libraries.

# The engine looks for one beside the library that holds the engine.
function(oarlock_optional_library target)
  install(TARGETS ${target} LIBRARY DESTINATION lib)
  if(OARLOCK_BUILD_PYTHON)
    add_dependencies(oarlock_python ${target})
    file(CREATE_LINK ../../lib${target}.so ${PROJECT_BINARY_DIR}/python/oarlock/lib${target}.so SYMBOLIC)
  endif()
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION oarlock COMPONENT wheel)
  endif()
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TensorRT.cmake)
