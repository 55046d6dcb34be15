# Build with -DCMAKE_PREFIX_PATH=<where Oarlock is installed>.
cmake_minimum_required(VERSION 3.18)
project(word2vec CXX)

if(NOT TARGET Oarlock::paddle_fluid)
  find_package(Oarlock REQUIRED)
endif()

add_executable(word2vec word2vec.cc)
set_target_properties(word2vec PROPERTIES CXX_STANDARD 11)
target_link_libraries(word2vec PRIVATE Oarlock::paddle_fluid)
