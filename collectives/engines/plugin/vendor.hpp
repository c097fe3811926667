// Finds and loads the library that one of our plug-ins calls. They are not linked to it, so that the user can
// choose another build at run time.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Vendor {
  std::string_view engine;
  std::vector<std::string> algorithms;
  /// The library that the plug-in was compiled for, then the names that compatible ones have; ':' between.
  std::string_view files;
  /// A symbol which shows that the process holds such a library already, and cannot take another. Or null.
  const char* exclusive_symbol = nullptr;
  /// What to install to get the plug-in built.
  std::string_view package;
  /// Where a Python wheel, such as those that PyTorch needs, puts the library in site-packages. Or empty.
  std::string_view wheel_folder;
};

/// The plug-in's file, beside this module or in the library folder beside this program.
std::string plugin_file(const Vendor& vendor);

/// Makes the library's symbols global, and returns its file. `choice` is a file, a prefix, or empty.
std::string load_vendor_library(const Vendor& vendor, const std::string& choice);
/// The same for a file that the user named.
void load_library_file(const std::string& file);

/// The first of `names` that is installed with the library, or else on PATH.
std::optional<std::string> find_launcher(const std::string& library, const std::vector<std::string>& names);

}  // namespace lockstep
