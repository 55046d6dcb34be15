// The arithmetic of the simulated cuBLASLt and cuDNN, in float32.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace simulator {

using Four = std::array<int64_t, 4>;

// Row-major.
struct Array {
  explicit Array(const Four& extents)
      : shape(extents), values(extents[0] * extents[1] * extents[2] * extents[3]) {}

  Array transposed(const std::array<int, 4>& order) const;

  void round_to_half();
  void round_to_tf32();

  Four shape;
  std::vector<float> values;
};

// A tensor in device memory.
struct Stored {
  const void* address;
  bool half;
  Four shape, strides;

  Array read() const;
  void write(const Array& array) const;
};

// The result has a's shape, and b broadcasts to it.
Array combined(Array a, const Array& b, const std::function<float(float, float)>& function);
Array reduced(const Array& x, const Four& shape, float neutral,
              const std::function<float(float, float)>& function);

// Over the last two axes.
Array product(const Array& a, const Array& b);

struct Window {
  // Whether it leads from a picture of the shape x to one of the shape y.
  bool fits(const Four& x, const Four& filter, const Four& y) const;

  std::vector<int64_t> strides, dilations, before, after;
};

// Of [N, C, H, W] by [O, C / groups, H, W]. The second gives the gradient for an input of that shape.
Array convolved(const Array& x, const Array& filter, const Window& window, const Four& shape);
Array convolved_backward(const Array& dy, const Array& filter, const Window& window, const Four& shape);

}  // namespace simulator
