#pragma once

#include <memory>

#include "launch/pools/local_pool.hpp"
#include "launch/process/pause.hpp"

namespace lockstep::launch {

/// Ranks that a vendor's launcher starts on this host, or its daemon where that launcher is on another. Each
/// runs behind a shim, which joins it to our pipes and says what becomes of it. It starts ranks only once.
class VendorPool final : public LocalPool {
 public:
  VendorPool(HostSlots host, PoolSetup setup);
  ~VendorPool() override { stop_vendor(); }

  void start(const StartRanks& ranks) override;
  void signal(int rank, int number) override;
  void terminate() override;
  /// It waits a few seconds for the vendor's launcher to remove its files.
  void close(const std::string& cause) override;
  void add_descriptors(std::vector<pollfd>& descriptors) const override;
  void handle_events(const Wakeup& wakeup) override;

 private:
  ShimSetup prepare_shims(const StartRanks& ranks);
  Process::Setup vendor_for(const StartRanks& ranks);
  void handle(std::string_view line);
  void stop_vendor();
  pid_t forward_pause(bool is_paused);

  bool spans_hosts_ = false;
  /// Of the ranks that have started.
  std::map<int, pid_t> pids_;
  bool has_failed_rank_ = false;

  Descriptor shim_setup_;
  Descriptor hostfile_;
  Descriptor rsh_;
  /// As ShimSetup describes them.
  Pipe terminate_pipe_ = Pipe::open();
  Pipe pause_pipe_ = Pipe::open();
  LinePipe from_shims_;
  LinePipe from_rsh_;
  LinePipe vendor_output_;
  std::optional<Process> vendor_;
  PauseForwarder forwarder_{[this](bool is_paused) { return forward_pause(is_paused); }};
};

/// A VendorPool if the setup names a vendor, and otherwise a LocalPool.
std::unique_ptr<RankPool> open_pool_here(const HostSlots& host, const PoolSetup& setup);

}  // namespace lockstep::launch
