// NumPy's .npy files. bfloat16 travels as uint16, as in Paddle.
#pragma once

#include <filesystem>

#include "base/tensor.h"

namespace oarlock {

// By its first bytes.
bool is_npy(const std::filesystem::path& path);

// In either byte order, and in C's or Fortran's order of axes.
Tensor read_npy(const std::filesystem::path& path);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace oarlock
