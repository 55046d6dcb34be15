# The .deb names the packages that it depends on, and NVIDIA's libraries may belong to none.
file(REMOVE ${CPACK_TEMPORARY_DIRECTORY}/opt/oarlock/lib/liboarlock_cuda.so)
