# What every interface shares: the session, its handles and the config.
add_library(oarlock_api_options INTERFACE)
target_include_directories(oarlock_api_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(oarlock_api_options INTERFACE OARLOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(oarlock_api_options INTERFACE oarlock_options)

file(GLOB api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cc)
add_library(oarlock_api OBJECT ${api_sources})
target_compile_options(oarlock_api PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_link_libraries(oarlock_api PUBLIC oarlock_api_options)

# One library serves the C++ and C APIs of every generation. Paddle's other names for it are links.
file(GLOB face_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/cpp/*.cc ${PROJECT_SOURCE_DIR}/src/api/c/*.cc)
add_library(oarlock_faces OBJECT ${face_sources})
target_compile_options(oarlock_faces PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(oarlock_faces PRIVATE oarlock_api_options)

function(oarlock_library target kind)
  add_library(${target} ${kind}
    $<TARGET_OBJECTS:oarlock_faces> $<TARGET_OBJECTS:oarlock_api> ${OARLOCK_ENGINE_OBJECTS})
  add_library(Oarlock::${target} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME paddle_inference)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${target} PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

oarlock_library(paddle_inference SHARED)
oarlock_library(paddle_inference_static STATIC)

set(api_exports ${PROJECT_SOURCE_DIR}/src/api/exports.map)
# Worker threads and fork handlers outlive dlclose, so the library stays loaded.
target_link_options(paddle_inference PRIVATE LINKER:--version-script=${api_exports},--gc-sections,-z,nodelete)
set_target_properties(paddle_inference PROPERTIES LINK_DEPENDS ${api_exports})

set(OARLOCK_LIBRARY_ALIASES paddle_fluid paddle_inference_c)
foreach(alias ${OARLOCK_LIBRARY_ALIASES})
  add_library(Oarlock::${alias} ALIAS paddle_inference)
  foreach(suffix so a)
    file(CREATE_LINK libpaddle_inference.${suffix} ${PROJECT_BINARY_DIR}/lib${alias}.${suffix} SYMBOLIC)
  endforeach()
endforeach()

# The command.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/*.cc)
if(OARLOCK_WITH_YAML)
  list(FILTER cli_sources EXCLUDE REGEX "/without_yaml.cc$")
else()
  list(FILTER cli_sources EXCLUDE REGEX "/(model_config|yaml_file).cc$")
endif()
add_library(oarlock_decoders OBJECT ${PROJECT_SOURCE_DIR}/src/cli/stb_image.c)
target_compile_options(oarlock_decoders PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_link_libraries(oarlock_decoders PUBLIC oarlock::stb)
add_executable(oarlock_cli ${cli_sources})
target_compile_options(oarlock_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(oarlock_cli PRIVATE
  oarlock_api oarlock_engine oarlock_decoders oarlock::cli11 oarlock::json oarlock::yaml)
target_link_options(oarlock_cli PRIVATE LINKER:--gc-sections)
set_target_properties(oarlock_cli PROPERTIES OUTPUT_NAME oarlock)
