cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
include(../get_kiln.cmake)

# Kiln's target must be what asks for C++20.
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE kiln::kiln)
