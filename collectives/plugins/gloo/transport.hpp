// Gloo's TCP transport, with waits that another thread can end.
//
// Closing a connection wakes nobody. What Gloo does at a timeout, Context::signalException(), does; but it
// misses a buffer whose bytes have begun to move, so we also keep a list of the buffers.
#pragma once

#include <gloo/transport/context.h>
#include <gloo/transport/device.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "wait_watcher.hpp"

namespace lockstep::plugins::gloo_plugin {

class InterruptibleTransport final : public gloo::transport::Context {
 public:
  /// Listens for each peer. The watcher must outlive every wait.
  InterruptibleTransport(gloo::transport::Device& device, int own_rank, int ranks,
                         std::chrono::milliseconds timeout, WaitWatcher& watcher);

  std::unique_ptr<gloo::transport::Pair>& createPair(int peer) override;
  std::unique_ptr<gloo::transport::UnboundBuffer> createUnboundBuffer(void* data, std::size_t bytes) override;

  /// From any thread: closes the connections, and makes every wait and later call throw.
  void interrupt(const std::string& reason);
  /// False if the loaded library hides what that takes. Some waits then last until their timeout.
  static bool ends_every_wait();

 private:
  class ListedBuffer;
  class TimedBuffer;
  class TimedPair;

  /// The timeout for Gloo itself.
  static std::chrono::milliseconds gloo_timeout(std::chrono::milliseconds timeout);

  WaitWatcher& watcher_;
  std::shared_ptr<gloo::transport::Context> tcp_;
  std::mutex interrupt_mutex_;
  std::atomic<bool> interrupted_ = false;
  std::mutex buffers_mutex_;
  std::vector<ListedBuffer*> buffers_;
};

}  // namespace lockstep::plugins::gloo_plugin
