// The plug-in for NCCL. See docs/reference/methods.md.

#include <cstring>

#include "bootstrap.hpp"
#include "call_runner.hpp"
#include "log.hpp"
#include "symbols.hpp"

namespace lockstep::plugins::nccl {
namespace {

CallRunner& runner_of(const lockstep_group* group) { return *static_cast<CallRunner*>(group->state); }

/// Does `work` on the group, with its GPU current.
template <class Work>
lockstep_status with(lockstep_group* group, lockstep_error* error, const Work& work) noexcept {
  return guarded(error, [&] {
    const CurrentGpu current(runner_of(group).comm_handle().gpu);
    work(runner_of(group));
    return LOCKSTEP_OK;
  });
}

/// Makes a group whose handle `connect` gives its communicator.
template <class Connect>
void join(Gpu& gpu, int capability, const lockstep_setup& setup, lockstep_group* group,
          const Connect& connect) {
  const CurrentGpu current(gpu);
  CallRunner::Owner made = CallRunner::make(gpu, setup, {group->rank, group->size}, capability);
  try {
    connect(*made);
  } catch (...) {
    made->comm_handle().abort();
    throw;
  }
  group->takes_device_buffers = 1;
  group->device = gpu.ordinal;
  group->state = made.release();
}

lockstep_status describe(lockstep_library* library, lockstep_error* error) noexcept {
  return guarded(error, [&] {
    static const std::string version = version_text(api().version);
    library->name = library_name();
    library->version = version.c_str();
    library->function = reinterpret_cast<void (*)()>(api().unique_id);
    library->recovery = LOCKSTEP_CREATES_AGAIN | (api().shrink != nullptr ? LOCKSTEP_SHRINKS : 0);
    library->takes_device_buffers = 1;
    try {
      library->gpus = visible_gpus();
      if (library->gpus == 0) throw Failure(LOCKSTEP_UNSUPPORTED, "CUDA finds no GPU to use");
    } catch (const Failure& failure) {
      throw Failure(failure.status,
                    std::string(library_name()) + " " + version + " loads, but " + failure.what());
    }
    constexpr int most_sharers = 8192;
    if (ranks_share_gpus()) library->gpus = most_sharers;
    return LOCKSTEP_OK;
  });
}

lockstep_status create(const lockstep_setup* setup, lockstep_group* group, lockstep_error* error) noexcept {
  return guarded(error, [&] {
    if (setup->wants_facts != 0) listen_to_log();
    const Assignment assigned = bootstrap(*setup, *group);
    if (environment_value("LOCKSTEP_PIN_NEAR_GPU") == "1") pin_near(assigned.ordinal);
    join(Gpu::at(assigned.ordinal), assigned.capability, *setup, group, [&](CallRunner& made) {
      made.comm_handle().create(assigned.id, group->rank, group->size, setup->store);
    });
    return LOCKSTEP_OK;
  });
}

lockstep_status borrow(const lockstep_setup* setup, const void* handle, std::size_t bytes,
                       lockstep_group* group, lockstep_error* error) noexcept {
  return guarded(error, [&] {
    ncclComm_t comm = nullptr;
    if (bytes == sizeof(ncclComm_t)) std::memcpy(&comm, handle, bytes);
    if (comm == nullptr) throw Failure(LOCKSTEP_INVALID_ARGUMENT, "the handle is null, or is no ncclComm_t");
    // Until it has started, NCCL answers no question about it.
    Wait wait(Seconds(setup->timeout), "the communicator's start-up");
    ncclResult_t state = comm_state(comm);
    for (; state == ncclInProgress; state = comm_state(comm)) wait.pause();
    check(state, "the communicator");
    int ordinal = 0;
    check(api().device_of(comm, &ordinal), "ncclCommCuDevice");
    check(api().rank_in(comm, &group->rank), "ncclCommUserRank");
    check(api().size_of(comm, &group->size), "ncclCommCount");
    join(Gpu::at(ordinal), capability_of(ordinal), *setup, group, [&](CallRunner& made) {
      made.origin = "borrow";
      made.comm_handle().borrow(comm);
    });
    return LOCKSTEP_OK;
  });
}

lockstep_status split(lockstep_group* parent, std::int32_t color, const lockstep_setup* setup,
                      lockstep_group* child, lockstep_error* error) noexcept {
  return with(parent, error, [&](CallRunner& own) {
    if (child == nullptr) return own.comm_handle().split(color, 0, nullptr);
    join(own.comm_handle().gpu, own.capability(), *setup, child, [&](CallRunner& made) {
      made.origin = "split";
      own.comm_handle().split(color, child->rank, &made.comm_handle());
    });
  });
}

lockstep_status shrink(lockstep_group* failed, const std::int32_t* survivors, const lockstep_setup* setup,
                       lockstep_group* group, lockstep_error* error) noexcept {
  if (group->size == failed->size) {
    // NCCL cannot shrink by nobody.
    runner_of(failed).comm_handle().release();
    return create(setup, group, error);
  }
  return with(failed, error, [&](CallRunner& old) {
    std::vector<int> excluded;
    for (int rank = 0; rank < failed->size; ++rank) {
      if (!std::binary_search(survivors, survivors + group->size, rank)) excluded.push_back(rank);
    }
    join(old.comm_handle().gpu, old.capability(), *setup, group, [&](CallRunner& made) {
      made.origin = "shrink";
      old.comm_handle().shrink(excluded, made.comm_handle(), setup->store);
    });
  });
}

void destroy(lockstep_group* group) noexcept { CallRunner::Deleter()(&runner_of(group)); }

void give_up(lockstep_group* group) noexcept { runner_of(group).comm_handle().abort(); }

const char* objection(const lockstep_group* group, const lockstep_call* call) noexcept {
  return objection_to(*call, runner_of(group).place(), runner_of(group).capability());
}

lockstep_status run(lockstep_group* group, const lockstep_call* call, lockstep_error* error) noexcept {
  return with(group, error, [&](CallRunner& own) {
    Transfer& transfer = own.start(*call);
    for (Wait wait(own.comm_handle().timeout, "the call"); !own.test(transfer);) wait.pause();
  });
}

lockstep_status start(lockstep_group* group, const lockstep_call* call, void** request,
                      lockstep_error* error) noexcept {
  return with(group, error, [&](CallRunner& own) { *request = &own.start(*call); });
}

lockstep_status test(lockstep_group* group, void* request, lockstep_error* error) noexcept {
  bool is_done = false;
  const lockstep_status status =
      with(group, error, [&](CallRunner& own) { is_done = own.test(*static_cast<Transfer*>(request)); });
  return status == LOCKSTEP_OK && !is_done ? LOCKSTEP_PENDING : status;
}

lockstep_status enqueue(lockstep_group* group, const lockstep_call* const* calls, std::size_t count,
                        void* stream, lockstep_error* error) noexcept {
  return with(group, error, [&](CallRunner& own) {
    own.enqueue({calls, count}, static_cast<CUstream>(stream));
  });
}

lockstep_status synchronize(lockstep_group* group, void* stream, lockstep_error* error) noexcept {
  return with(group, error, [&](CallRunner& own) { own.synchronize(static_cast<CUstream>(stream)); });
}

lockstep_status register_buffer(lockstep_group* group, const void* data, std::size_t bytes, void** handle,
                                lockstep_error* error) noexcept {
  return with(group, error,
              [&](CallRunner& own) { *handle = own.comm_handle().register_buffer(data, bytes); });
}

void deregister_buffer(lockstep_group* group, void* handle) noexcept {
  // It fails only with the communicator, whose end releases the buffer.
  lockstep_error ignored;
  with(group, &ignored, [&](CallRunner& own) { own.comm_handle().deregister_buffer(handle); });
}

lockstep_status allocate_buffer(lockstep_group* group, std::size_t bytes, std::int32_t is_symmetric,
                                void** data, lockstep_error* error) noexcept {
  return with(group, error,
              [&](CallRunner& own) { *data = own.comm_handle().allocate_buffer(bytes, is_symmetric != 0); });
}

void free_buffer(lockstep_group* group, void* data) noexcept {
  // After a failure it is leaked, since freeing it would wait for a kernel that may never end.
  lockstep_error ignored;
  with(group, &ignored, [&](CallRunner& own) { own.comm_handle().free_buffer(data); });
}

void facts(lockstep_group* group, lockstep_note note, void* context) noexcept {
  lockstep_error ignored;
  guarded(&ignored, [&] {
    if (group->size > 1) {
      for (const std::string& transport : logged_transports()) note(context, "transport", transport.c_str());
    }
    note(context, "made_by", runner_of(group).origin);
    if (ranks_share_gpus()) note(context, "mode", "ranks may share a GPU");
    note(context, "driver", driver_description().c_str());
    note(context, "device", description_of(group->device).c_str());
    return LOCKSTEP_OK;
  });
}

constexpr lockstep_plugin table = {
    .version = LOCKSTEP_PLUGIN_VERSION,
    .struct_size = sizeof(lockstep_plugin),
    .name = LOCKSTEP_ENGINE,
    .create = create,
    .destroy = destroy,
    .objection = objection,
    .run = run,
    .flags = LOCKSTEP_TAKES_SCALES | LOCKSTEP_BEGINS_IN_ORDER,
    .describe = describe,
    .start = start,
    .test = test,
    .borrow = borrow,
    .split = split,
    .abort = give_up,
    .shrink = shrink,
    .facts = facts,
    .enqueue = enqueue,
    .synchronize = synchronize,
    .register_buffer = register_buffer,
    .deregister_buffer = deregister_buffer,
    .allocate_buffer = allocate_buffer,
    .free_buffer = free_buffer,
};

}  // namespace
}  // namespace lockstep::plugins::nccl

const lockstep_plugin* lockstep_plugin_entry() { return &lockstep::plugins::nccl::table; }
