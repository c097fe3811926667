#include "collectives/communicator/progress.hpp"

#include "lib/os/quiet_thread.hpp"

namespace lockstep::detail {
namespace {

constexpr std::size_t pool_limit = 64;

bool is_message(const Operation& operation) {
  return !operation.task() && operation.call().collective == Collective::send_receive;
}

}  // namespace

Progress::Progress(GuardedEngine& engine)
    : engine_(engine), thread_(start_quiet_thread([this] { serve(); })) {}

Progress::~Progress() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Progress::drain() const {
  for (int left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
}

std::shared_ptr<Operation> Progress::spare_operation() {
  for (const std::shared_ptr<Operation>& operation : pool_) {
    if (operation.use_count() == 1) return operation;
  }
  auto operation = std::make_shared<Operation>();
  if (pool_.size() < pool_limit) pool_.push_back(operation);
  return operation;
}

void Progress::enqueue(std::shared_ptr<Operation> operation) {
  {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(std::move(operation));
    ++unfinished_;
  }
  changed_.notify_one();
}

bool Progress::take(std::vector<std::shared_ptr<Operation>>& taken) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closing_ || !queue_.empty() || !begun_.empty(); });
  taken.swap(queue_);
  return !taken.empty() || !begun_.empty();
}

void Progress::serve() {
  std::vector<std::shared_ptr<Operation>> taken;
  while (take(taken)) {
    const bool has_news = !taken.empty();
    for (std::shared_ptr<Operation>& operation : taken) {
      // Any other call may block, and those before it should not wait for that.
      if (!is_message(*operation)) test_begun();
      begin(std::move(operation));
    }
    taken.clear();
    // A failure here poisons the engine, and the test then ends each begun call with it.
    if (!has_news) engine_.attempt([](Engine& engine) { engine.idle(); });
    test_begun();
  }
}

void Progress::begin(std::shared_ptr<Operation> operation) {
  std::unique_ptr<Pending> pending;
  std::exception_ptr error = engine_.attempt([&](Engine& engine) {
    if (operation->task()) return operation->task()();
    pending = engine.start(operation->call());
    if (!pending) engine.run(operation->call());
  });
  operation->mark_begun();
  if (pending) {
    const Call& call = operation->call();
    const LineKey key =
        is_message(*operation) ? LineKey{call.to, call.from, call.tag} : LineKey{-2, ++collectives_begun_};
    begun_[key].push_back({std::move(operation), std::move(pending)});
  } else {
    finish(*operation, std::move(error));
  }
}

void Progress::test_begun() {
  for (auto& [key, line] : begun_) {
    while (!line.empty() && test(line.front())) line.pop_front();
  }
  std::erase_if(begun_, [](const auto& entry) { return entry.second.empty(); });
}

bool Progress::test(Begun& begun) {
  bool is_done = false;
  std::exception_ptr error = engine_.attempt([&](Engine& /*engine*/) { is_done = begun.pending->test(); });
  if (!is_done && !error) return false;
  begun.pending.reset();
  finish(*begun.operation, std::move(error));
  return true;
}

void Progress::finish(Operation& operation, std::exception_ptr error) {
  // First, so that a caller who has seen its last request finish has the engine to itself again.
  if (--unfinished_ == 0) unfinished_.notify_all();
  operation.finish(std::move(error));
}

}  // namespace lockstep::detail
