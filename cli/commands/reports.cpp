// The commands that the Python package in reports/ carries out.

#include "cli/commands/commands.hpp"
#include "cli/support/python.hpp"

namespace lockstep::cli {

Status report_command(const Arguments& arguments) { exec_python("report", arguments); }
Status import_command(const Arguments& arguments) { exec_python("import", arguments); }
Status compare_command(const Arguments& arguments) { exec_python("compare", arguments); }
Status expect_command(const Arguments& arguments) { exec_python("expect", arguments); }

}  // namespace lockstep::cli
