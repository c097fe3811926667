#include "module.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <map>

namespace lockstep::python {
namespace {

using namespace nb::literals;

/// A Python object with the methods of `_Store` in _native.pyi.
class PythonStore final : public Store {
 public:
  explicit PythonStore(nb::object store) : store_(std::move(store)) {}
  ~PythonStore() override {
    const nb::gil_scoped_acquire gil;
    store_.reset();
  }

  void set(const std::string& key, const std::string& value) override {
    const nb::gil_scoped_acquire gil;
    store_.attr("set")(key, to_bytes(value));
  }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    const nb::gil_scoped_acquire gil;
    const nb::object value = store_.attr("wait")(key, timeout.count());
    return value.is_none() ? std::nullopt : std::optional(from_bytes(value));
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    const nb::gil_scoped_acquire gil;
    return from_bytes(store_.attr("compare_and_swap")(key, to_bytes(expected), to_bytes(desired)));
  }

 private:
  nb::object store_;
};

/// `make` returns a Communicator, and runs without the GIL.
template <class Make>
CommunicatorObject build(const Make& make) {
  std::optional<Communicator> comm;
  without_gil([&] { comm = make(); });
  return {std::make_shared<SharedCommunicator>(std::move(*comm))};
}

void bind_communicator(nb::module_& module) {
  nb::class_<SharedRequest>(module, "Request")
      .def("wait", &SharedRequest::wait, "timeout"_a = nb::none())
      .def("done", &SharedRequest::done)
      .def_prop_ro("sender", &SharedRequest::sender);

  using Self = CommunicatorObject;
  nb::class_<AsynchronousCalls> asynchronous(module, "AsynchronousCalls");
  nb::class_<Self> communicator(module, "Communicator");
  bind_collectives(communicator, asynchronous);
  communicator
      .def(
          "__init__",
          [](Self* self, int rank, int size, const nb::object& store, const nb::kwargs& keywords) {
            const Options options = options_of(keywords);
            const auto shared = store.is_none() ? nullptr : std::make_shared<PythonStore>(store);
            new (self) Self(build([&] { return Communicator(rank, size, shared, options); }));
          },
          "rank"_a, "size"_a, "store"_a.none(), "options"_a)
      .def_static("from_environment",
                  [](const nb::kwargs& keywords) {
                    const Options options = options_of(keywords);
                    return build([&] { return Communicator::from_environment(options); });
                  })
      .def_prop_ro("rank", [](const Self& self) { return self.shared->get().rank(); })
      .def_prop_ro("size", [](const Self& self) { return self.shared->get().size(); })
      .def_prop_ro("method", [](const Self& self) { return self.shared->get().method(); })
      .def_prop_ro("asynchronous", [](const Self& self) { return AsynchronousCalls{self.shared}; })
      .def(
          "split",
          [](Self& self, int color, int key) -> std::optional<Self> {
            std::optional<Communicator> child;
            self.shared->use([&](Communicator& comm) { child = comm.split(color, key); });
            if (!child) return std::nullopt;
            return Self{std::make_shared<SharedCommunicator>(std::move(*child))};
          },
          "color"_a, "key"_a = 0)
      .def(
          "set_timeout",
          [](Self& self, double seconds) {
            self.shared->use([&](Communicator& comm) { comm.set_timeout(Seconds(seconds)); });
          },
          "seconds"_a)
      .def("abort", [](Self& self) { self.shared->abort(); })
      .def("close", [](Self& self) { self.shared->close(); })
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Self& self, const nb::args& /*exception*/) { self.shared->close(); });
}

}  // namespace

Options options_of(const nb::kwargs& keywords) {
  Options options;
  const std::map<std::string, std::string*> texts{{"method", &options.method}, {"address", &options.address},
                                                  {"plugin", &options.plugin}, {"library", &options.library},
                                                  {"host", &options.host},     {"tuning", &options.tuning}};
  for (const auto& [key, value] : keywords) {
    const std::string name = nb::str(key).c_str();
    double seconds = 0;
    int device = 0;
    if (name == "timeout" && nb::try_cast(value, seconds)) {
      options.timeout = Seconds(seconds);
    } else if (name == "device" && nb::try_cast(value, device)) {
      options.device = device;
    } else if (!texts.contains(name) || !nb::try_cast(value, *texts.at(name))) {
      const std::string reason =
          "cannot take " + name + "=" + nb::repr(value).c_str() +
          "; the options are timeout in seconds, device, and the strings method, address, plugin, library, "
          "host and tuning";
      throw nb::type_error(reason.c_str());
    }
  }
  return options;
}

}  // namespace lockstep::python

NB_MODULE(_native, module) {
  // A script's last communicator often outlives the interpreter, which is no leak worth a warning.
  nanobind::set_leak_warnings(false);
  lockstep::python::install_error_handling();
  lockstep::python::bind_communicator(module);
  lockstep::python::bind_training(module);
}
