# Paddle's layout has folders that do not belong in /usr.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/oarlock)
endif()
