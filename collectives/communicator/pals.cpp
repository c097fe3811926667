#include "collectives/communicator/pals.hpp"

#include <array>
#include <cstdint>
#include <cstring>

namespace lockstep::detail {
namespace {

// The file holds C structs as they lie in memory. Later versions add fields only at the header's end.
constexpr std::int32_t latest_pals_version = 5;

struct PalsTable {
  std::uint64_t row_bytes;
  std::uint64_t offset;
  std::int32_t rows;
};

struct PalsHeader {
  std::int32_t version;
  std::uint64_t file_bytes;
  PalsTable networks, commands, ranks, hosts;
};

struct PalsRank {
  std::int32_t local_rank, command, host;
};

struct PalsHost {
  std::int32_t number;
  std::array<char, 64> name;
};

template <class Row>
std::optional<Row> pals_row(std::string_view bytes, const PalsTable& table, std::int32_t index) {
  if (index < 0 || index >= table.rows || table.offset > bytes.size() || table.row_bytes > bytes.size())
    return std::nullopt;
  const std::uint64_t start = table.offset + index * table.row_bytes;
  if (table.row_bytes < sizeof(Row) || start + sizeof(Row) > bytes.size()) return std::nullopt;
  Row row{};
  std::memcpy(&row, &bytes[start], sizeof row);
  return row;
}

}  // namespace

std::optional<PalsApplication> read_pals_application(std::string_view bytes) {
  const auto header = pals_row<PalsHeader>(bytes, {sizeof(PalsHeader), 0, 1}, 0);
  if (!header || header->version < 1 || header->version > latest_pals_version) return std::nullopt;
  const auto first = pals_row<PalsRank>(bytes, header->ranks, 0);
  const auto host = first ? pals_row<PalsHost>(bytes, header->hosts, first->host) : std::nullopt;
  if (!host) return std::nullopt;
  return PalsApplication{header->ranks.rows, header->hosts.rows,
                         std::string(host->name.data(), strnlen(host->name.data(), host->name.size()))};
}

}  // namespace lockstep::detail
