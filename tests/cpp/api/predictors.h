// The models of scripts/fixtures/make_reliability.py, each with one input and one output.
#pragma once

#include <functional>
#include <numeric>

#include "support.h"

namespace api_test {

using paddle_infer::Predictor;

inline paddle_infer::Config config_of(const std::string& model, int threads = 1) {
  paddle_infer::Config config(fixture(model));
  config.SetCpuMathLibraryNumThreads(threads);
  return config;
}

inline size_t count_of(const std::vector<int>& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

template <class T>
std::vector<T> run(Predictor& predictor, const std::vector<int>& shape, const std::vector<T>& values) {
  const auto input = predictor.GetInputHandle(predictor.GetInputNames()[0]);
  input->Reshape(shape);
  input->CopyFromCpu(values.data());
  predictor.Run();
  const auto output = predictor.GetOutputHandle(predictor.GetOutputNames()[0]);
  std::vector<T> result(count_of(output->shape()));
  output->CopyToCpu(result.data());
  return result;
}

inline constexpr int64_t kForever = INT64_MAX;

// For the model "loop".
inline int64_t count_to(Predictor& predictor, int64_t turns) {
  return run<int64_t>(predictor, {1}, {turns})[0];
}

// For the model "outer".
inline std::vector<float> square_of(Predictor& predictor, int side) {
  return run(predictor, {side}, std::vector<float>(side));
}

// For the model "pictures".
inline std::vector<float> segment(Predictor& predictor, int height, int width) {
  const std::vector<int> shape{1, 3, height, width};
  std::vector<float> pixels(count_of(shape));
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i % 7) - 3;
  return run(predictor, shape, pixels);
}

// Waits for a run to start on another thread, and cancels it.
inline void cancel_next_run(Predictor& predictor) {
  while (!predictor.Cancel()) std::this_thread::yield();
}

}  // namespace api_test
