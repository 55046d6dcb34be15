// Predictor, Tensor and PredictorPool: Python's faces of Session and Handle.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <list>

#include "api/data_type.h"
#include "api/handle.h"
#include "arrays.h"
#include "base/thread_pool.h"
#include "bindings.h"
#include "gil.h"
#include "paddle_analysis_config.h"

namespace oarlock::python {
namespace {

using namespace nb::literals;

struct Predictor {
  std::shared_ptr<Session> session;
};

struct PredictorPool {
  std::vector<Predictor> predictors;
};

// Never waits while holding the GIL, which the thread whose turn it is may need.
std::unique_lock<Session> take_turn(Session& session) {
  std::unique_lock lock(session, std::try_to_lock);
  if (!lock) {
    const WithoutGil unlocked;
    lock.lock();
  }
  return lock;
}

// Makes a method of Handle wait for its turn.
template <auto kMethod, class... Args>
auto in_turn(Handle& handle, Args... arguments) {
  const auto turn = take_turn(handle.session());
  return (handle.*kMethod)(std::move(arguments)...);
}

// Calls `load` on a copy of the settings, which other threads may change once the GIL is released.
template <class Load>
auto load_unlocked(const paddle::AnalysisConfig& config, const Load& load) {
  const Settings settings = config.settings();
  const WithoutGil unlocked;
  return load(settings);
}

Predictor create_predictor(const paddle::AnalysisConfig& config) {
  return {
      load_unlocked(config, [](const Settings& settings) { return std::make_shared<Session>(settings); })};
}

void copy_from_cpu(Handle& handle, nb::handle data) {
  const ArrayView array(data);
  const auto turn = take_turn(handle.session());
  handle.reshape(array.shape());
  array.copy_to(handle.prepare(array.dtype()), handle.session().context().threads());
}

NumpyArray copy_to_cpu(const Handle& handle) {
  const auto turn = take_turn(handle.session());
  const Tensor& tensor = handle.tensor();
  Context& context = handle.session().context();
  const Tensor copy = context.new_tensor(tensor.dtype(), tensor.shape());
  parallel_copy(context.threads(), tensor.bytes(), copy.bytes(), tensor.byte_size());
  return to_numpy(copy);
}

// An array of CuPy, PyTorch or Numba, by the CUDA Array Interface.
void share_gpu_array(Handle& handle, nb::handle array, const nb::dict& description) {
  const nb::object type = nb::module_::import_("numpy").attr("dtype")(description["typestr"]);
  const std::optional<DType> dtype = dtype_named(nb::cast<std::string>(type.attr("name")));
  require(dtype && nb::cast<bool>(type.attr("isnative")), "an array of {} cannot be shared",
          nb::str(type).c_str());
  Shape shape = nb::cast<Shape>(description["shape"]);
  if (const nb::object given = description.attr("get")("strides");
      !given.is_none() && element_count(shape) > 0) {
    const Shape strides = nb::cast<Shape>(given), dense = contiguous_strides(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      require(shape[axis] == 1 || strides.at(axis) == dense[axis] * size_of(*dtype),
              "only a C-contiguous array can be shared");
  }
  const auto* address = std::bit_cast<const void*>(nb::cast<uintptr_t>(description["data"][0]));
  const std::shared_ptr<const void> owner(array.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire locked;
    Py_DecRef(object);
  });
  const auto turn = take_turn(handle.session());
  handle.share_on_gpu(*dtype, std::move(shape), address, owner);
}

void share_external_data(Handle& handle, nb::handle data) {
  if (const nb::object description = nb::getattr(data, "__cuda_array_interface__", nb::none());
      !description.is_none())
    return share_gpu_array(handle, data, nb::cast<nb::dict>(description));
  require(handle.side() == Side::kInput, "\"{}\" is an output; only inputs can share an array",
          handle.port().name);
  const std::shared_ptr<const ArrayView> array(new ArrayView(data), [](const ArrayView* view) {
    const nb::gil_scoped_acquire locked;
    delete view;
  });
  require(array->is_dense(), "only a C-contiguous array can be shared; use copy_from_cpu for this one");
  auto* elements = static_cast<std::byte*>(const_cast<void*>(array->data()));
  const auto turn = take_turn(handle.session());
  handle.share(Tensor(array->dtype(), array->shape(), Buffer(array, elements)));
}

void run(const Predictor& predictor) {
  const WithoutGil unlocked;
  const std::lock_guard turn(*predictor.session);
  predictor.session->run();
}

// Reads dense arrays where they lie. None stands for an input that is not needed.
std::vector<LodTensor> run_on(Session& session, const nb::sequence& arrays, std::vector<Lod> lods) {
  std::list<ArrayView> views;
  std::vector<LodTensor> inputs, outputs;
  const auto turn = take_turn(session);
  for (const nb::handle array : arrays) {
    LodTensor& input = inputs.emplace_back();
    if (inputs.size() <= lods.size()) input.lod = std::move(lods[inputs.size() - 1]);
    if (array.is_none()) continue;
    const ArrayView& view = views.emplace_back(array);
    if (view.is_dense()) {
      input.tensor = Tensor::borrow(view.dtype(), view.shape(), view.data());
    } else {
      input.tensor = session.context().new_tensor(view.dtype(), view.shape());
      view.copy_to(input.tensor);
    }
  }
  const WithoutGil unlocked;
  session.run(inputs, outputs);
  return outputs;
}

std::vector<NumpyArray> run_arrays(const Predictor& predictor, const nb::sequence& arrays) {
  std::vector<NumpyArray> results;
  for (const LodTensor& output : run_on(*predictor.session, arrays, {})) {
    results.push_back(to_numpy(output.tensor));
  }
  return results;
}

std::vector<std::pair<NumpyArray, Lod>> run_with_lod(const Predictor& predictor, const nb::sequence& arrays,
                                                     std::vector<Lod> lods) {
  std::vector<std::pair<NumpyArray, Lod>> results;
  for (LodTensor& output : run_on(*predictor.session, arrays, std::move(lods))) {
    results.emplace_back(to_numpy(output.tensor), std::move(output.lod));
  }
  return results;
}

int64_t shrink(const Predictor& predictor) {
  const auto turn = take_turn(*predictor.session);
  return predictor.session->shrink();
}

template <Side kSide>
std::vector<std::string> names(const Predictor& predictor) {
  return predictor.session->names(kSide);
}

template <Side kSide>
Handle handle_named(const Predictor& predictor, std::string_view name) {
  return {predictor.session, kSide, name};
}

template <Side kSide>
nb::typed<nb::dict, std::string, Shape> declared_shapes(const Predictor& predictor) {
  nb::dict shapes;
  for (const Port& port : predictor.session->ports(kSide)) shapes[port.name.c_str()] = port.shape;
  return shapes;
}

void refuse_hook(const Predictor& /*predictor*/, nb::handle /*hook*/) {
  unsupported("hooks cannot watch fused operators; to see a variable, name it in Config.set_output_names");
}

Predictor& retrieve(PredictorPool& pool, size_t index) {
  check_pool_index(index, pool.predictors.size());
  return pool.predictors[index];
}

void bind_tensor(nb::module_& module) {
  nb::class_<Handle>(module, "Tensor", "One input or output. It stays valid over runs and shapes.")
      .def("copy_from_cpu", &copy_from_cpu, "data"_a, "Sets the input's shape, type and elements.")
      .def("copy_to_cpu", &copy_to_cpu, "Returns the elements in a new array.")
      .def("share_external_data", &share_external_data, "data"_a, "Has each later run read this array.")
      .def("reshape", &in_turn<&Handle::reshape, Shape>, "shape"_a)
      .def("shape", &in_turn<&Handle::shape>)
      .def("set_lod", &in_turn<&Handle::set_lod, Lod>, "lod"_a)
      .def("lod", &in_turn<&Handle::lod>)
      .def("type", [](Handle& handle) { return public_type(in_turn<&Handle::dtype>(handle)); })
      .def("name", [](const Handle& handle) { return handle.port().name; });
}

void bind_pool(nb::module_& module) {
  const auto construct = [](PredictorPool* self, const paddle::AnalysisConfig& config, size_t size) {
    const auto sessions =
        load_unlocked(config, [&](const Settings& settings) { return open_pool(settings, size); });
    new (self) PredictorPool;
    for (const auto& session : sessions) self->predictors.push_back({session});
  };
  nb::class_<PredictorPool>(module, "PredictorPool", "One predictor and its clones, for as many threads.")
      .def("__init__", construct, "config"_a, "size"_a = 1)
      .def("retrieve", &retrieve, "index"_a, nb::rv_policy::reference_internal)
      .def("retrive", &retrieve, "index"_a, nb::rv_policy::reference_internal);
}

}  // namespace

void bind_predictor(nb::module_& module) {
  bind_tensor(module);
  nb::class_<Predictor>(module, "Predictor", "A loaded model. Calls from several threads take turns.",
                        nb::is_weak_referenceable())
      .def(
          "__init__",
          [](Predictor* self, const paddle::AnalysisConfig& config) {
            new (self) Predictor(create_predictor(config));
          },
          "config"_a)
      .def("get_input_names", &names<Side::kInput>)
      .def("get_output_names", &names<Side::kOutput>)
      .def("get_input_handle", &handle_named<Side::kInput>, "name"_a)
      .def("get_output_handle", &handle_named<Side::kOutput>, "name"_a)
      .def("get_input_tensor_shape", &declared_shapes<Side::kInput>)
      .def("get_output_tensor_shape", &declared_shapes<Side::kOutput>)
      .def("run", &run, "Runs on what the input handles hold.")
      .def("run", &run_arrays, "inputs"_a, "Runs on arrays in the model's order, without copying them.")
      .def("run_with_lod", &run_with_lod, "inputs"_a, "lods"_a,
           "As run(inputs), with a LoD beside each array.")
      .def(
          "clone", [](const Predictor& self) { return Predictor{self.session->clone()}; },
          "Returns a predictor that shares the weights, for another thread.")
      .def(
          "cancel", [](const Predictor& self) { return self.session->cancel(); },
          "Stops the run on another thread, and says whether there is one.")
      .def("try_shrink_memory", &shrink, "Frees scratch memory, and returns how many bytes.")
      .def("clear_intermediate_tensor", [](const Predictor& self) { shrink(self); })
      .def("register_input_hook", &refuse_hook, "hook"_a)
      .def("register_output_hook", &refuse_hook, "hook"_a);
  bind_pool(module);
  module.def("create_predictor", &create_predictor, "config"_a);
}

}  // namespace oarlock::python
