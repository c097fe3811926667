// Streams between one user's processes on one host. Their names are abstract, so they leave no file behind.
#pragma once

#include "lib/os/descriptor.hpp"

namespace lockstep {

/// Refuses a name that is taken.
Descriptor listen_locally(const std::string& name);
/// Empty on failure, with the reason in errno; EACCES if another user listens there.
Descriptor connect_locally(const std::string& name);
/// True only for a local connection whose other end belongs to another user.
bool is_another_users(int connection);

}  // namespace lockstep
