// A job's store in etcd, at "etcd://HOST:PORT[,HOST:PORT...][/PREFIX][?SETTING&...]".
#pragma once

#include "collectives/stores/closable.hpp"

namespace lockstep {

inline bool is_etcd(const std::string& address) { return address.starts_with("etcd://"); }

/// Those with one token share one table, which is removed when the last of them closes or destroys its store,
/// or soon after the last has died. Throws `unsupported` without libcurl.
std::shared_ptr<ClosableStore> connect_etcd(const std::string& url, const std::string& token,
                                            Seconds timeout);

/// For whoever knows that the job is over: removes its keys now, though some clients died without leaving.
/// Does nothing to a store of another kind.
void end_job(Store& store) noexcept;

/// Refuses a URL that is malformed, or that names a file which cannot be read.
void check_etcd_url(const std::string& url);
/// The address from which this host reaches it. Empty if there is no route.
std::string address_towards_etcd(const std::string& url);

}  // namespace lockstep
