// An Anakin model through the engine kind that was made for it.
#include <gmock/gmock.h>

#include <cmath>

#include "paddle_inference_api.h"

namespace {

using testing::ElementsAre;

std::vector<float> floats_of(const paddle::PaddleTensor& tensor) {
  const auto* first = static_cast<const float*>(tensor.data.data());
  return {first, first + tensor.data.length() / sizeof(float)};
}

TEST(AnakinFile, RunsAtAnySizeWithOutputsChosenByName) {
  paddle::AnakinConfig config;
  config.model_file = OARLOCK_FIXTURES "/formats/small.anakin.bin";
  config.max_batch_size = 1;
  const auto predictor =
      paddle::CreatePaddlePredictor<paddle::AnakinConfig, paddle::PaddleEngineKind::kAnakin>(config);

  std::vector<float> pixels{-1, -3, 0.5, -2};
  std::vector<paddle::PaddleTensor> inputs(1), outputs;
  inputs[0].name = "input_0";
  inputs[0].shape = {2, 2, 1, 1};
  inputs[0].dtype = paddle::PaddleDType::FLOAT32;
  inputs[0].data.Reset(pixels.data(), pixels.size() * sizeof(float));
  ASSERT_TRUE(predictor->Run(inputs, &outputs));
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].name, "prob_out");
  const float first = 1 / (1 + std::exp(-1.f));
  EXPECT_THAT(floats_of(outputs[0]),
              testing::Pointwise(testing::FloatNear(1e-6f), std::vector{0.5f, 0.5f, first, 1 - first}));

  inputs[0].shape = {1, 2, 2, 1};
  outputs.resize(1);
  outputs[0].name = "max_out";
  ASSERT_TRUE(predictor->Clone()->Run(inputs, &outputs));
  EXPECT_THAT(outputs[0].shape, ElementsAre(1, 2, 1, 1));
  EXPECT_THAT(floats_of(outputs[0]), ElementsAre(-1, 0.5));
}

}  // namespace
