// What a vendor's method must do beyond right values on every input, which are `lockstep check`'s to judge.

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <vector>

#include "collectives/communicator/access.hpp"
#include "scenario.hpp"

namespace lockstep::scenarios {
namespace {

using Values = std::vector<int>;
using namespace std::chrono_literals;

/// Distinct for each rank and position.
Values values_of(int rank, std::size_t count, std::size_t first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), 1000 * (rank + 1) + static_cast<int>(first));
  return values;
}

Values joined(int ranks, const std::function<Values(int)>& part) {
  Values all;
  for (int rank = 0; rank < ranks; ++rank) std::ranges::copy(part(rank), std::back_inserter(all));
  return all;
}

Values sums(int ranks, std::size_t count, std::size_t first = 0) {
  Values total(count);
  for (int rank = 0; rank < ranks; ++rank) {
    std::ranges::transform(total, values_of(rank, count, first), total.begin(), std::plus());
  }
  return total;
}

/// Prints the name of each collective that the method has, once it has given the right answer.
template <class Result>
void each_collective(Communicator& comm, Operations<Result> calls) {
  const int rank = comm.rank();
  const int size = comm.size();
  const int root = size - 1;
  const std::size_t own = rank;
  constexpr std::size_t n = 5;
  const Values block = values_of(rank, n);
  const Values blocks = values_of(rank, n * size);
  const Values gathered = joined(size, [](int r) { return values_of(r, n); });
  std::vector<std::size_t> rising(size);
  std::iota(rising.begin(), rising.end(), 0);
  const std::vector<std::size_t> level(size, own);

  Values out;
  const auto check = [&](const std::string& name, const Values& right, const std::function<Result()>& call) {
    out.assign(right.size(), -1);
    const auto failure = failure_of([&] {
      if constexpr (std::is_void_v<Result>)
        call();
      else
        call().wait();
    });
    if (failure == ErrorCode::unsupported) return;
    expect(!failure && out == right, "the right result from " + name);
    if (rank == 0) std::printf("has %s\n", name.c_str());
  };
  check("all_reduce", sums(size, n), [&] { return calls.all_reduce(block, out); });
  check("reduce", rank == root ? sums(size, n) : Values(), [&] { return calls.reduce(block, out, root); });
  check("reduce_scatter", sums(size, n, n * own), [&] { return calls.reduce_scatter(blocks, out); });
  check("broadcast", values_of(root, n), [&] { return calls.broadcast(block, out, root); });
  check("all_gather", gathered, [&] { return calls.all_gather(block, out); });
  check("gather", rank == root ? gathered : Values(), [&] { return calls.gather(block, out, root); });
  check("scatter", values_of(root, n, n * own), [&] { return calls.scatter(blocks, out, root); });
  check("all_to_all", joined(size, [&](int r) { return values_of(r, n, n * own); }),
        [&] { return calls.all_to_all(blocks, out); });
  const Values share = values_of(rank, own);
  check("all_gather_v", joined(size, [](int r) { return values_of(r, r); }),
        [&] { return calls.all_gather_v(share, out, rising); });
  const Values shares = values_of(rank, std::reduce(rising.begin(), rising.end()));
  check("all_to_all_v", joined(size, [&](int r) { return values_of(r, own, rank * (rank - 1) / 2); }),
        [&] { return calls.all_to_all_v(shares, rising, out, level); });
  const int left = (rank + size - 1) % size;
  check("send_receive", values_of(left, n),
        [&] { return calls.send_receive(block, (rank + 1) % size, out, left); });
  check("barrier", {}, [&] { return calls.barrier(); });
}

void makes_each_collective() {
  Communicator comm = Communicator::from_environment();
  each_collective<void>(comm, comm);
  each_collective(comm, comm.async());
}

/// The last rank's buffer is empty, so its address cannot say that the call is in place.
void exchanges_in_place_beside_an_empty_rank() {
  Communicator comm = Communicator::from_environment();
  const int others = comm.size() - 1;
  const std::size_t n = comm.rank() < others ? 50'000 : 0;
  std::vector<std::size_t> counts(others, n);
  counts.push_back(0);
  for (const bool blocks : {true, false}) {
    Values data = values_of(comm.rank(), n * others);
    if (blocks) comm.all_to_all_v(data, counts, data, counts);
    if (!blocks) comm.async().all_to_all_v(data, counts, data, counts).wait();
    expect(data == joined(others, [&](int r) { return values_of(r, n, n * comm.rank()); }),
           "each peer's block");
  }
  comm.barrier();
}

/// Rank 1 works in place, and the others do not.
template <class Result>
void mix_in_place(Communicator& comm, Operations<Result> calls, std::size_t n) {
  const int size = comm.size();
  const std::size_t own = n * comm.rank();
  const std::vector<std::size_t> counts(size, n);
  const Values block = values_of(comm.rank(), n);
  const Values blocks = values_of(comm.rank(), n * size);
  // In place, the input and the output begin at those elements of one buffer.
  const auto check = [&](const std::string& name, const Values& input, std::size_t in_at, const Values& right,
                         std::size_t out_at, const std::function<Result(Buffer, Buffer)>& call) {
    Values whole(n * size);
    Values apart(right.size());
    std::ranges::copy(input, whole.data() + in_at);
    int* const result = comm.rank() == 1 ? whole.data() + out_at : apart.data();
    const Buffer in(whole.data() + in_at, input.size());
    const Buffer out(result, right.size());
    if constexpr (std::is_void_v<Result>)
      call(in, out);
    else
      call(in, out).wait();
    expect(Values(result, result + right.size()) == right, "the right result from " + name);
  };
  const Values gathered = joined(size, [&](int r) { return values_of(r, n); });
  const Values exchanged = joined(size, [&](int r) { return values_of(r, n, own); });
  check("all_reduce", block, 0, sums(size, n), 0,
        [&](Buffer in, Buffer out) { return calls.all_reduce(in, out); });
  check("all_gather", block, own, gathered, 0,
        [&](Buffer in, Buffer out) { return calls.all_gather(in, out); });
  check("all_gather_v", block, own, gathered, 0,
        [&](Buffer in, Buffer out) { return calls.all_gather_v(in, out, counts); });
  check("all_to_all", blocks, 0, exchanged, 0,
        [&](Buffer in, Buffer out) { return calls.all_to_all(in, out); });
  check("all_to_all_v", blocks, 0, exchanged, 0,
        [&](Buffer in, Buffer out) { return calls.all_to_all_v(in, counts, out, counts); });
  check("reduce_scatter", blocks, 0, sums(size, n, own), own,
        [&](Buffer in, Buffer out) { return calls.reduce_scatter(in, out); });
}

void works_in_place_on_some_ranks() {
  Communicator comm = Communicator::from_environment();
  for (const std::size_t n : {0, 5, 20'000}) {
    mix_in_place<void>(comm, comm, n);
    mix_in_place(comm, comm.async(), n);
  }
}

void splits() {
  Communicator comm = Communicator::from_environment();
  std::optional<Communicator> pair = comm.split(comm.rank() == 1 ? -1 : 0, -comm.rank());
  expect(pair.has_value() == (comm.rank() != 1), "no communicator for a negative colour");
  if (pair) {
    Values order(2);
    pair->all_gather(Values{comm.rank()}, order);
    expect(order == Values{2, 0} && pair->method() == comm.method(),
           "the same method, in the order of the keys");
  }
  comm.barrier();
}

void answers_for_large_counts() {
  const Communicator comm = Communicator::from_environment();
  const Call call{.collective = Collective::all_reduce, .count = std::size_t{1} << 31};
  std::printf("objection: [%s]\n", detail::Access::engine(comm).objection(call).c_str());
}

void calls_both_ways() {
  Communicator comm = Communicator::from_environment();
  Values blocking(11);
  Values begun(22);
  Request request = comm.async().all_reduce(begun);
  comm.all_reduce(blocking);
  request.wait();
}

void promises_one_thread() { Communicator::from_environment({.threads = false}).barrier(); }

/// Rank 1 waits for ever, so rank 0 must be able to leave without it.
void fails_alone() {
  Communicator comm = Communicator::from_environment();
  comm.barrier();
  expect(comm.rank() != 0, "rank 0 to give up here");
  comm.barrier();
}

void times_out() {
  Communicator comm = Communicator::from_environment();
  Values data(1);
  if (comm.rank() == 1) std::this_thread::sleep_for(1h);
  expect(failure_of([&] { comm.async().all_reduce(data).wait(); }) == ErrorCode::timeout, "a timeout");
  expect(failure_of([&] { comm.barrier(); }) == ErrorCode::timeout, "the timeout again");
  expect(false, "rank 0 to give up here");
}

void hangs() {
  Communicator comm = Communicator::from_environment();
  Values data(1);
  if (comm.rank() == 1) std::this_thread::sleep_for(1h);
  comm.all_reduce(data);
}

/// Rank 0 waits in a call while it is stopped, and rank 1 joins the call once the file "go" is there.
void waits_for_a_file() {
  Communicator comm = Communicator::from_environment();
  comm.barrier();
  std::printf("rank %d is process %d\n", comm.rank(), getpid());
  std::fflush(stdout);
  while (comm.rank() == 1 && access("go", F_OK) != 0) std::this_thread::sleep_for(1ms);
  comm.barrier();
}

/// Longer than a rank may spend in MPI_Finalize.
void works_on_alone() {
  if (Communicator::from_environment().rank() == 0) std::this_thread::sleep_for(11s);
}

void receives_too_little() {
  Communicator comm = Communicator::from_environment();
  Values data(3 + comm.rank());
  if (comm.rank() == 0) comm.send(data, 1);
  if (comm.rank() == 1) comm.receive(data, 0);
}

void aborts() {
  Communicator comm = Communicator::from_environment();
  // A peer that was still connecting would learn of the abort there, and not in its call.
  Communicator aside = Communicator::from_environment({.method = "tcp"});
  aside.barrier();
  if (comm.rank() == 0) comm.abort();
  const ErrorCode right = comm.rank() == 0 ? ErrorCode::aborted : ErrorCode::peer_lost;
  expect(failure_of([&] { comm.barrier(); }) == right, "an error, and no timeout");
}

}  // namespace
}  // namespace lockstep::scenarios

int main(int argc, char** argv) {
  using namespace lockstep::scenarios;
  return play({{"collectives", makes_each_collective},
               {"empty_rank", exchanges_in_place_beside_an_empty_rank},
               {"some_in_place", works_in_place_on_some_ranks},
               {"split", splits},
               {"large", answers_for_large_counts},
               {"both_ways", calls_both_ways},
               {"one_thread", promises_one_thread},
               {"fail", fails_alone},
               {"timeout", times_out},
               {"hang", hangs},
               {"file", waits_for_a_file},
               {"alone", works_on_alone},
               {"short", receives_too_little},
               {"abort", aborts}},
              argc, argv);
}
