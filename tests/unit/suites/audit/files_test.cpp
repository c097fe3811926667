// History files: what is written is read back, and damage is told from a torn end.
#include <malloc.h>
#include <rapidcheck.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>

#include "lib/history/reader.hpp"
#include "simulated_job.hpp"

namespace lockstep::audit {
namespace {

constexpr const char* first_file = "history-g0-r0.jsonl";
const std::string header_line = R"({"kind":"history","version":1,"rank":0,"ranks":1})"
                                "\n";

class Files : public AuditTest {
 protected:
  testing::AssertionResult is_refused(const std::string& text, const std::string& words) {
    write(first_file, text);
    return refuses([&] { audit_job(folder()); }, words);
  }
};

TEST_F(Files, ANameGivesItsGenerationAndRank) {
  const history::Writer writer(folder(), {.rank = 3, .ranks = 4, .generation = 12});
  const auto name = history::parse_file_name(std::filesystem::directory_iterator(folder())->path());
  ASSERT_TRUE(name);
  EXPECT_EQ(name->generation, 12);
  EXPECT_EQ(name->rank, 3);
  for (const char* other : {"history-copy.jsonl", "history-g0-r0.jsonl.bak", "history-r0-g0.jsonl",
                            "history-g-r.jsonl", "history-g0-r4294967296.jsonl", "history-g0-r0.jsonl/x"})
    EXPECT_FALSE(history::parse_file_name(other)) << other;
}

TEST_F(Files, ReadBackAsWritten) {
  // More than one block of the reader, on one line.
  const std::vector<std::int64_t> samples(40'000, 4'000'000'000);
  const history::State state{{{"a \"quoted\"\nname", "1"}}, {}, {{"b", "2"}}};
  history::Writer writer(
      folder(), {.first_step = 5, .exact = true, .method = "shm", .window_passes = 2, .state = state});
  writer.write(history::Intent{.step = 5, .epoch = 0, .samples = samples});
  writer.write(
      history::Commit{.step = 5, .skipped = true, .rate = 0.1 / 3, .loss = INFINITY, .state = state});
  writer.finish();

  history::Reader reader(folder() / first_file);
  EXPECT_EQ(reader.header().value().state, state);
  EXPECT_EQ(reader.header().value().window_passes, 2);
  const history::Step step = reader.next().value();
  EXPECT_EQ(step.intents.at(0).samples, samples);
  EXPECT_TRUE(step.commit.value().skipped);
  EXPECT_EQ(step.commit.value().rate, 0.1 / 3);
  EXPECT_TRUE(std::isnan(step.commit.value().loss.value()));
  EXPECT_EQ(step.commit.value().gradient_norm, std::nullopt);
  EXPECT_FALSE(reader.next());
  EXPECT_TRUE(reader.finished());
}

TEST_F(Files, AreNeverOverwritten) {
  write(first_file, "precious");
  EXPECT_TRUE(refuses([&] { history::Writer(folder(), {}); }, "earlier run"));
  EXPECT_EQ(read(first_file), "precious");
}

TEST_F(Files, AFullDiskStopsTheRecordingAndNotTheJob) {
  const auto record_with_little_room = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    history::Writer writer(folder(), {});
    for (int step = 1; step < 100; ++step) writer.write(history::Commit{.step = step, .updates = step});
    std::_Exit(writer.error().starts_with("cannot write") ? 0 : 1);
  };
  EXPECT_EXIT(record_with_little_room(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(finds(audit_job(folder()), {"evidence", {}, {}, "has not finished", Status::inconclusive}));
}

TEST_F(Files, CutAtAnyByteTheyReadAndRaiseNoAlarm) {
  SimulatedJob(2, 2).write(folder());
  const std::string whole = read(first_file);
  const std::size_t last_commit_end = whole.rfind("}\n", whole.size() - 3);
  for (std::size_t length = whole.size(); length-- > 0;) {
    std::filesystem::resize_file(folder() / first_file, length);
    const Report report = audit_job(folder(), {.unfinished = true});
    ASSERT_EQ(report.status(), length > last_commit_end ? Status::pass : Status::inconclusive)
        << length << text_of(report);
  }
}

TEST_F(Files, AnyChangedByteIsJudgedOrRefused) {
  SimulatedJob(2, 6).write(folder());
  const std::string whole = read(first_file);
  EXPECT_TRUE(rc::check([&] {
    std::string text = whole;
    const auto position = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, whole.size()));
    text[position] = *rc::gen::elementOf(std::string("0179-e.\"{}[],:\n x"));
    write(first_file, text);
    try {
      RC_ASSERT(audit_job(folder()).verdicts.size() == 7U);
    } catch (const Error& error) {
      RC_ASSERT(error.code() == ErrorCode::invalid_argument);
      RC_ASSERT(std::string(error.what()).find(first_file) != std::string::npos);
    }
  }));
}

TEST_F(Files, ReadAsEditorsAndCrashesLeaveThem) {
  const std::string commit = R"({"kind":"commit","step":1,"updates":1,"from_a_later_release":true})";
  const std::string torn = R"({"kind":"commit","weights":{"a\"}}":"1"})";
  write(first_file, "\xef\xbb\xbf" + header_line + "\r\n\n" + commit + "\r\n" + torn + std::string(99, '\0'));
  EXPECT_TRUE(
      finds(audit_job(folder(), {.unfinished = true}), {"windows", {}, {}, "1 window", Status::pass}));
}

TEST_F(Files, NonFiniteNumbersReadAsPythonWritesThem) {
  write(first_file,
        header_line + R"({"kind":"commit","step":1,"loss":NaN,"rate":-Infinity,"weights":{"NaN":"1"}})");
  const history::Commit commit = history::Reader(folder() / first_file).next().value().commit.value();
  EXPECT_TRUE(std::isnan(commit.loss.value()));
  EXPECT_TRUE(std::isnan(commit.rate.value()));
  EXPECT_EQ(commit.state.weights.at(0).tensor, "NaN");
}

TEST_F(Files, DamageIsRefusedWithItsLine) {
  const std::string commit = R"({"kind":"commit","step":2})"
                             "\n";
  EXPECT_TRUE(is_refused(header_line + "{\"kind\":\n" + commit, "r0.jsonl:2: this line is cut short"));
  EXPECT_TRUE(is_refused(header_line + "{'kind':'end'}", ":2: not valid JSON"));
  EXPECT_TRUE(is_refused(header_line + R"({"kind":"Commit"})", ":2: its 'kind' is none of"));
  EXPECT_TRUE(is_refused(header_line + commit + R"({"kind":"commit","step":1})", ":3: step 1 where step 2"));
  EXPECT_TRUE(is_refused(header_line + R"({"kind":"commit","step":"2"})", ":2: the field 'step'"));
  EXPECT_TRUE(is_refused(header_line + R"({"kind":"intent","step":1,"samples":[-1]})", "'samples' holds -1"));
  EXPECT_TRUE(is_refused(header_line + header_line, "second header"));
  EXPECT_TRUE(is_refused(commit, ":1: a history starts with"));
  EXPECT_TRUE(is_refused("step,loss\n", "not valid JSON"));
  EXPECT_TRUE(is_refused("\xff\xfe{", "UTF-16"));
  EXPECT_TRUE(
      is_refused(R"({"kind":"history","version":2})", "version 2, and this Lockstep reads version 1"));
  EXPECT_TRUE(is_refused(R"({"kind":"history","version":1,"rank":2,"ranks":2})", "'rank' holds 2"));
}

TEST_F(Files, MemoryDoesNotGrowWithTheSteps) {
  constexpr std::int64_t steps = 5000;
  const std::string job = saved(SimulatedJob(2, steps));
  const std::string reference = saved(SimulatedJob(1, steps));
  std::array<std::size_t, 2> peak_by_half{};
  const auto measure = [&](std::int64_t step) {
    const struct mallinfo2 heap = mallinfo2();
    std::size_t& peak = peak_by_half.at(step > steps / 2 ? 1 : 0);
    peak = std::max(peak, heap.uordblks + heap.hblkhd);
  };
  EXPECT_TRUE(passes(audit_job(job, {.reference = reference, .progress = measure})));
  EXPECT_LT(peak_by_half[1], peak_by_half[0] + steps / 2 * sizeof(std::int64_t));
}

TEST_F(Files, TwoJobsInOneFolderAreRefused) {
  write("history-copy.jsonl", header_line);
  EXPECT_TRUE(is_refused(header_line, "both hold rank 0"));
  EXPECT_TRUE(is_refused(R"({"kind":"history","version":1,"rank":1,"ranks":2})", "has 2 ranks"));
}

}  // namespace
}  // namespace lockstep::audit
