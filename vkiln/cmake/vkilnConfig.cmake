# The CMake package of vkiln. After find_package(vkiln):
#
#   vkiln_add_shaders(NAME DIR... [STRIP] [INCLUDE FOLDER...] [OPTIONS FLAG...] [DEPENDS FILE_OR_TARGET...]
#                     [TUNING FILE... [SKIP_OUTDATED] [WINNERS_ONLY [KEEP GLOB...]]])
#
# makes the static library NAME, with NAME.h on its include path. docs/cmake.md has the details.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(vkiln_FOUND FALSE)
  set(vkiln_NOT_FOUND_MESSAGE "vkiln needs CMake 3.21 or newer, for depfiles.")
  return()
endif()
cmake_policy(VERSION 3.21)

# Prefer the command that was installed with this file, in PREFIX/lib/pythonX.Y/site-packages or, on Windows,
# PREFIX/Lib/site-packages. Its environment then need not be active.
find_program(VKILN_EXECUTABLE vkiln
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts"
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The vkiln command")
if(NOT VKILN_EXECUTABLE)
  set(vkiln_FOUND FALSE)
  set(vkiln_NOT_FOUND_MESSAGE "The vkiln command was not found. Put it on PATH, or set VKILN_EXECUTABLE.")
  return()
endif()

function(vkiln_add_shaders name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STRIP;WINNERS_ONLY;SKIP_OUTDATED" "" "INCLUDE;OPTIONS;DEPENDS;TUNING;KEEP")
  if(NOT DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "vkiln_add_shaders(${name}) needs a folder that holds a kernel.toml.")
  endif()

  set(build_flags ${arg_OPTIONS})
  foreach(folder IN LISTS arg_INCLUDE)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    list(APPEND build_flags -I "${folder}")
  endforeach()
  set(folders "")
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    list(APPEND folders "${folder}")
  endforeach()
  string(MAKE_C_IDENTIFIER "${name}" prefix)
  set(export_flags --prefix "${prefix}")
  foreach(flag strip winners-only skip-outdated)
    string(TOUPPER "${flag}" keyword)
    string(REPLACE "-" "_" keyword "${keyword}")
    if(arg_${keyword})
      list(APPEND export_flags "--${flag}")
    endif()
  endforeach()
  foreach(file IN LISTS arg_TUNING)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    list(APPEND export_flags --tuning "${file}")
    list(APPEND arg_DEPENDS "${file}")
  endforeach()
  foreach(glob IN LISTS arg_KEEP)
    list(APPEND export_flags "--keep=${glob}")
  endforeach()

  set(out "${CMAKE_CURRENT_BINARY_DIR}/${name}.vkiln")
  set(header "${out}/include/${name}.h")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${out}/include/${name}.c")
  else()
    set(source "${out}/include/${name}.cpp")
  endif()

  # For Make, CMake adds each depfile to this record of the earlier ones. A deleted header would stay in it,
  # and keep the rule out of date for ever.
  set(earlier_depfiles "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}_spirv.dir/compiler_depend.internal")

  # vkiln leaves unchanged files untouched, so a stamp records that the rule ran. It bears the time at which
  # the rule started, so that a file which is saved during the build counts as newer.
  add_custom_command(
    OUTPUT "${out}/stamp"
    BYPRODUCTS "${header}" "${source}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${out}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${out}/started"
    COMMAND "${VKILN_EXECUTABLE}" build ${folders} ${build_flags} -o "${out}/library" --replace
            --depfile "${out}/stamp.d" --depfile-target "${out}/stamp"
    COMMAND "${VKILN_EXECUTABLE}" export "${out}/library" -o "${source}" ${export_flags}
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${earlier_depfiles}"
    COMMAND "${CMAKE_COMMAND}" -E rename "${out}/started" "${out}/stamp"
    DEPENDS "${VKILN_EXECUTABLE}" ${arg_DEPENDS}
    DEPFILE "${out}/stamp.d"
    COMMENT "Building the shaders of ${name}"
    VERBATIM)
  # Make has no rule for a byproduct, so the files must be there before the library's own build starts.
  add_custom_target("${name}_spirv" DEPENDS "${out}/stamp")

  add_library("${name}" STATIC "${source}" "${header}")
  add_dependencies("${name}" "${name}_spirv")
  target_include_directories("${name}" PUBLIC "$<BUILD_INTERFACE:${out}/include>")
  set_target_properties("${name}" PROPERTIES POSITION_INDEPENDENT_CODE ON VKILN_LIBRARY "${out}/library")
endfunction()
