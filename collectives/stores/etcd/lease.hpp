// A client's share in a job's lease, to which all of the job's keys are attached.
//
//   /PREFIX/JOB/lease                  the layout's version and the lease; JOB is derived from the token
//   /PREFIX/JOB/LEASE/clients/NONCE    one for each client
//   /PREFIX/JOB/LEASE/...              the table
//
// A job whose lease has expired gets another, so its old clients and its new ones share nothing.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "collectives/stores/etcd/gateway.hpp"

namespace lockstep::etcd {

class Lease {
 public:
  /// Joins the lease or makes it, and keeps it alive from a thread. The URL must outlive it.
  Lease(const Url& url, const std::string& token, const Deadline& deadline);
  ~Lease() { leave(/*for_all=*/false); }

  /// The last client to leave removes the job's keys, and so does one that leaves for all.
  void leave(bool for_all) noexcept;

  [[nodiscard]] std::int64_t id() const { return id_; }
  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// Exists, at version 1 or more, for as long as the table does.
  [[nodiscard]] const std::string& own_key() const { return own_key_; }

 private:
  std::string find_or_make_lease(const std::string& key, const Deadline& deadline);
  void revoke(std::int64_t lease, const Deadline& deadline);
  void keep_alive();

  const Url& url_;
  Gateway gateway_;
  std::string lease_key_;
  std::string lease_text_;
  std::int64_t id_ = 0;
  std::string folder_;
  std::string own_key_;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool has_left_ = false;
  std::thread renewer_;
};

}  // namespace lockstep::etcd
