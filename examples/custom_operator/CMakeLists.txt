cmake_minimum_required(VERSION 3.16)
project(CustomOperator LANGUAGES CXX)

find_package(Oarlock REQUIRED)
add_executable(custom_operator custom_operator.cc)
target_link_libraries(custom_operator PRIVATE Oarlock::paddle_inference)
