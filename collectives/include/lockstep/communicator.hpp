#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <lockstep/buffer.hpp>
#include <lockstep/error.hpp>
#include <lockstep/options.hpp>
#include <lockstep/reduction.hpp>
#include <lockstep/store.hpp>

namespace lockstep {

namespace detail {
class Group;
class Operation;
struct Access;
}  // namespace detail

/// An asynchronous call in flight. Its buffers must stay alive and untouched until it has finished.
/// Destroying or overwriting it waits, and drops the error; the communicator's next call throws that.
/// One thread at a time may use it, and it may outlive its communicator.
class LOCKSTEP_API Request {
 public:
  /// One that has finished.
  Request() = default;
  Request(Request&& other) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  /// Returns when the call has finished, or throws its Error.
  void wait();
  /// The same for at most `span`. False if the call goes on, and can be waited for again.
  [[nodiscard]] bool wait_for(std::chrono::duration<double> span);
  /// Whether wait() would return or throw at once.
  [[nodiscard]] bool done() const noexcept;

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::Operation> operation_;
};

/// Memory that peers read and write in place, which spares an all_reduce its copies. A contiguous range,
/// zeroed at first. It stays mapped while it lives, but after its communicator fails its contents are void.
template <Element T>
class SharedBuffer {
 public:
  SharedBuffer() = default;
  SharedBuffer(SharedBuffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}
  SharedBuffer& operator=(SharedBuffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] T* begin() const noexcept { return data(); }
  [[nodiscard]] T* end() const noexcept { return data() + size_; }
  T& operator[](std::size_t index) const noexcept { return data()[index]; }

 private:
  friend class Communicator;
  SharedBuffer(std::shared_ptr<void> memory, std::size_t size) : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

/// While it lives, a buffer is registered with a communicator, whose library may then send from it without a
/// copy. The calls that use the buffer must have finished before it ends. It may outlive its communicator.
class Registration {
 public:
  Registration() = default;
  Registration(Registration&& other) noexcept = default;
  Registration& operator=(Registration&& other) noexcept = default;

 private:
  friend class Communicator;
  std::shared_ptr<void> handle_;
};

/// The calls that a Communicator makes: blocking, or through async(), where Result is Request, or through
/// on(stream). All ranks make the same collective calls in the same order.
///
/// A block is one rank's share of a buffer; blocks lie in rank order. A call works in place when the
/// smaller buffer is this rank's block of the larger, or both are the same. No other overlap is allowed.
/// A buffer that only the root uses is ignored elsewhere, and may be {}.
///
/// A call's buffers are all in host memory, or all on the device. Without a stream, a call on device buffers
/// follows the work of CUDA's legacy default stream and of no other, and finishes when its output is whole.
template <class Result>
class LOCKSTEP_API Operations {
 public:
  using Counts = std::span<const std::size_t>;

  /// Every rank gets the element-wise reduction of all inputs.
  Result all_reduce(ConstBuffer in, Buffer out, Reduction reduction = {});
  Result all_reduce(Buffer data, Reduction reduction = {}) { return all_reduce(data, data, reduction); }
  /// Only the root gets it.
  Result reduce(ConstBuffer in, Buffer out, int root, Reduction reduction = {});
  Result reduce(Buffer data, int root, Reduction reduction = {}) {
    return reduce(data, data, root, reduction);
  }
  /// Each rank gets its block of it.
  Result reduce_scatter(ConstBuffer in, Buffer out, Reduction reduction = {});

  /// Every rank gets the root's input.
  Result broadcast(ConstBuffer in, Buffer out, int root);
  Result broadcast(Buffer data, int root) { return broadcast(data, data, root); }
  /// Block r of the output is rank r's input: on every rank, or on the root.
  Result all_gather(ConstBuffer in, Buffer out);
  Result gather(ConstBuffer in, Buffer out, int root);
  /// Rank r gets block r of the root's input.
  Result scatter(ConstBuffer in, Buffer out, int root);
  /// Block r of the input goes to rank r, and block r of the output comes from it.
  Result all_to_all(ConstBuffer in, Buffer out);
  Result all_to_all(Buffer data) { return all_to_all(data, data); }

  /// The same with blocks of different lengths, packed end to end. The counts are copied.
  Result all_gather_v(ConstBuffer in, Buffer out, Counts counts);
  Result all_to_all_v(ConstBuffer in, Counts in_counts, Buffer out, Counts out_counts);

  /// Messages between two ranks arrive in order. A send may wait until its receive has begun.
  Result send(ConstBuffer in, int to);
  Result receive(Buffer out, int from);
  /// On shm and tcp, a receive takes only messages with its tag, and may overtake those with another. The
  /// two calls above use the tag 0.
  Result send(ConstBuffer in, int to, int tag);
  Result receive(Buffer out, int from, int tag);
  /// From whichever rank sends that tag. `from` must live as long as `out`, and then holds that rank.
  Result receive_any(Buffer out, int& from, int tag = 0);
  /// Both at once, so that ranks can exchange or shift without waiting for each other.
  Result send_receive(ConstBuffer in, int to, Buffer out, int from);

  /// Finishes once every rank has called it.
  Result barrier();

 private:
  friend class Communicator;
  friend class OnStream;
  friend struct detail::Access;
  explicit Operations(detail::Group* group, std::optional<void*> stream = std::nullopt) noexcept
      : group_(group), stream_(stream) {}
  detail::Group* group_;
  std::optional<void*> stream_;
};

/// A communicator's calls on one CUDA stream. They take device buffers, return once they are on the stream,
/// and can be captured in a graph. What goes wrong later is thrown by a later call or by synchronize().
/// It owns nothing: the communicator and the stream must outlive it.
class LOCKSTEP_API OnStream : public Operations<void> {
 public:
  /// Launches the calls that `calls` makes on this stream as one, when it returns, so that none of them waits
  /// for another. It may make no other use of the communicator. If it throws, none is launched.
  void group(const std::function<void()>& calls);

  /// Waits for all the stream's work, graphs included, for at most the timeout. Use it in place of
  /// cudaStreamSynchronize, which waits for ever for a rank that has died.
  void synchronize();

 private:
  friend class Communicator;
  OnStream(detail::Group* group, void* stream) noexcept : Operations(group, stream) {}
};

/// One rank's handle on a fixed group. One thread at a time may use it, except for abort().
/// Any Error but `unsupported` poisons it: that call's outputs are unspecified, later calls throw the
/// same Error, and peers fail too. Destroying it waits for its asynchronous calls.
class LOCKSTEP_API Communicator : public Operations<void> {
 public:
  /// Joins the job that the launcher started, or makes a world of one if there is none.
  static Communicator from_environment(Options options = {});

  /// Joins `size` ranks that meet in `store`. A store serves any number of communicators, if all ranks
  /// build them in the same order.
  Communicator(int rank, int size, std::shared_ptr<Store> store, const Options& options = {});

  /// Borrows a vendor's communicator, such as an MPI_Comm with method "mpi" or "mpich", or an ncclComm_t with
  /// "nccl". The caller keeps it alive for as long as this one, and frees it.
  template <class Handle>
  static Communicator borrow(Handle handle, const Options& options) {
    return borrow_handle(&handle, sizeof(Handle), options);  // NOLINT(bugprone-sizeof-expression)
  }

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;
  ~Communicator();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  /// The method in use, also when it was picked from the topology.
  [[nodiscard]] const std::string& method() const;
  /// The CUDA device that the method works on; none if it has no GPU of its own.
  [[nodiscard]] std::optional<int> device() const;

  /// The same calls, returning at once: `auto request = comm.async().all_reduce(data);`
  /// A thread of the communicator's runs them, in the order in which they were made.
  [[nodiscard]] Operations<Request> async() const noexcept { return Operations<Request>(group_); }

  /// The same calls on a cudaStream_t: `comm.on(stream).all_reduce(data);` Only for a method with a device().
  [[nodiscard]] OnStream on(void* stream) const noexcept { return {group_, stream}; }

  /// A hint that a device buffer will be used often. All ranks register theirs, or none does. A method that
  /// gains nothing by it does nothing.
  [[nodiscard]] Registration register_buffer(ConstBuffer buffer);

  /// Collective. Ranks with the same colour form a new communicator, ordered by key and then by rank.
  /// A rank that passes a negative colour gets none.
  std::optional<Communicator> split(int color, int key = 0);

  /// Collective, with the same count on every rank.
  template <Element T>
  SharedBuffer<T> allocate(std::size_t count) {
    return SharedBuffer<T>(allocate_elements(count, sizeof(T)), count);
  }

  /// Replaces Options::timeout for this rank's later calls. Only on shm and tcp.
  void set_timeout(std::chrono::duration<double> timeout);

  /// From any thread: poisons the communicator, so that waiting and later calls throw `aborted`.
  void abort() noexcept;

 private:
  friend struct detail::Access;
  explicit Communicator(std::unique_ptr<detail::Group> group);
  static Communicator borrow_handle(const void* handle, std::size_t bytes, const Options& options);
  std::shared_ptr<void> allocate_elements(std::size_t count, std::size_t element_size);
};

}  // namespace lockstep
