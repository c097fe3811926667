# Compiles each folder of a target as one file. Most of a small file's cost is the standard headers, for the
# compiler and for clang-tidy alike, so this takes a cold build and the lint to about a third.
# The price: file-local names must differ within a folder. A file with compile options of its own stays apart.

option(LOCKSTEP_UNITY "Compile each folder as one file" ON)

function(lockstep_unite_target target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  foreach(source ${sources})
    get_filename_component(source ${source} ABSOLUTE BASE_DIR ${home})
    get_filename_component(folder ${source} DIRECTORY)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes each united file for a header, in which a local type as a member would be a fault.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

function(lockstep_unite directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    lockstep_unite_target(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child ${children})
    lockstep_unite(${child})
  endforeach()
endfunction()

if(LOCKSTEP_UNITY)
  lockstep_unite(${PROJECT_SOURCE_DIR})
endif()
