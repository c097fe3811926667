// What lockstep.torch is built on: the Accumulator, the ElasticGroup and the Sampler.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include <lockstep/accumulator.hpp>
#include <lockstep/elastic.hpp>
#include <lockstep/sampler.hpp>

#include "module.hpp"

namespace lockstep::python {
namespace {

using namespace nb::literals;

/// An Accumulator on a communicator of its own, so that its buckets can travel beside the caller's calls.
class AccumulatorObject {
 public:
  AccumulatorObject(SharedCommunicator& parent, const nb::list& gradients,
                    const AccumulatorOptions& options) {
    std::vector<Buffer> buffers;
    for (const nb::handle gradient : gradients)
      buffers.push_back(gradients_.emplace_back(gradient, Array::Use::write).buffer());
    parent.use([&](Communicator& comm) {
      comm_ = comm.split(0);
      accumulator_.emplace(comm_.value(), buffers, options);  // NOLINT(bugprone-unchecked-optional-access)
    });
  }
  AccumulatorObject(const AccumulatorObject&) = delete;
  AccumulatorObject& operator=(const AccumulatorObject&) = delete;
  /// Buckets in flight would wait for peers that may never send theirs.
  ~AccumulatorObject() {
    if (is_in_pass_) comm_->abort();
  }

  Accumulator& get() { return *accumulator_; }

  void begin_pass(std::size_t samples) {
    get().begin_pass(samples);
    is_in_pass_ = true;
  }
  const char* end_pass() {
    const char* const window = close([this] { return get().end_pass(); });
    is_in_pass_ = false;
    return window;
  }
  const char* flush() {
    return close([this] { return get().flush(); });
  }

 private:
  template <class Work>
  const char* close(const Work& work) {
    Accumulator::Window window{};
    without_gil([&] { window = work(); });
    return std::array{"open", "update", "skipped", "finished"}.at(static_cast<std::size_t>(window));
  }

  std::vector<Array> gradients_;
  std::optional<Communicator> comm_;
  std::optional<Accumulator> accumulator_;
  bool is_in_pass_ = false;
};

void bind_accumulator(nb::module_& module) {
  using Self = AccumulatorObject;
  nb::class_<Self>(module, "Accumulator")
      .def(
          "__init__",
          [](Self* self, CommunicatorObject& comm, const nb::list& gradients, int passes, bool average,
             double clip_norm, bool exact, const std::string& compression) {
            new (self) Self(*comm.shared, gradients,
                            {passes, average, clip_norm, exact, compression_named(compression)});
          },
          "comm"_a, "gradients"_a, nb::kw_only(), "passes"_a, "average"_a, "clip_norm"_a, "exact"_a,
          "compression"_a)
      .def("begin_pass", &Self::begin_pass, "samples"_a)
      .def(
          "ready", [](Self& self, std::size_t tensor) { without_gil([&] { self.get().ready(tensor); }); },
          "tensor"_a)
      .def("end_pass", &Self::end_pass)
      .def("flush", &Self::flush)
      .def_prop_ro("norm", [](Self& self) { return self.get().norm(); });
}

/// One of our errors that Python's body let through. The group may throw it on, and then its traceback
/// counts.
struct BodyError : Error {
  BodyError(const Error& error, const nb::python_error& raised) : Error(error), exception(raised) {}
  nb::python_error exception;
};

const char* run_group(ElasticGroup& group, const nb::callable& body) {
  const auto call_body = [&](Communicator& comm) {
    const nb::gil_scoped_acquire gil;
    const auto shared = std::make_shared<SharedCommunicator>(&comm);
    try {
      body(CommunicatorObject{shared});
    } catch (const nb::python_error& exception) {
      shared->close();
      if (const std::optional<Error> error = error_of(exception)) throw BodyError(*error, exception);
      throw;
    }
    shared->close();
  };
  ElasticGroup::Ending ending{};
  try {
    without_gil([&] { ending = group.run(call_body); });
  } catch (const BodyError& error) {
    throw nb::python_error(error.exception);
  }
  return std::array{"finished", "left", "gave_up"}.at(static_cast<std::size_t>(ending));
}

void bind_elastic_group(nb::module_& module) {
  nb::class_<ElasticGroup>(module, "ElasticGroup")
      .def(
          "__init__",
          [](ElasticGroup* self, bool leave_on_sigterm, const nb::kwargs& keywords) {
            const ElasticOptions options{.communicator = options_of(keywords),
                                         .leave_on_sigterm = leave_on_sigterm};
            without_gil([&] { new (self) ElasticGroup(ElasticGroup::from_environment(options)); });
          },
          "leave_on_sigterm"_a, "options"_a)
      .def(
          "add",
          [](ElasticGroup& group, const std::string& name, const nb::callable& save,
             const nb::callable& load) {
            group.add(
                name,
                [save] {
                  const nb::gil_scoped_acquire gil;
                  return from_bytes(save());
                },
                [load](const std::string& bytes) {
                  const nb::gil_scoped_acquire gil;
                  load(to_bytes(bytes));
                });
          },
          "name"_a, "save"_a, "load"_a)
      .def("run", &run_group, "body"_a)
      .def("commit", &ElasticGroup::commit)
      .def("leave", &ElasticGroup::leave)
      .def_prop_ro("generation", &ElasticGroup::generation)
      .def_prop_ro("is_leaving", &ElasticGroup::is_leaving)
      .def_prop_ro("is_keeper", &ElasticGroup::is_keeper);
}

void bind_sampler(nb::module_& module) {
  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<std::size_t, std::size_t, std::uint64_t, bool>(), "samples"_a, "batch"_a, "seed"_a,
           "shuffle"_a)
      .def_prop_ro("steps_per_epoch", &Sampler::steps_per_epoch)
      .def(
          "deal",
          [](Sampler& sampler, std::int64_t step, std::size_t micro_batch, int rank, int size) {
            std::vector<std::vector<std::size_t>> share;
            for (const Sampler::Indices indices : Sampler::deal(sampler.batch(step), micro_batch, rank, size))
              share.emplace_back(indices.begin(), indices.end());
            return share;
          },
          "step"_a, "micro_batch"_a, "rank"_a, "size"_a);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_accumulator(module);
  bind_elastic_group(module);
  bind_sampler(module);
}

}  // namespace lockstep::python
