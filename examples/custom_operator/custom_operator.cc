// Runs a model that holds two operators of its author's own. Usage: custom_operator tests/fixtures/custom/pir
#include <algorithm>
#include <iostream>

#include "oarlock_operator.h"
#include "paddle_inference_api.h"

namespace {

using oarlock::custom::Arguments;
using oarlock::custom::Input;
using oarlock::custom::Output;
using oarlock::custom::Type;

// Out = the weighted sum of Terms, plus Bias if there is one.
void blend(const Arguments& arguments, const std::vector<Output>& outputs) {
  const std::vector<Input>& terms = arguments.inputs.at("Terms");
  const std::vector<double>& weights = arguments.attributes.at("weights").numbers;
  float* sums = outputs[0].data<float>();
  for (const Input& bias : arguments.inputs.at("Bias")) {
    if (bias.size != 1) throw std::invalid_argument("the bias must be one number");
    std::fill_n(sums, outputs[0].size, *bias.data<const float>());
  }
  for (size_t term = 0; term < terms.size(); ++term) {
    if (terms[term].size != outputs[0].size) throw std::invalid_argument("the terms differ in size");
    const float* values = terms[term].data<const float>();
    const auto weight = static_cast<float>(weights.at(term));
    for (int64_t i = 0; i < outputs[0].size; ++i) sums[i] += weight * values[i];
  }
}

// The flat positions of the elements of X on one side of the limit.
std::vector<int64_t> kept_positions(const Arguments& arguments) {
  const Input& x = arguments.input("X");
  const float* values = x.data<const float>();
  const double limit = arguments.number("limit");
  const bool above = arguments.text("side") == "above";
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < x.size; ++i) {
    if ((values[i] > limit) == above) kept.push_back(i);
  }
  return kept;
}

std::vector<Type> sift_shapes(const Arguments& arguments) {
  const auto count = static_cast<int64_t>(kept_positions(arguments).size());
  return {{paddle_infer::FLOAT32, {count}}, {paddle_infer::INT64, {count}}};
}

void sift(const Arguments& arguments, const std::vector<Output>& outputs) {
  const float* x = arguments.input("X").data<const float>();
  const int64_t base = arguments.integer("base");
  float* values = outputs[0].data<float>();
  int64_t* positions = outputs[1].data<int64_t>();
  for (const int64_t position : kept_positions(arguments)) {
    *values++ = x[position];
    *positions++ = position + base;
  }
}

template <class T>
void print_output(paddle_infer::Predictor& predictor, size_t index) {
  const auto output = predictor.GetOutputHandle(predictor.GetOutputNames()[index]);
  std::vector<T> values(output->shape()[0]);
  output->CopyToCpu(values.data());
  for (const T value : values) std::cout << value << ' ';
  std::cout << '\n';
}

void run(const std::string& model) {
  oarlock::register_operator(
      {"blend", {"Terms@VECTOR", "Bias@OPTIONAL"}, {"Out"}, {"weights"}, nullptr, blend});
  oarlock::register_operator(
      {"sift", {"X"}, {"Values", "Positions"}, {"limit", "side", "base"}, sift_shapes, sift});

  const auto predictor = paddle_infer::CreatePredictor(paddle_infer::Config(model));
  const std::vector<float> x{1.5, -2, 0, 4, 0.25, 7.5};
  const auto input = predictor->GetInputHandle("x");
  input->Reshape({2, 3});
  input->CopyFromCpu(x.data());
  predictor->Run();
  print_output<float>(*predictor, 0);
  print_output<int64_t>(*predictor, 1);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("name the model's folder");
    run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "custom_operator: " << error.what() << '\n';
    return 1;
  }
}
