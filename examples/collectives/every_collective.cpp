// Uses every collective once, and checks what each gives:
//
//   lockstep run --ranks 3 --method tcp:ring -- ./every_collective
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

#include <lockstep/lockstep.hpp>

namespace {

using lockstep::Communicator;
using Values = std::vector<std::int64_t>;
using Counts = std::vector<std::size_t>;

constexpr std::size_t block_size = 1001;

/// What rank `from` holds for rank `to`. Any rank can work it out, and no two elements are alike.
Values block(int from, int to = 0, std::size_t count = block_size) {
  Values values(count);
  std::int64_t next = (from * 10'000LL + to + 1) * 1'000'003;
  for (std::int64_t& value : values) value = next++;
  return values;
}

/// part(0), part(1) and so on for every rank, end to end.
Values joined(const Communicator& comm, auto part) {
  Values whole;
  for (int rank = 0; rank < comm.size(); ++rank) std::ranges::copy(part(rank), std::back_inserter(whole));
  return whole;
}

Values blocks_from(const Communicator& comm, int from) {
  return joined(comm, [&](int to) { return block(from, to); });
}

Values blocks_to(const Communicator& comm, int to) {
  return joined(comm, [&](int from) { return block(from, to); });
}

Values sum_for(const Communicator& comm, int to) {
  const Values blocks = blocks_to(comm, to);
  Values sum(block_size);
  for (std::size_t i = 0; i < blocks.size(); ++i) sum[i % block_size] += blocks[i];
  return sum;
}

int root_of(const Communicator& comm) { return comm.size() / 2; }

bool all_reduce(Communicator& comm) {
  Values data = block(comm.rank());
  comm.all_reduce(data);
  return data == sum_for(comm, 0);
}

bool maximum(Communicator& comm) {
  const std::vector<float> in{static_cast<float>(comm.rank()), -0.5F - static_cast<float>(comm.rank())};
  std::vector<float> out(2);
  comm.all_reduce(in, out, lockstep::Op::max);
  return out == std::vector<float>{static_cast<float>(comm.size() - 1), -0.5F};
}

bool reduce(Communicator& comm) {
  Values out(block_size);
  comm.reduce(block(comm.rank()), out, root_of(comm));
  return comm.rank() != root_of(comm) || out == sum_for(comm, 0);
}

bool reduce_scatter(Communicator& comm) {
  Values out(block_size);
  comm.reduce_scatter(blocks_from(comm, comm.rank()), out);
  return out == sum_for(comm, comm.rank());
}

bool broadcast(Communicator& comm) {
  Values data = block(comm.rank());
  comm.broadcast(data, root_of(comm));
  return data == block(root_of(comm));
}

bool all_gather(Communicator& comm) {
  Values out(block_size * comm.size());
  comm.all_gather(block(comm.rank()), out);
  return out == blocks_to(comm, 0);
}

bool gather(Communicator& comm) {
  Values out(block_size * comm.size());
  comm.gather(block(comm.rank()), out, root_of(comm));
  return comm.rank() != root_of(comm) || out == blocks_to(comm, 0);
}

bool scatter(Communicator& comm) {
  Values out(block_size);
  comm.scatter(blocks_from(comm, comm.rank()), out, root_of(comm));
  return out == block(root_of(comm), comm.rank());
}

bool all_to_all(Communicator& comm) {
  Values out(block_size * comm.size());
  comm.all_to_all(blocks_from(comm, comm.rank()), out);
  return out == blocks_to(comm, comm.rank());
}

Values uneven_block(int from, int to) { return block(from, to, 1 + 3 * from + to); }

bool all_gather_v(Communicator& comm) {
  const Values expected = joined(comm, [](int from) { return uneven_block(from, 0); });
  Counts counts(comm.size());
  for (int from = 0; from < comm.size(); ++from) counts[from] = uneven_block(from, 0).size();
  Values out(expected.size());
  comm.all_gather_v(uneven_block(comm.rank(), 0), out, counts);
  return out == expected;
}

bool all_to_all_v(Communicator& comm) {
  const Values in = joined(comm, [&](int to) { return uneven_block(comm.rank(), to); });
  const Values expected = joined(comm, [&](int from) { return uneven_block(from, comm.rank()); });
  Counts in_counts(comm.size());
  Counts out_counts(comm.size());
  for (int peer = 0; peer < comm.size(); ++peer) {
    in_counts[peer] = uneven_block(comm.rank(), peer).size();
    out_counts[peer] = uneven_block(peer, comm.rank()).size();
  }
  Values out(expected.size());
  comm.all_to_all_v(in, in_counts, out, out_counts);
  return out == expected;
}

bool send_and_receive(Communicator& comm) {
  Values data = block(comm.rank());
  if (comm.rank() > 0) comm.receive(data, comm.rank() - 1);
  if (comm.rank() + 1 < comm.size()) comm.send(data, comm.rank() + 1);
  return data == block(0);
}

bool send_receive(Communicator& comm) {
  const int left = (comm.rank() + comm.size() - 1) % comm.size();
  Values out(block_size);
  comm.send_receive(block(comm.rank()), (comm.rank() + 1) % comm.size(), out, left);
  return out == block(left);
}

bool asynchronous(Communicator& comm) {
  Values first = block(comm.rank(), 1);
  Values second = block(comm.rank(), 2);
  lockstep::Request first_request = comm.async().all_reduce(first);
  lockstep::Request second_request = comm.async().all_reduce(second);
  second_request.wait();
  first_request.wait();
  return first == sum_for(comm, 1) && second == sum_for(comm, 2);
}

bool shared_buffer(Communicator& comm) {
  auto shared = comm.allocate<std::int64_t>(block_size);
  std::ranges::copy(block(comm.rank()), shared.begin());
  comm.all_reduce(shared);
  return std::ranges::equal(shared, sum_for(comm, 0));
}

bool split(Communicator& comm) {
  auto half = comm.split(comm.rank() % 2);
  return half && half->rank() == comm.rank() / 2 && all_reduce(*half);
}

/// It has no result, so only an error shows.
bool barrier(Communicator& comm) {
  comm.barrier();
  return true;
}

struct Trial {
  const char* name;
  bool (*is_right)(Communicator&);
};

/// "right", "WRONG" or "unsupported": a vendor's library may lack a collective, and then says so on every
/// rank.
std::string attempt(const Trial& trial, Communicator& comm) {
  try {
    return trial.is_right(comm) ? "right" : "WRONG";
  } catch (const lockstep::Error& error) {
    if (error.code() != lockstep::ErrorCode::unsupported) throw;
    return "unsupported";
  }
}

}  // namespace

int main() {
  const std::vector<Trial> trials{
      {"all_reduce", all_reduce},
      {"maximum", maximum},
      {"reduce", reduce},
      {"reduce_scatter", reduce_scatter},
      {"broadcast", broadcast},
      {"all_gather", all_gather},
      {"gather", gather},
      {"scatter", scatter},
      {"all_to_all", all_to_all},
      {"all_gather_v", all_gather_v},
      {"all_to_all_v", all_to_all_v},
      {"send_and_receive", send_and_receive},
      {"send_receive", send_receive},
      {"asynchronous", asynchronous},
      {"shared_buffer", shared_buffer},
      {"split", split},
      {"barrier", barrier},
  };
  try {
    Communicator comm = Communicator::from_environment();
    bool wrong = false;
    for (const Trial& trial : trials) {
      const std::string verdict = attempt(trial, comm);
      wrong = wrong || verdict == "WRONG";
      if (comm.rank() == 0 || verdict == "WRONG") std::cout << trial.name << ": " << verdict << '\n';
    }
    if (comm.rank() == 0) std::cout << comm.size() << " ranks on " << comm.method() << '\n';
    return wrong ? 1 : 0;
  } catch (const lockstep::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
