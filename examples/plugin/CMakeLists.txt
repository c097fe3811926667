cmake_minimum_required(VERSION 3.22)
project(postbox LANGUAGES C)

# A plug-in needs one header of Lockstep's, and links nothing.
find_path(LOCKSTEP_INCLUDE_DIR lockstep/plugin.h REQUIRED)

add_library(postbox MODULE postbox.c)
target_include_directories(postbox PRIVATE ${LOCKSTEP_INCLUDE_DIR})
set_target_properties(postbox PROPERTIES PREFIX "" C_STANDARD 99 C_VISIBILITY_PRESET hidden)
