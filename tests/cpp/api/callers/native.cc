// A caller in the style of 2018.
#include "paddle_inference_api.h"

using namespace paddle;

int main(int /*argc*/, char** argv) {
  NativeConfig config;
  config.model_dir = argv[1];
  config.use_gpu = false;
  auto predictor = CreatePaddlePredictor<NativeConfig, PaddleEngineKind::kNative>(config);

  float y_data[] = {0.5f, 0};
  float x_data[] = {1, 2, 3};
  PaddleTensor y{.name = "",
                 .shape = std::vector<int>({1, 2}),
                 .data = PaddleBuf(y_data, sizeof(y_data)),
                 .dtype = PaddleDType::FLOAT32};
  PaddleTensor x{.name = "", .shape = {1, 3}, .data = PaddleBuf(x_data, sizeof(x_data)), .dtype = FLOAT32};
  std::vector<PaddleTensor> outputs;
  if (!predictor->Run({y, x}, &outputs)) return 1;
  return static_cast<float*>(outputs[0].data.data())[0] == 5.5f ? 0 : 1;
}
