# The Python package. The target oarlock_python leaves it importable from <build>/python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package_dir ${PROJECT_BINARY_DIR}/python/oarlock)
set(python_exports ${PROJECT_SOURCE_DIR}/python/bindings/exports.map)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/bindings/*.cc)
nanobind_add_module(oarlock_python STABLE_ABI NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN oarlock ${binding_sources})
target_link_libraries(oarlock_python PRIVATE oarlock_api oarlock_engine)
# Real Paddle may be in the same process, with classes of the same names.
target_link_options(oarlock_python PRIVATE LINKER:--version-script=${python_exports})
set_target_properties(oarlock_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package_dir} LINK_DEPENDS ${python_exports})

file(MAKE_DIRECTORY ${package_dir})
file(GLOB package_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/oarlock/*)
list(FILTER package_files EXCLUDE REGEX __pycache__)
foreach(file ${package_files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package_dir}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS oarlock_python LIBRARY DESTINATION oarlock COMPONENT wheel)
  install(TARGETS oarlock_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  oarlock_licence(nanobind ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/*)
  oarlock_install_licences(${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
endif()

add_custom_target(oarlock_stub
  COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen -q -i ${PROJECT_BINARY_DIR}/python -m oarlock._core
    -o ${PROJECT_SOURCE_DIR}/python/oarlock/_core.pyi
  DEPENDS oarlock_python)
