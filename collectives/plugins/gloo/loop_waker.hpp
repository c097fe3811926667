#pragma once

#include <gloo/transport/tcp/device.h>
#include <gloo/transport/tcp/loop.h>

namespace lockstep::plugins::gloo_plugin {

/// Each socket that Gloo gives up, in connecting as in closing, costs it a wait for the next turn of its
/// event loop, which turns every 10 ms when idle. While this ticks, the loop turns at once. It must outlive
/// the device.
class LoopWaker final : public gloo::transport::tcp::Handler {
 public:
  explicit LoopWaker(gloo::transport::tcp::Device& device);
  LoopWaker(const LoopWaker&) = delete;
  LoopWaker& operator=(const LoopWaker&) = delete;
  ~LoopWaker() override;

  void start() const;
  void stop() const;

 private:
  void handleEvents(int events) override;

  int timer_;
};

}  // namespace lockstep::plugins::gloo_plugin
