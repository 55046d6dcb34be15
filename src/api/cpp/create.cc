// A predictor from each kind of config, and pools of them.
#include "api/cpp/boundary.h"
#include "api/cpp/predictor.h"
#include "api/log.h"
#include "api/settings.h"
#include "paddle_inference_api.h"

namespace oarlock {
namespace {

using PredictorPtr = std::unique_ptr<paddle::PaddlePredictor>;

Matching matching_of(const Settings& settings) {
  return settings.specify_input_name ? Matching::kInputsByName : Matching::kByPosition;
}

PredictorPtr open_predictor(const paddle::AnalysisConfig& config, Matching matching) {
  return at_boundary([&] {
    const Settings& settings = config.settings();
    return std::make_unique<ValuePredictor>(std::make_shared<Session>(settings), settings, matching);
  });
}

// The factories of 2018 answer a config without a model with null.
PredictorPtr open_if_named(const paddle::AnalysisConfig& config) {
  if (config.model_dir().empty() && config.prog_file().empty()) {
    log_line("the config names no model; set model_dir, or prog_file and param_file");
    return nullptr;
  }
  return create_predictor(config);
}

}  // namespace

PredictorPtr create_predictor(const paddle::AnalysisConfig& config) {
  return open_predictor(config, matching_of(config.settings()));
}

PredictorPtr create_predictor(const paddle::NativeConfig& config) { return open_if_named(modernize(config)); }

PredictorPtr create_predictor(const paddle::TensorRTConfig& config) {
  paddle::AnalysisConfig modern = modernize(config);
  modern.EnableTensorRtEngine(config.workspace_size, config.max_batch_size, config.min_subgraph_size);
  return open_if_named(modern);
}

PredictorPtr create_predictor(const paddle::contrib::MixedRTConfig& config) {
  // It has two fields for one setting, and callers set either.
  const bool inherited = config.min_subgraph_size != paddle::TensorRTConfig().min_subgraph_size;
  const Precision precision = config.precision_mode == "FP16"   ? Precision::kHalf
                              : config.precision_mode == "INT8" ? Precision::kInt8
                                                                : Precision::kFloat32;
  paddle::AnalysisConfig modern = modernize(config);
  modern.EnableTensorRtEngine(config.workspace_size, config.max_batch_size,
                              inherited ? config.min_subgraph_size : config.minimum_subgraph_size, precision);
  return open_if_named(modern);
}

PredictorPtr create_predictor(const paddle::contrib::AnalysisConfig& config) {
  paddle::AnalysisConfig modern = modernize(config);
  modern.SwitchIrOptim(static_cast<int>(config.enable_ir_optim));
  return open_if_named(modern);
}

PredictorPtr create_predictor(const paddle::AnakinConfig& config) {
  paddle::AnalysisConfig modern(config.model_file.empty() ? config.model_dir : config.model_file);
  if (config.model_buf_p != nullptr)
    modern.SetModelBuffer(config.model_buf_p, config.model_buf_len, nullptr, 0);
  if (config.target_type == paddle::AnakinConfig::NVGPU) {
    modern.EnableUseGpu(modern.memory_pool_init_size_mb(), std::max(config.device, config.device_id));
  } else if (config.target_type != paddle::AnakinConfig::X86) {
    modern.EnableCustomDevice(config.target_type == paddle::AnakinConfig::MLU ? "mlu" : "bm",
                              config.device_id);
  }
  return open_predictor(modern, Matching::kAnakin);
}

}  // namespace oarlock

namespace paddle_infer::services {

PredictorPool::PredictorPool(const Config& config, size_t size) {
  oarlock::at_boundary([&] {
    const oarlock::Settings& settings = config.settings();
    for (const std::shared_ptr<oarlock::Session>& session : oarlock::open_pool(settings, size)) {
      predictors_.push_back(std::make_unique<Predictor>(
          std::make_unique<oarlock::ValuePredictor>(session, settings, oarlock::matching_of(settings))));
    }
  });
}

Predictor* PredictorPool::Retrieve(size_t index) {
  oarlock::at_boundary([&] { oarlock::check_pool_index(index, predictors_.size()); });
  return predictors_[index].get();
}

}  // namespace paddle_infer::services
