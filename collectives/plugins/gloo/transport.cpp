#include "transport.hpp"

#include <dlfcn.h>
#include <gloo/common/error.h>
#include <gloo/transport/unbound_buffer.h>

namespace lockstep::plugins::gloo_plugin {
namespace {

using SignalException = void (*)(gloo::transport::Context*, const std::string&);

/// By its symbol, since it is protected, and Debian leaves out a header that its class needs.
SignalException signal_exception() {
  static const auto function =
      reinterpret_cast<SignalException>(dlsym(RTLD_DEFAULT,
                                              "_ZN4gloo9transport3tcp7Context15signalExceptionERKNSt7__"
                                              "cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"));
  return function;
}

}  // namespace

/// Gloo's algorithms ignore the result of a wait that was aborted, so this one throws.
class Transport::ListedBuffer final : public gloo::transport::UnboundBuffer {
 public:
  ListedBuffer(Transport& owner, void* data, std::size_t bytes)
      : UnboundBuffer(data, bytes), owner_(owner), tcp_(owner.tcp_->createUnboundBuffer(data, bytes)) {
    const std::scoped_lock lock(owner_.buffers_mutex_);
    owner_.buffers_.push_back(this);
  }
  ListedBuffer(const ListedBuffer&) = delete;
  ListedBuffer& operator=(const ListedBuffer&) = delete;
  ~ListedBuffer() override {
    const std::scoped_lock lock(owner_.buffers_mutex_);
    std::erase(owner_.buffers_, this);
  }

  bool waitRecv(int* peer, std::chrono::milliseconds timeout) override {
    return ended(!owner_.interrupted_ && tcp_->waitRecv(peer, timeout));
  }
  bool waitSend(int* peer, std::chrono::milliseconds timeout) override {
    return ended(!owner_.interrupted_ && tcp_->waitSend(peer, timeout));
  }
  void abortWaitRecv() override { tcp_->abortWaitRecv(); }
  void abortWaitSend() override { tcp_->abortWaitSend(); }

  void send(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    tcp_->send(peer, slot, offset, bytes);
  }
  void recv(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    tcp_->recv(peer, slot, offset, bytes);
  }
  void recv(std::vector<int> peers, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    tcp_->recv(std::move(peers), slot, offset, bytes);
  }

 private:
  static bool ended(bool is_complete) {
    if (!is_complete) throw gloo::IoException("the wait was aborted");
    return true;
  }

  Transport& owner_;
  std::unique_ptr<gloo::transport::UnboundBuffer> tcp_;
};

Transport::Transport(gloo::transport::Device& device, int own_rank, int ranks,
                     std::chrono::milliseconds timeout)
    : Context(own_rank, ranks), tcp_(device.createContext(own_rank, ranks)) {
  tcp_->setTimeout(timeout);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) tcp_->createPair(peer);
  }
}

std::unique_ptr<gloo::transport::UnboundBuffer> Transport::createUnboundBuffer(void* data,
                                                                               std::size_t bytes) {
  return std::make_unique<ListedBuffer>(*this, data, bytes);
}

bool Transport::ends_every_wait() { return signal_exception() != nullptr; }

void Transport::interrupt(const std::string& reason) {
  // The connections come first, so that nothing touches the caller's memory once a wait has ended.
  if (ends_every_wait()) signal_exception()(tcp_.get(), reason);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) tcp_->getPair(peer)->close();
  }
  interrupted_ = true;
  const std::scoped_lock lock(buffers_mutex_);
  for (ListedBuffer* buffer : buffers_) {
    buffer->abortWaitRecv();
    buffer->abortWaitSend();
  }
}

}  // namespace lockstep::plugins::gloo_plugin
