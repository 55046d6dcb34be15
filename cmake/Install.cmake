# The install tree and its packages. The prefix has the usual bin, include and lib, and it also serves as the
# PADDLE_LIB of builds that were written for Paddle.
include(CMakePackageConfigHelpers)

set(package_sources ${CMAKE_CURRENT_LIST_DIR}/package)
set(package_outputs ${PROJECT_BINARY_DIR}/package)

# Installs `path` as a relative link to `target`. Both are given from the prefix.
function(oarlock_install_link path target)
  cmake_path(GET path PARENT_PATH folder)
  file(RELATIVE_PATH relative_target /${folder} /${target})
  file(MAKE_DIRECTORY ${package_outputs}/links/${folder})
  file(CREATE_LINK ${relative_target} ${package_outputs}/links/${path} SYMBOLIC)
endfunction()

install(TARGETS oarlock_cli RUNTIME DESTINATION bin)
install(TARGETS paddle_inference paddle_inference_static EXPORT OarlockTargets DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include PATTERN paddle EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/oarlock)
oarlock_install_licences(share/doc/oarlock)

# find_package(Oarlock) and pkg-config.
install(EXPORT OarlockTargets NAMESPACE Oarlock:: DESTINATION lib/cmake/Oarlock)
configure_file(${package_sources}/OarlockConfig.cmake.in ${package_outputs}/OarlockConfig.cmake @ONLY)
write_basic_package_version_file(${package_outputs}/OarlockConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${package_outputs}/OarlockConfig.cmake ${package_outputs}/OarlockConfigVersion.cmake
  DESTINATION lib/cmake/Oarlock)
configure_file(${package_sources}/oarlock.pc.in ${package_outputs}/oarlock.pc @ONLY)
install(FILES ${package_outputs}/oarlock.pc DESTINATION lib/pkgconfig)

# Paddle's layouts: paddle/include and paddle/lib from 1.1, paddle/fluid before.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/paddle DESTINATION .)
oarlock_install_link(paddle/include include)
foreach(folder lib paddle/lib paddle/fluid/inference)
  foreach(name paddle_inference ${OARLOCK_LIBRARY_ALIASES})
    if(NOT "${folder}/${name}" STREQUAL "lib/paddle_inference")
      oarlock_install_link(${folder}/lib${name}.so lib/libpaddle_inference.so)
      oarlock_install_link(${folder}/lib${name}.a lib/libpaddle_inference.a)
    endif()
  endforeach()
endforeach()
install(DIRECTORY ${package_outputs}/links/ DESTINATION .)

# Those builds also link libraries that only Paddle needed. Each is a linker script that adds nothing.
foreach(path
    paddle/lib/libcommon.so
    paddle/lib/libphi.so
    paddle/lib/libphi_core.so
    third_party/install/cryptopp/lib/libcryptopp.a
    third_party/install/mklml/lib/libiomp5.so
    third_party/install/mklml/lib/libmklml_intel.so
    third_party/install/openblas/lib/libopenblas.a
    third_party/install/xxhash/lib/libxxhash.a
    # Not in folders of their own: on seeing those, PaddleOCR's build links these without searching there.
    third_party/install/zlib/lib/libsnappy.a
    third_party/install/zlib/lib/libsnappystream.a)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES ${package_sources}/empty_library.ld DESTINATION ${folder} RENAME ${name})
endforeach()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME oarlock)
set(CPACK_PACKAGE_VENDOR Oarlock)
set(CPACK_PACKAGE_CONTACT Oarlock)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference engine for PaddlePaddle models")
set(CPACK_PACKAGE_DESCRIPTION "Libraries, headers and a command that stand in for Paddle Inference.")
set(CPACK_PACKAGE_FILE_NAME oarlock-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PROJECT_CONFIG_FILE ${package_sources}/CPackProject.cmake)
include(CPack)
