#include "connect.hpp"

#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

namespace lockstep::plugins::gloo_plugin {
namespace {

class Store final : public gloo::rendezvous::Store {
 public:
  explicit Store(lockstep_store* store) : store_(store) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    check(store_->set(store_, key.c_str(), data.data(), data.size(), &error_));
  }

  std::vector<char> get(const std::string& key) override {
    const void* value = nullptr;
    std::size_t bytes = 0;
    check(store_->wait(store_, key.c_str(), &value, &bytes, &error_));
    return {static_cast<const char*>(value), static_cast<const char*>(value) + bytes};
  }

  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  void check(lockstep_status status) const {
    if (status != LOCKSTEP_OK) throw Failure(status, error_.message);
  }

  lockstep_store* store_;
  lockstep_error error_{};
};

std::shared_ptr<gloo::transport::Device> open_device(const std::string& address) {
  gloo::transport::tcp::attr settings;
  settings.hostname = address.empty() ? "127.0.0.1" : address;
  try {
    return gloo::transport::tcp::CreateDevice(settings);
  } catch (const std::exception& problem) {
    throw Failure(LOCKSTEP_INVALID_ARGUMENT, "cannot listen on " + settings.hostname + ": " + problem.what());
  }
}

/// Later versions of Gloo share the store, and earlier ones borrow it.
template <class Mesh>
void connect_mesh(Mesh& mesh, const std::shared_ptr<Store>& store,
                  std::shared_ptr<gloo::transport::Device>& device) {
  if constexpr (requires { mesh.connectFullMesh(store, device); }) {
    mesh.connectFullMesh(store, device);
  } else {
    mesh.connectFullMesh(*store, device);
  }
}

}  // namespace

Context connect(const lockstep_setup& setup, const lockstep_group& group, int base) {
  auto device = open_device(setup.address);
  auto context = std::make_shared<gloo::rendezvous::Context>(group.rank, group.size, base);
  // Rounded up, because zero would mean no timeout.
  context->setTimeout(
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(setup.timeout)));
  connect_mesh(*context, std::make_shared<Store>(setup.store), device);
  return context;
}

}  // namespace lockstep::plugins::gloo_plugin
