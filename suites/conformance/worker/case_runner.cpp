#include "suites/conformance/worker/case_runner.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "lib/fail.hpp"

namespace lockstep::conformance {
namespace {

using detail::Access;

constexpr std::chrono::milliseconds lateness{1};

std::int64_t now() { return Clock::now().time_since_epoch().count(); }

/// The call that one rank makes instead of the case's. It is as like it as can be: a type of the same width.
Case mismatched_call(Case c) {
  if (c.mismatch == Mismatch::count) c.count = c.count > 2 ? c.count - 2 : c.count + 1;
  if (c.mismatch == Mismatch::op) c.op = c.op == Op::sum ? Op::max : Op::sum;
  if (c.mismatch == Mismatch::collective) {
    c.collective = c.collective == Collective::all_reduce ? Collective::all_gather : Collective::all_reduce;
    if (!reduces(c.collective)) c.op = Op::sum;
  }
  if (c.mismatch == Mismatch::dtype) {
    c.type = *std::ranges::find_if(all_data_types, [&](DataType type) {
      return size_of(type) == size_of(c.type) && is_float(type) != is_float(c.type);
    });
  }
  return c;
}

void turn_flushing_into_notes(RankResult& result) {
  std::erase_if(result.findings, [&](const Finding& finding) {
    const bool flushed = finding.fits(Symptom::flushed);
    if (flushed) result.notes.push_back({"subnormals are flushed, as its vendor documents", finding.text()});
    return flushed;
  });
}

}  // namespace

CaseRunner::CaseRunner(bool ours, Seconds timeout, Store& store, Access::Wrapper wrapper)
    : ours_(ours),
      timeout_(timeout),
      store_(store),
      wrapper_(std::move(wrapper)),
      comm_(start_up()),
      watchdog_(timeout) {}

void CaseRunner::shut_down() {
  watchdog_.disarm();
  Watchdog long_watchdog(std::max(timeout_, start_up_timeout));
  long_watchdog.set_position("shut-down");
  shared_ = {};
  device_.reset();
  const Communicator ending = std::move(comm_);
}

Communicator CaseRunner::start_up() {
  Watchdog long_watchdog(std::max(timeout_, start_up_timeout));
  long_watchdog.set_position("start-up");
  return join();
}

Communicator CaseRunner::join() {
  Communicator comm = Access::from_environment({}, Repairs::off);
  if (wrapper_) Access::wrap(comm, wrapper_);
  return comm;
}

RankResult CaseRunner::run(const Case& c, const std::string& text) {
  RankResult result;
  position_ = text;
  set_position(0);
  const auto type_name = type_name_of(c);
  type_name_ = type_name.value_or(0);
  result.skipped =
      type_name ? open_route(c.route) : fmt::format("it has no name {} for {}", c.type_name, name_of(c.type));
  if (!result.skipped.empty()) return result;
  if (c.mismatch != Mismatch::none) {
    run_mismatched(c, result);
  } else if (is_at_once(c.pacing)) {
    run_at_once(c, result);
  } else {
    run_one_by_one(c, result);
  }
  return result;
}

std::optional<std::uint8_t> CaseRunner::type_name_of(const Case& c) const {
  if (c.type_name.empty()) return 0;
  const std::vector<std::string> names = engine().type_names(c.type);
  const auto found = std::ranges::find(names, c.type_name);
  if (found == names.end()) return std::nullopt;
  return static_cast<std::uint8_t>(found - names.begin());
}

std::string CaseRunner::open_route(Route route) {
  if (route == Route::host) return "";
  if (uses_stream(route) && !comm_.device()) return "it has no calls on streams";
  try {
    if (!device_) device_.emplace(comm_);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return error.what();
  }
  return "";
}

void CaseRunner::send_buffers(const Case& c) {
  if (c.route != Route::host) device_->upload();
}

void CaseRunner::fetch_buffers(const Case& c) {
  if (c.route != Route::host) device_->download();
}

std::byte* CaseRunner::memory_for(const Case& c) {
  constexpr std::size_t huge_page = 2 << 20;
  // Growing in large steps keeps it rare, and the same on all ranks.
  const std::size_t bytes =
      round_up(guarded_bytes(c) * static_cast<std::size_t>(calls_at_once(c)), 4 * huge_page);
  if (c.shared && c.route == Route::host) {
    if (bytes > shared_.size()) shared_ = comm_.allocate<std::byte>(bytes);
    return shared_.data();
  }
  const bool grows = bytes + huge_page > private_.size();
  private_.reserve(bytes + huge_page);
  std::byte* const start =
      private_.data() + (0 - reinterpret_cast<std::uintptr_t>(private_.data())) % huge_page;
  if (grows) madvise(start, bytes, MADV_HUGEPAGE);
  if (c.route != Route::host)
    device_->begin_case(c, {start, guarded_bytes(c) * static_cast<std::size_t>(calls_at_once(c))});
  return start;
}

Call CaseRunner::call_of(const Case& c, const GuardedBuffers& buffers) const {
  Call call = buffers.call();
  call.type_name = type_name_;
  return c.route == Route::host ? call : device_->on_device(call);
}

void CaseRunner::set_position(int call) {
  watchdog_.set_position(call == 0 ? position_ : fmt::format("{} (call {})", position_, call + 1));
}

void CaseRunner::run_one_by_one(const Case& c, RankResult& result) {
  std::byte* const memory = memory_for(c);
  for (int call = 0; call < c.calls; ++call) {
    GuardedBuffers buffers(c, comm_.rank(), call, ours_, memory);
    result.skipped = engine().objection(call_of(c, buffers));
    if (!result.skipped.empty()) return;
    if (c.pacing == Pacing::skewed &&
        comm_.rank() == (c.root + call + static_cast<int>(c.seed % 2)) % c.ranks) {
      std::this_thread::sleep_for(lateness);
    }
    send_buffers(c);
    make_call(c, buffers, call, result);
    fetch_buffers(c);
    inspect(c, buffers, call, result);
  }
}

void CaseRunner::run_at_once(const Case& c, RankResult& result) {
  std::byte* const memory = memory_for(c);
  std::deque<GuardedBuffers> all_buffers;
  for (int call = 0; call < c.calls; ++call) {
    all_buffers.emplace_back(c, comm_.rank(), call, ours_,
                             memory + guarded_bytes(c) * static_cast<std::size_t>(call));
  }
  result.skipped = engine().objection(call_of(c, all_buffers.front()));
  if (!result.skipped.empty()) return;

  send_buffers(c);
  uses_stream(c.route) ? enqueue_at_once(c, all_buffers) : call_at_once(c, all_buffers, result);
  fetch_buffers(c);
  for (int call = 0; GuardedBuffers & buffers : all_buffers) inspect(c, buffers, call++, result);
}

void CaseRunner::call_at_once(const Case& c, const std::deque<GuardedBuffers>& all_buffers,
                              RankResult& result) {
  std::vector<Request> requests;
  for (int call = 0; const GuardedBuffers& buffers : all_buffers) {
    if (c.pacing == Pacing::overlapped) {
      requests.push_back(Access::start(comm_, call_of(c, buffers)));
    } else {
      make_call(c, buffers, call++, result);
    }
  }
  for (int call = static_cast<int>(requests.size()); call-- > 0;) {
    set_position(call);
    requests[static_cast<std::size_t>(call)].wait();
  }
}

void CaseRunner::enqueue_at_once(const Case& c, const std::deque<GuardedBuffers>& all_buffers) {
  std::vector<Call> calls;
  for (const GuardedBuffers& buffers : all_buffers) calls.push_back(call_of(c, buffers));
  device_->enqueue(calls, c.pacing == Pacing::overlapped);
}

void CaseRunner::run_mismatched(const Case& c, RankResult& result) {
  if (!ours_) return void(result.skipped = "only our own engines promise to notice mismatched calls");
  const Case own = comm_.rank() == c.root ? mismatched_call(c) : c;
  const GuardedBuffers buffers(own, comm_.rank(), 0, ours_, memory_for(own));
  // The error poisons a communicator, so each such case gets its own.
  Communicator disposable = join();
  try {
    Access::run(disposable, buffers.call());
    result.findings.push_back(
        {{Symptom::mismatch_missed},
         comm_.rank(),
         "",
         fmt::format("the call succeeded, though rank {} gave another {}", c.root, name_of(c.mismatch))});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::timeout) throw;
  }
}

void CaseRunner::make_call(const Case& c, const GuardedBuffers& buffers, int call, RankResult& result) {
  set_position(call);
  if (uses_stream(c.route)) return device_->enqueue(std::array{call_of(c, buffers)}, false);
  if (c.collective == Collective::barrier) result.barrier_times.push_back(now());
  Access::run(comm_, call_of(c, buffers));
  if (c.collective == Collective::barrier) result.barrier_times.push_back(now());
}

void CaseRunner::inspect(const Case& c, GuardedBuffers& buffers, int call, RankResult& result) {
  // One call's findings are enough unless they may be a known bug's. The rest must still be made, to stay in
  // step.
  if (std::ranges::all_of(result.findings, &Finding::is_fully_explained)) buffers.inspect(result);
  if (engine().info().flushes_to_zero) turn_flushing_into_notes(result);
  // Everything else has only one right answer.
  if (!reduces(c.collective) || !is_float(c.type)) return;
  if (c.pacing == Pacing::repeated) compare_with_first_call(c, buffers, call, result);
  if (c.collective != Collective::all_reduce) return;
  result.digest = digest(buffers.output().data(), buffers.output().size(), result.digest);
  if (c.locate) compare_with_first_rank(c, buffers, call, result);
}

void CaseRunner::compare_with_first_call(const Case& c, const GuardedBuffers& buffers, int call,
                                         RankResult& result) {
  if (call == 0) return first_output_.assign(buffers.output().begin(), buffers.output().end());
  Finding finding = difference(Numbers::of(c.type), first_output_, buffers.output().data());
  if (finding.wrong == 0 || !result.findings.empty()) return;
  if (!ours_) {
    return result.notes.push_back({"the same call can give different bits",
                                   fmt::format("{}, then {}", finding.expected, finding.actual)});
  }
  finding.symptoms = {Symptom::not_repeatable};
  finding.rank = comm_.rank();
  finding.call = call;
  finding.detail = "that is what the first call gave";
  result.findings.push_back(finding);
}

void CaseRunner::compare_with_first_rank(const Case& c, const GuardedBuffers& buffers, int call,
                                         RankResult& result) {
  constexpr std::size_t piece = 512 << 10;
  const std::span<const std::byte> output = buffers.output();
  std::string theirs;
  for (std::size_t at = 0; at < output.size(); at += piece) {
    const std::string key = fmt::format("output/{}", comparisons_++);
    if (comm_.rank() == 0)
      store_.set(key, {reinterpret_cast<const char*>(&output[at]), std::min(piece, output.size() - at)});
    const std::optional<std::string> value = store_.wait(key, timeout_);
    if (!value) blame(0, ErrorCode::timeout, "rank 0 did not finish the call");
    theirs += *value;
  }
  Finding finding = difference(Numbers::of(c.type), std::as_bytes(std::span(theirs)), output.data());
  if (finding.wrong == 0 || !result.findings.empty()) return;
  finding.symptoms = {Symptom::ranks_disagree};
  finding.rank = comm_.rank();
  finding.call = call;
  finding.detail = "that is what rank 0 has";
  result.findings.push_back(finding);
}

}  // namespace lockstep::conformance
