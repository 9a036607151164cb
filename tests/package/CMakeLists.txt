# A user's project. The tests build it against an installed Gradix.
cmake_minimum_required(VERSION 3.25)
project(Slopes LANGUAGES CXX)

find_package(Gradix 0.1 REQUIRED)

add_executable(slopes slopes.cpp)
target_link_libraries(slopes PRIVATE gradix::gradix)
