// paddle_infer::Tensor, the C++ face of Handle.
#include "api/cpp/boundary.h"
#include "api/data_type.h"
#include "api/handle.h"
#include "base/thread_pool.h"
#include "paddle_tensor.h"

namespace paddle_infer {
namespace {

using oarlock::DType;
using oarlock::Handle;
using oarlock::in_turn;
using oarlock::require;

// The templates in the header pass only known types.
DType known_type(DataType dtype) { return oarlock::engine_type(dtype).value(); }

void require_cpu(const Handle& handle, PlaceType place) {
  require(place == PlaceType::kCPU, "\"{}\" lives on the CPU, so its place must be kCPU", handle.port().name);
}

const oarlock::Tensor& tensor_of_type(const Handle& handle, DataType dtype) {
  const oarlock::Tensor& tensor = handle.tensor();
  require(tensor.dtype() == known_type(dtype), "\"{}\" is {}, so it cannot be read as {}", handle.port().name,
          tensor.dtype(), known_type(dtype));
  return tensor;
}

}  // namespace

Tensor::Tensor(std::shared_ptr<Handle> handle) : handle_(std::move(handle)) {}

Tensor::~Tensor() = default;

void Tensor::Reshape(const std::vector<int>& shape) {
  in_turn(handle_->session(), [&] { handle_->reshape(oarlock::engine_shape(shape)); });
}

std::vector<int> Tensor::shape() const {
  return in_turn(handle_->session(), [&] { return oarlock::public_shape(handle_->shape()); });
}

void Tensor::SetLoD(const std::vector<std::vector<size_t>>& lod) {
  in_turn(handle_->session(), [&] { handle_->set_lod(oarlock::convert_lod<int64_t>(lod)); });
}

std::vector<std::vector<size_t>> Tensor::lod() const {
  return in_turn(handle_->session(), [&] { return oarlock::convert_lod<size_t>(handle_->lod()); });
}

const std::string& Tensor::name() const { return handle_->port().name; }

DataType Tensor::type() const {
  return in_turn(handle_->session(), [&] { return oarlock::public_type(handle_->dtype()); });
}

void Tensor::CopyFrom(DataType dtype, const void* data) {
  in_turn(handle_->session(), [&] {
    handle_->check_not_outgrown();
    require(data != nullptr || oarlock::element_count(handle_->shape()) == 0,
            "the data for \"{}\" is a null pointer", name());
    const oarlock::Tensor& input = handle_->prepare(known_type(dtype));
    oarlock::parallel_copy(handle_->session().context().threads(), data, input.bytes(), input.byte_size());
  });
}

void Tensor::CopyTo(DataType dtype, void* data) const {
  in_turn(handle_->session(), [&] {
    handle_->check_not_outgrown();
    const oarlock::Tensor& tensor = tensor_of_type(*handle_, dtype);
    require(data != nullptr || tensor.size() == 0, "the room for \"{}\" is a null pointer", name());
    oarlock::parallel_copy(handle_->session().context().threads(), tensor.bytes(), data, tensor.byte_size());
  });
}

void* Tensor::MutableData(DataType dtype, PlaceType place) {
  return in_turn(handle_->session(), [&] {
    require_cpu(*handle_, place);
    if (handle_->side() == oarlock::Side::kOutput) return tensor_of_type(*handle_, dtype).bytes();
    return handle_->prepare(known_type(dtype), /*keep_external=*/true).bytes();
  });
}

void* Tensor::Data(DataType dtype, PlaceType* place, int* size) const {
  return in_turn(handle_->session(), [&] {
    const oarlock::Tensor& tensor = tensor_of_type(*handle_, dtype);
    if (place != nullptr) *place = PlaceType::kCPU;
    if (size != nullptr) *size = oarlock::narrow_to_int(tensor.size());
    return tensor.bytes();
  });
}

void Tensor::Share(DataType dtype, const void* data, const std::vector<int>& shape, PlaceType place) {
  in_turn(handle_->session(), [&] {
    if (place == PlaceType::kGPU)
      return handle_->share_on_gpu(known_type(dtype), oarlock::engine_shape(shape), data);
    require_cpu(*handle_, place);
    handle_->share(oarlock::at_place(
        [&] { return oarlock::format("\"{}\"", name()); },
        [&] { return oarlock::borrow_checked(known_type(dtype), oarlock::engine_shape(shape), data); }));
  });
}

}  // namespace paddle_infer
