# What every interface shares: the session, its handles and the config.
add_library(oarlock_api_options INTERFACE)
target_include_directories(oarlock_api_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(oarlock_api_options INTERFACE OARLOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(oarlock_api_options INTERFACE oarlock_options)

file(GLOB api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.cc)
add_library(oarlock_api OBJECT ${api_sources})
target_compile_options(oarlock_api PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_link_libraries(oarlock_api PUBLIC oarlock_api_options)
