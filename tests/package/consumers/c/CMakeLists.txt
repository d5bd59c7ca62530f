cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)
include(../get_kiln.cmake)

add_executable(consumer main.c)
set_target_properties(consumer PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(consumer PRIVATE kiln::kiln m)
