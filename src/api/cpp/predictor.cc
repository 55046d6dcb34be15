#include "api/cpp/predictor.h"

#include "api/cpp/boundary.h"
#include "api/data_type.h"
#include "api/handle.h"
#include "api/log.h"
#include "base/thread_pool.h"
#include "base/whole_file.h"

namespace oarlock {
namespace {

LodTensor view_of(const paddle::PaddleTensor& input) {
  const DType dtype = engine_type(input.dtype).value();
  Shape shape = engine_shape(input.shape);
  const int64_t needed = byte_size(dtype, shape);
  require(static_cast<size_t>(needed) <= input.data.length(), "{}{} needs {} bytes, but its buffer has {}",
          dtype, shape, needed, input.data.length());
  require(needed == 0 || input.data.data() != nullptr, "its buffer is a null pointer");
  const Tensor view = Tensor::borrow(dtype, std::move(shape), input.data.data());
  return {is_aligned(dtype, view.bytes()) ? view : view.clone(), convert_lod<int64_t>(input.lod)};
}

// Logs the Error that `body` throws, if any.
template <class Body>
bool succeeds(const Body& body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    log_line(error.what());
  } catch (const paddle::platform::EnforceNotMet& error) {
    log_line(error.what());
  }
  return false;
}

}  // namespace

ValuePredictor::ValuePredictor(std::shared_ptr<Session> session, const Settings& settings, Matching matching)
    : ValuePredictor(std::move(session), Origin{settings.prog_buffer, model_paths(settings)}, matching) {}

ValuePredictor::ValuePredictor(std::shared_ptr<Session> session, Origin origin, Matching matching)
    : session_(std::move(session)), origin_(std::move(origin)), matching_(matching) {}

bool ValuePredictor::Run(const Tensors& inputs, Tensors* outputs, int /*batch_size*/) {
  if (!succeeds([&] { check_call(inputs, outputs); })) return false;
  const auto run = [&] { in_turn(*session_, [&] { run_checked(inputs, *outputs); }); };
  if (matching_ == Matching::kAnakin) return succeeds(run);
  run();
  return true;
}

std::unique_ptr<paddle::PaddlePredictor> ValuePredictor::Clone() {
  return at_boundary([&] {
    return std::unique_ptr<PaddlePredictor>(new ValuePredictor(session_->clone(), origin_, matching_));
  });
}

std::unique_ptr<paddle::ZeroCopyTensor> ValuePredictor::GetInputTensor(const std::string& name) {
  return handle(Side::kInput, name);
}

std::unique_ptr<paddle::ZeroCopyTensor> ValuePredictor::GetOutputTensor(const std::string& name) {
  return handle(Side::kOutput, name);
}

bool ValuePredictor::ZeroCopyRun() {
  in_turn(*session_, [&] { session_->run(); });
  return true;
}

uint64_t ValuePredictor::TryShrinkMemory() {
  return in_turn(*session_, [&] { return session_->shrink(); });
}

std::string ValuePredictor::GetSerializedProgram() const {
  if (origin_.buffer) return *origin_.buffer;
  return at_boundary(
      [&] { return read_whole_file(find_model_files(origin_.paths.model, origin_.paths.params).program); });
}

std::map<std::string, Shape> ValuePredictor::shapes(Side side) const {
  std::map<std::string, Shape> shapes;
  for (const Port& port : session_->ports(side)) shapes[port.name] = port.shape;
  return shapes;
}

std::map<std::string, paddle::PaddleDType> ValuePredictor::types(Side side) const {
  std::map<std::string, paddle::PaddleDType> types;
  for (const Port& port : session_->ports(side)) types[port.name] = public_type(port.dtype);
  return types;
}

std::unique_ptr<paddle::ZeroCopyTensor> ValuePredictor::handle(Side side, const std::string& name) const {
  return at_boundary([&] {
    return std::make_unique<paddle::ZeroCopyTensor>(std::make_shared<Handle>(session_, side, name));
  });
}

void ValuePredictor::check_call(const Tensors& inputs, const Tensors* outputs) const {
  require(outputs != nullptr, "the vector for the outputs is a null pointer");
  const std::vector<Port>& ports = session_->ports(Side::kInput);
  const size_t needed = std::ranges::count(ports, true, &Port::needed);
  const bool between = inputs.size() > needed && inputs.size() < ports.size();
  if (inputs.size() < needed || inputs.size() > ports.size() ||
      (between && matching_ == Matching::kByPosition)) {
    fail("the model has {} inputs, {}, but {} were given", ports.size(), session_->names(Side::kInput),
         inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(engine_type(inputs[i].dtype).has_value(), "input {} has the dtype {}, which is no PaddleDType", i,
            static_cast<int>(inputs[i].dtype));
  }
}

// By position, the caller gives either every input or just those that the outputs need.
std::vector<LodTensor> ValuePredictor::arrange(const Tensors& inputs) const {
  const std::vector<Port>& ports = session_->ports(Side::kInput);
  std::vector<LodTensor> arranged(ports.size());
  size_t next = 0;
  for (const paddle::PaddleTensor& input : inputs) {
    while (inputs.size() < ports.size() && matching_ == Matching::kByPosition && !ports[next].needed) ++next;
    const size_t index =
        matching_ == Matching::kByPosition ? next++ : session_->find_port(Side::kInput, input.name);
    require(!arranged[index].tensor.defined(), "the input \"{}\" is given twice", input.name);
    arranged[index] = at_place([&] { return format("the input \"{}\"", ports[index].name); },
                               [&] { return view_of(input); });
  }
  return arranged;
}

void ValuePredictor::run_checked(const Tensors& inputs, Tensors& outputs) {
  const std::vector<Port>& ports = session_->ports(Side::kOutput);
  const bool chosen = matching_ == Matching::kAnakin && !outputs.empty();
  std::vector<LodTensor> results;
  session_->run(arrange(inputs), results);
  if (!chosen) outputs.resize(ports.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t index = chosen ? session_->find_port(Side::kOutput, outputs[i].name) : i;
    outputs[i].name = ports[index].name;
    store(results[index], outputs[i]);
  }
}

void ValuePredictor::store(const LodTensor& result, paddle::PaddleTensor& output) {
  const Tensor& tensor = result.tensor;
  output.data.SetLength(tensor.byte_size());
  parallel_copy(session_->context().threads(), tensor.bytes(), output.data.data(), tensor.byte_size());
  output.shape = public_shape(tensor.shape());
  output.dtype = public_type(tensor.dtype());
  output.lod = convert_lod<size_t>(result.lod);
}

}  // namespace oarlock
