# cases.py lists the commands that make tuning.json and build this.
cmake_minimum_required(VERSION 3.21)
project(row_sums C CXX)

find_package(Vulkan REQUIRED)
find_package(vkiln REQUIRED)

vkiln_add_shaders(shaders shaders TUNING tuning.json WINNERS_ONLY)

add_executable(row_sums main.cpp ../cmake/host.c)
target_compile_features(row_sums PRIVATE cxx_std_11)
target_include_directories(row_sums PRIVATE ../cmake)
target_link_libraries(row_sums PRIVATE shaders Vulkan::Vulkan)
