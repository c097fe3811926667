#include "suites/common/run_records.hpp"

namespace lockstep {

RecordSink RunRecords::sink() {
  return [this](const Record& record) { append(record); };
}

void RunRecords::describe(const Method& method, const Availability& availability) {
  append(Record("method")
             .set("method", method.name)
             .set("available", availability.available)
             .set("reason", availability.reason)
             .set("library", availability.library)
             .set("path", availability.path)
             .set("version", availability.version));
}

void RunRecords::failure(std::string_view stage, std::string_view method, std::string_view message) {
  append(Record("failure").set("stage", stage).set("method", method).set("message", message));
}

void RunRecords::not_tested(std::string_view stage, std::string_view method, std::string_view reason) {
  Record record("not_tested");
  record.set("stage", stage);
  if (!method.empty()) record.set("method", method);
  append(record.set("reason", reason));
}

}  // namespace lockstep
