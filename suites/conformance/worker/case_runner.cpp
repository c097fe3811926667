#include "suites/conformance/worker/examiner.hpp"

#include <sys/mman.h>

#include <thread>

#include "collectives/engines/plugin/protection.hpp"
#include "lib/fail.hpp"
#include "suites/conformance/worker/worker.hpp"

namespace lockstep::conformance {
namespace {

using detail::Access;

constexpr std::chrono::milliseconds lateness{1};

std::int64_t now() { return Clock::now().time_since_epoch().count(); }

/// The call that one rank makes instead of the case's. It is as like it as can be: a type of the same width.
Case deviation(Case c) {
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

void excuse_flushing(Testimony& testimony) {
  std::erase_if(testimony.findings, [&](const Finding& finding) {
    const bool flushed = finding.fits(Symptom::flushed);
    if (flushed)
      testimony.notes.push_back({"subnormals are flushed, as its vendor documents", finding.text()});
    return flushed;
  });
}

}  // namespace

Examiner::Examiner(bool ours, Seconds timeout, Store& board, Access::Wrapper wrapper)
    : ours_(ours),
      timeout_(timeout),
      board_(board),
      wrapper_(std::move(wrapper)),
      comm_(start_up()),
      watchdog_(timeout) {}

void Examiner::shut_down() {
  watchdog_.disarm();
  Watchdog patient(std::max(timeout_, start_up_timeout));
  patient.set_position("shut-down");
  shared_ = {};
  mirror_.reset();
  const Communicator ending = std::move(comm_);
}

Communicator Examiner::start_up() {
  Watchdog patient(std::max(timeout_, start_up_timeout));
  patient.set_position("start-up");
  return join();
}

Communicator Examiner::join() {
  protection.repairs = false;
  Communicator comm = Communicator::from_environment();
  if (wrapper_) Access::wrap(comm, wrapper_);
  return comm;
}

Testimony Examiner::run(const Case& c, const std::string& text) {
  Testimony testimony;
  position_ = text;
  set_position(0);
  const auto type_name = type_name_of(c);
  type_name_ = type_name.value_or(0);
  testimony.skipped =
      type_name ? open_route(c.route) : fmt::format("it has no name {} for {}", c.type_name, name_of(c.type));
  if (!testimony.skipped.empty()) return testimony;
  if (c.mismatch != Mismatch::none) {
    run_mismatched(c, testimony);
  } else if (c.pacing >= Pacing::back_to_back) {
    run_at_once(c, testimony);
  } else {
    run_in_turn(c, testimony);
  }
  return testimony;
}

std::optional<std::uint8_t> Examiner::type_name_of(const Case& c) const {
  if (c.type_name.empty()) return 0;
  const std::vector<std::string> names = engine().type_names(c.type);
  const auto found = std::ranges::find(names, c.type_name);
  if (found == names.end()) return std::nullopt;
  return static_cast<std::uint8_t>(found - names.begin());
}

std::string Examiner::open_route(Route route) {
  if (route == Route::host) return "";
  if (route > Route::device && !comm_.device()) return "it has no calls on streams";
  try {
    if (!mirror_) mirror_.emplace(comm_);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return error.what();
  }
  return "";
}

void Examiner::send_buffers(const Case& c) {
  if (c.route != Route::host) mirror_->upload();
}

void Examiner::fetch_buffers(const Case& c) {
  if (c.route != Route::host) mirror_->download();
}

std::byte* Examiner::memory_for(const Case& c) {
  constexpr std::size_t huge_page = 2 << 20;
  // Growing in large steps keeps it rare, and the same on all ranks.
  const std::size_t bytes =
      round_up(trial_bytes(c) * static_cast<std::size_t>(calls_at_once(c)), 4 * huge_page);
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
    mirror_->reflect(c, {start, trial_bytes(c) * static_cast<std::size_t>(calls_at_once(c))});
  return start;
}

Call Examiner::call_of(const Case& c, const Trial& trial) const {
  Call call = trial.call();
  call.type_name = type_name_;
  return c.route == Route::host ? call : mirror_->on_device(call);
}

void Examiner::set_position(int call) {
  watchdog_.set_position(call == 0 ? position_ : fmt::format("{} (call {})", position_, call + 1));
}

void Examiner::run_in_turn(const Case& c, Testimony& testimony) {
  std::byte* const memory = memory_for(c);
  for (int call = 0; call < c.calls; ++call) {
    Trial trial(c, comm_.rank(), call, ours_, memory);
    testimony.skipped = engine().objection(call_of(c, trial));
    if (!testimony.skipped.empty()) return;
    if (c.pacing == Pacing::skewed &&
        comm_.rank() == (c.root + call + static_cast<int>(c.seed % 2)) % c.ranks) {
      std::this_thread::sleep_for(lateness);
    }
    send_buffers(c);
    make_call(c, trial, call, testimony);
    fetch_buffers(c);
    inspect(c, trial, call, testimony);
  }
}

void Examiner::run_at_once(const Case& c, Testimony& testimony) {
  std::byte* const memory = memory_for(c);
  std::deque<Trial> trials;
  for (int call = 0; call < c.calls; ++call) {
    trials.emplace_back(c, comm_.rank(), call, ours_,
                        memory + trial_bytes(c) * static_cast<std::size_t>(call));
  }
  testimony.skipped = engine().objection(call_of(c, trials.front()));
  if (!testimony.skipped.empty()) return;

  send_buffers(c);
  c.route > Route::device ? enqueue_at_once(c, trials) : call_at_once(c, trials, testimony);
  fetch_buffers(c);
  for (int call = 0; Trial & trial : trials) inspect(c, trial, call++, testimony);
}

void Examiner::call_at_once(const Case& c, const std::deque<Trial>& trials, Testimony& testimony) {
  std::vector<Request> requests;
  for (int call = 0; const Trial& trial : trials) {
    if (c.pacing == Pacing::overlapped) {
      requests.push_back(Access::start(comm_, call_of(c, trial)));
    } else {
      make_call(c, trial, call++, testimony);
    }
  }
  for (int call = static_cast<int>(requests.size()); call-- > 0;) {
    set_position(call);
    requests[static_cast<std::size_t>(call)].wait();
  }
}

void Examiner::enqueue_at_once(const Case& c, const std::deque<Trial>& trials) {
  std::vector<Call> calls;
  for (const Trial& trial : trials) calls.push_back(call_of(c, trial));
  mirror_->enqueue(calls, c.pacing == Pacing::overlapped);
}

void Examiner::run_mismatched(const Case& c, Testimony& testimony) {
  if (!ours_) return void(testimony.skipped = "only our own engines promise to notice mismatched calls");
  const Case own = comm_.rank() == c.root ? deviation(c) : c;
  const Trial trial(own, comm_.rank(), 0, ours_, memory_for(own));
  // The error poisons a communicator, so each such case gets its own.
  Communicator doomed = join();
  try {
    Access::run(doomed, trial.call());
    testimony.findings.push_back(
        {{Symptom::mismatch_missed},
         comm_.rank(),
         "",
         fmt::format("the call succeeded, though rank {} gave another {}", c.root, name_of(c.mismatch))});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::timeout) throw;
  }
}

void Examiner::make_call(const Case& c, const Trial& trial, int call, Testimony& testimony) {
  set_position(call);
  if (c.route > Route::device) return mirror_->enqueue(std::array{call_of(c, trial)}, false);
  if (c.collective == Collective::barrier) testimony.moments.push_back(now());
  Access::run(comm_, call_of(c, trial));
  if (c.collective == Collective::barrier) testimony.moments.push_back(now());
}

void Examiner::inspect(const Case& c, Trial& trial, int call, Testimony& testimony) {
  // One call's findings are enough unless they may be a known bug's. The rest must still be made, to stay in
  // step.
  if (std::ranges::all_of(testimony.findings, &Finding::is_accounted_for)) trial.inspect(testimony);
  if (engine().flushes_to_zero()) excuse_flushing(testimony);
  // Everything else has only one right answer.
  if (!reduces(c.collective) || !is_float(c.type)) return;
  if (c.pacing == Pacing::repeated) compare_with_first_call(c, trial, call, testimony);
  if (c.collective != Collective::all_reduce) return;
  testimony.digest = digest(trial.output().data(), trial.output().size(), testimony.digest);
  if (c.locate) compare_with_first_rank(c, trial, call, testimony);
}

void Examiner::compare_with_first_call(const Case& c, const Trial& trial, int call, Testimony& testimony) {
  if (call == 0) return first_output_.assign(trial.output().begin(), trial.output().end());
  Finding finding = difference(Numbers::of(c.type), first_output_, trial.output().data());
  if (finding.wrong == 0 || !testimony.findings.empty()) return;
  if (!ours_) {
    return testimony.notes.push_back({"the same call can give different bits",
                                      fmt::format("{}, then {}", finding.expected, finding.actual)});
  }
  finding.symptoms = {Symptom::not_repeatable};
  finding.rank = comm_.rank();
  finding.call = call;
  finding.detail = "that is what the first call gave";
  testimony.findings.push_back(finding);
}

void Examiner::compare_with_first_rank(const Case& c, const Trial& trial, int call, Testimony& testimony) {
  constexpr std::size_t piece = 512 << 10;
  const std::span<const std::byte> output = trial.output();
  std::string theirs;
  for (std::size_t at = 0; at < output.size(); at += piece) {
    const std::string key = fmt::format("output/{}", comparisons_++);
    if (comm_.rank() == 0)
      board_.set(key, {reinterpret_cast<const char*>(&output[at]), std::min(piece, output.size() - at)});
    const std::optional<std::string> value = board_.wait(key, timeout_);
    if (!value) blame(0, ErrorCode::timeout, "rank 0 did not finish the call");
    theirs += *value;
  }
  Finding finding = difference(Numbers::of(c.type), std::as_bytes(std::span(theirs)), output.data());
  if (finding.wrong == 0 || !testimony.findings.empty()) return;
  finding.symptoms = {Symptom::ranks_disagree};
  finding.rank = comm_.rank();
  finding.call = call;
  finding.detail = "that is what rank 0 has";
  testimony.findings.push_back(finding);
}

}  // namespace lockstep::conformance
