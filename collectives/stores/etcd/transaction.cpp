#include "collectives/stores/etcd/transaction.hpp"

#include "lib/fail.hpp"
#include "lib/sealing.hpp"

namespace lockstep::etcd {
namespace {

JsonObject about(const std::string& key) { return JsonObject().set("key", to_base64(key)); }
JsonObject comparing(const std::string& key, std::string_view target) {
  return about(key).set("result", "EQUAL").set("target", target);
}

Entry entry_in(const JsonObject& range) {
  if (!range.has("kvs")) return {};
  const JsonObject found = range.objects("kvs").at(0);
  const auto value = from_base64(found.has("value") ? found.text("value") : "");
  if (!value) fail(ErrorCode::aborted, "etcd sent a value that is not base 64");
  return {*value, number_in(found, "version"), number_in(found, "mod_revision")};
}

}  // namespace

JsonObject has_version(const std::string& key, std::int64_t version) {
  return comparing(key, "VERSION").set("version", std::to_string(version));
}

JsonObject has_revision(const std::string& key, std::int64_t revision) {
  return comparing(key, "MOD").set("mod_revision", std::to_string(revision));
}

JsonObject has_value(const std::string& key, const std::string& value) {
  return comparing(key, "VALUE").set("value", to_base64(value));
}

JsonObject is_empty(const std::string& folder) {
  std::string end = folder;
  ++end.back();
  return has_version(folder, 0).set("range_end", to_base64(end));
}

JsonObject get(const std::string& key) { return JsonObject().set("request_range", about(key)); }

JsonObject put(const std::string& key, const std::string& value, std::int64_t lease) {
  return JsonObject().set("request_put",
                          about(key).set("value", to_base64(value)).set("lease", std::to_string(lease)));
}

JsonObject erase(const std::string& key) { return JsonObject().set("request_delete_range", about(key)); }

Transaction::Result Transaction::run(Gateway& gateway, const Deadline& deadline) const {
  const JsonObject reply = gateway.call(
      "kv/txn", JsonObject().set("compare", conditions).set("success", then).set("failure", otherwise),
      deadline);
  Result result{reply.has("succeeded") && reply.flag("succeeded")};
  for (const JsonObject& response :
       reply.has("responses") ? reply.objects("responses") : std::vector<JsonObject>()) {
    if (response.has("response_range")) result.entries.push_back(entry_in(response.object("response_range")));
  }
  const auto& steps = result.succeeded ? then : otherwise;
  const auto is_get = [](const JsonObject& step) { return step.has("request_range"); };
  if (std::ssize(result.entries) != std::count_if(steps.begin(), steps.end(), is_get)) {
    refuse("the store's reply to a transaction is not etcd's");
  }
  return result;
}

}  // namespace lockstep::etcd
