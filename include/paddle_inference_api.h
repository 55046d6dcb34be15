// Paddle Inference's C++ API, in every generation. This file adds the one of 2.x and 3.x.
#pragma once

// Programs written for Paddle rely on getting all of these from here.
#include <cassert>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "paddle_analysis_config.h"
#include "paddle_api.h"

namespace paddle_infer {

using Config = paddle::AnalysisConfig;
using PrecisionType = Config::Precision;
using XpuConfig = paddle::XpuConfig;

// Failures throw paddle::platform::EnforceNotMet. Calls from several threads take turns; to run side by side,
// give each thread a Clone().
class Predictor {
 public:
  explicit Predictor(const Config& config) : predictor_(paddle::CreatePaddlePredictor(config)) {}
  explicit Predictor(std::unique_ptr<paddle::PaddlePredictor>&& predictor)
      : predictor_(std::move(predictor)) {}

  // In the model's order.
  std::vector<std::string> GetInputNames() { return predictor_->GetInputNames(); }
  std::vector<std::string> GetOutputNames() { return predictor_->GetOutputNames(); }

  // As the model declares them, with -1 for a free extent.
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() {
    return predictor_->GetInputTensorShape();
  }
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() {
    return predictor_->GetOutputTensorShape();
  }
  std::map<std::string, DataType> GetInputTypes() { return predictor_->GetInputTypes(); }
  std::map<std::string, DataType> GetOutputTypes() { return predictor_->GetOutputTypes(); }

  std::unique_ptr<Tensor> GetInputHandle(const std::string& name) { return predictor_->GetInputTensor(name); }
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name) {
    return predictor_->GetOutputTensor(name);
  }

  // The inputs stay set for further runs.
  bool Run() { return predictor_->ZeroCopyRun(); }

  // Shares the weights. Any thread may call it at any time, and the clone may outlive its parent.
  std::unique_ptr<Predictor> Clone(void* stream = nullptr) {
    return std::unique_ptr<Predictor>(new Predictor(predictor_->Clone(stream)));
  }

  // Both give scratch memory back to the system. Inputs, outputs and compiled work are kept.
  void ClearIntermediateTensor() { predictor_->ClearIntermediateTensor(); }
  uint64_t TryShrinkMemory() { return predictor_->TryShrinkMemory(); }

  std::string GetSerializedProgram() const { return predictor_->GetSerializedProgram(); }

  // Oarlock's own. Any thread may call it: the run in progress fails, and false says that there is none.
  bool Cancel() { return predictor_->Cancel(); }

 private:
  std::unique_ptr<paddle::PaddlePredictor> predictor_;
};

inline std::shared_ptr<Predictor> CreatePredictor(const Config& config) {
  return std::make_shared<Predictor>(config);
}

inline std::string GetVersion() { return paddle::get_version(); }

namespace services {

// One predictor and its clones, for as many threads.
class PD_INFER_DECL PredictorPool {
 public:
  explicit PredictorPool(const Config& config, size_t size = 1);
  PredictorPool(const PredictorPool&) = delete;
  PredictorPool& operator=(const PredictorPool&) = delete;

  Predictor* Retrieve(size_t index);

  // Its name up to Paddle 2.6.
  Predictor* Retrive(size_t index) { return Retrieve(index); }

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace services
}  // namespace paddle_infer
