#include "api/handle.h"

#include "backends/cuda/device.h"

namespace oarlock {
namespace {

// Whether `view` is a borrowed tensor that starts among the elements of `whole`.
bool lies_in(const Tensor& view, const Tensor& whole) {
  const auto offset = reinterpret_cast<uintptr_t>(view.bytes()) - reinterpret_cast<uintptr_t>(whole.bytes());
  return view.buffer().use_count() == 0 && offset < static_cast<uintptr_t>(whole.byte_size());
}

}  // namespace

Handle::Handle(std::shared_ptr<Session> session, Side side, std::string_view name)
    : session_(std::move(session)), side_(side), index_(session_->find_port(side, name)) {}

DType Handle::dtype() const { return value() != nullptr ? value()->tensor.dtype() : port().dtype; }

Shape Handle::shape() {
  Shape shape = value() != nullptr ? value()->tensor.shape() : slot().shape.value_or(Shape{0});
  note_size(element_count(shape));
  return shape;
}

Lod Handle::lod() const {
  if (side_ == Side::kInput) return session_->inputs_[index_].lod;
  return value() != nullptr ? value()->lod : Lod{};
}

void Handle::set_lod(Lod lod) {
  require_input("be given a LoD");
  session_->inputs_[index_].lod = std::move(lod);
}

void Handle::reshape(const Shape& shape) {
  require_input("be reshaped");
  const int64_t size =
      at_place([&] { return format("the input \"{}\"", port().name); }, [&] { return element_count(shape); });
  note_size(size);
  slot().sized_by = seen_by_;
  if (slot().shape == shape) return;
  Shape copy = shape;  // Whatever may fail comes before any change.
  Tensor& input = session_->inputs_[index_].tensor;
  const bool suffices = input.defined() && size <= slot().memory.byte_size() / size_of(input.dtype());
  input = suffices ? Tensor(input.dtype(), shape, input.buffer()) : Tensor();
  slot().shape = std::move(copy);
}

const Tensor& Handle::prepare(DType dtype, bool keep_external) {
  require_input("be written to");
  Session::Slot& state = slot();
  if (!state.shape) fail("the input \"{}\" has no shape; reshape it before giving it data", port().name);
  Tensor& input = session_->inputs_[index_].tensor;
  const bool reusable =
      !state.external || (keep_external && state.on_gpu == nullptr && state.memory.dtype() == dtype);
  if (reusable && input.defined() && input.dtype() == dtype) return input;

  input = {};
  if (!reusable || !state.memory.defined() || state.memory.byte_size() < byte_size(dtype, *state.shape)) {
    state.memory = {};  // First, so that the old and the new are never both held.
    state.external = false;
    state.on_gpu = nullptr;
    state.memory = session_->context().new_tensor(dtype, *state.shape);
  }
  input = Tensor(dtype, *state.shape, state.memory.buffer());
  return input;
}

void Handle::share(Tensor memory) {
  if (side_ == Side::kInput) {
    // A decoder feeds a result back, and the run would free that before reading it.
    for (const auto& [result, lod] : session_->outputs_) {
      if (lies_in(memory, result))
        memory = Tensor(memory.dtype(), memory.shape(), Buffer(result.buffer(), memory.bytes()));
    }
    reshape(memory.shape());
    session_->inputs_[index_].tensor = memory;
  }
  slot().memory = std::move(memory);
  slot().external = true;
  slot().on_gpu = nullptr;
}

void Handle::share_on_gpu(DType dtype, Shape shape, const void* memory, std::shared_ptr<const void> owner) {
  require(session_->gpu_ != nullptr,
          "\"{}\" cannot be in a GPU's memory, since the model does not run on the CUDA backend; its place "
          "must be kCPU",
          port().name);
  const int64_t bytes = byte_size(dtype, shape);
  require(bytes == 0 || session_->gpu_->holds(memory, bytes),
          "the {} bytes shared with \"{}\" are not in the memory of the predictor's GPU", bytes, port().name);
  // Pages that nothing touches cost nothing.
  const auto twin =
      std::make_shared<std::pair<Buffer, std::shared_ptr<const void>>>(allocate(bytes), std::move(owner));
  share(Tensor(dtype, std::move(shape), Buffer(twin, twin->first.get())));
  slot().on_gpu = const_cast<void*>(memory);
}

const Tensor& Handle::tensor() const {
  require(side_ == Side::kOutput || slot().on_gpu == nullptr,
          "the input \"{}\" is in the GPU memory that was shared with it; read it there", port().name);
  if (value() != nullptr) return value()->tensor;
  if (side_ == Side::kInput) fail("the input \"{}\" has no data yet", port().name);
  fail("the output \"{}\" has no data; it needs a run that succeeds", port().name);
}

void Handle::check_not_outgrown() const {
  const std::thread::id self = std::this_thread::get_id();
  if (seen_by_ != self || slot().sized_by == self) return;
  const int64_t size =
      value() != nullptr ? value()->tensor.size() : element_count(slot().shape.value_or(Shape{0}));
  require(
      size <= seen_size_ || seen_size_ == 0,
      "another thread has enlarged \"{}\" from {} to {} elements; give each thread a clone of the predictor",
      port().name, seen_size_, size);
}

Session::Slot& Handle::slot() const {
  return (side_ == Side::kInput ? session_->input_slots_ : session_->output_slots_)[index_];
}

const LodTensor* Handle::value() const {
  const std::vector<LodTensor>& values = side_ == Side::kInput ? session_->inputs_ : session_->outputs_;
  return index_ < values.size() && values[index_].tensor.defined() ? &values[index_] : nullptr;
}

void Handle::require_input(std::string_view action) const {
  require(side_ == Side::kInput, "\"{}\" is an output, so it cannot {}", port().name, action);
}

void Handle::note_size(int64_t size) {
  seen_size_ = size;
  seen_by_ = std::this_thread::get_id();
}

bool is_aligned(DType dtype, const void* data) {
  return reinterpret_cast<uintptr_t>(data) % (size_of(dtype) / (is_complex(dtype) ? 2 : 1)) == 0;
}

Tensor borrow_checked(DType dtype, Shape shape, const void* data) {
  require(byte_size(dtype, shape) == 0 || data != nullptr, "the data for the shape {} is a null pointer",
          shape);
  require(is_aligned(dtype, data), "the data is not aligned for {}; copy it instead", dtype);
  return Tensor::borrow(dtype, std::move(shape), data);
}

}  // namespace oarlock
