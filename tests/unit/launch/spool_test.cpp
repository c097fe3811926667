#include "launch/agent/spool.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <fstream>

#include <lockstep/error.hpp>

namespace lockstep::launch {
namespace {

/// Two spools only because each is a temporary folder.
struct Mirror {
  ~Mirror() {
    spool.discard();
    results.discard();
  }
  bool copy_some() {
    std::vector<FilePiece> pieces;
    const bool is_all = spool.collect(pieces, 1);
    for (const FilePiece& piece : pieces) write_piece(results.files(), piece, 0);
    return is_all;
  }

  Spool spool;
  Spool results;
};

RC_GTEST_PROP(Spool, MirrorsFilesAndShowsNoneInPart, ()) {
  Mirror mirror;
  const std::filesystem::path source = mirror.spool.files();
  const std::filesystem::path target = mirror.results.files();
  std::filesystem::create_directory(source / "sub");
  constexpr std::size_t size = 300'000;
  for (char version = 'a', last = static_cast<char>('a' + *rc::gen::inRange(0, 12)); version < last;
       ++version) {
    const int action = *rc::gen::resize(100, rc::gen::inRange(0, 6));
    if (action == 0) std::ofstream(source / "sub/history.jsonl", std::ios::app) << version << '\n';
    if (action == 1) std::filesystem::remove(source / "weights");
    if (action == 2) {
      std::ofstream(source / "weights.partial") << std::string(size, version);
      std::filesystem::rename(source / "weights.partial", source / "weights");
    }
    if (action > 2) mirror.copy_some();
    if (const auto held = read_small_file(target / "weights"))
      RC_ASSERT(*held == std::string(size, held->at(0)));
  }
  while (!mirror.copy_some()) {
  }
  for (const char* name : {"sub/history.jsonl", "weights"})
    RC_ASSERT((read_small_file(source / name) == read_small_file(target / name)));
}

TEST(Spool, WritesNothingOutsideTheFolder) {
  const Mirror mirror;
  const std::string beside = mirror.results.folder() / "beside";
  for (const std::string& name :
       {beside, std::string("../beside"), std::string("a/../../beside"), std::string("./results.jsonl")}) {
    const FilePiece piece{.name = name, .bytes = "x", .is_last = true};
    EXPECT_THROW(write_piece(mirror.results.files(), piece, 0), Error) << name;
  }
  EXPECT_TRUE(mirror.results.is_empty());
}

}  // namespace
}  // namespace lockstep::launch
