// A caller in the style of Paddle 2 and 3.
#include "paddle_inference_api.h"

int main(int /*argc*/, char** argv) {
  const std::string folder = argv[1];
  paddle_infer::Config config;
  config.SetModel(folder + "/model.pdmodel", folder + "/model.pdiparams");
  config.EnableMKLDNN();
  config.pass_builder()->DeletePass("matmul_transpose_reshape_fuse_pass");
  const std::shared_ptr<paddle_infer::Predictor> predictor = paddle_infer::CreatePredictor(config);

  const std::map<std::string, std::vector<float>> inputs = {{"x", {1, 2, 3}}, {"y", {0.5f, 0}}};
  for (const auto& input : inputs) {
    const std::unique_ptr<paddle_infer::Tensor> handle = predictor->GetInputHandle(input.first);
    handle->Reshape({1, static_cast<int>(input.second.size())});
    handle->CopyFromCpu(input.second.data());
  }
  predictor->Run();
  std::vector<float> sum(2);
  predictor->GetOutputHandle(predictor->GetOutputNames()[0])->CopyToCpu(sum.data());
  return sum[0] == 5.5f ? 0 : 1;
}
