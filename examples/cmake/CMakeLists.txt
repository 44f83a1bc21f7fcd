# cmake -B build -Dvkiln_DIR="$(vkiln cmake-dir)" && cmake --build build && build/axpy
cmake_minimum_required(VERSION 3.21)
project(axpy C)

find_package(Vulkan REQUIRED)
find_package(vkiln REQUIRED)

vkiln_add_shaders(shaders shaders)

add_executable(axpy main.c host.c)
target_link_libraries(axpy PRIVATE shaders Vulkan::Vulkan)
