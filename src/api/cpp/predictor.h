// PaddlePredictor over a session.
#pragma once

#include <memory>
#include <vector>

#include "api/model_paths.h"
#include "api/session.h"
#include "paddle_api.h"

namespace oarlock {

// How `Run` pairs the caller's tensors with the model's.
enum class Matching : uint8_t {
  kByPosition,
  kInputsByName,
  kAnakin,  // Inputs and outputs by name; every failure gives false.
};

class ValuePredictor final : public paddle::PaddlePredictor {
 public:
  using Tensors = std::vector<paddle::PaddleTensor>;

  ValuePredictor(std::shared_ptr<Session> session, const Settings& settings, Matching matching);

  bool Run(const Tensors& inputs, Tensors* outputs, int batch_size) override;
  std::unique_ptr<PaddlePredictor> Clone() override;

  std::vector<std::string> GetInputNames() override { return session_->names(Side::kInput); }
  std::vector<std::string> GetOutputNames() override { return session_->names(Side::kOutput); }
  std::map<std::string, Shape> GetInputTensorShape() override { return shapes(Side::kInput); }
  std::map<std::string, Shape> GetOutputTensorShape() override { return shapes(Side::kOutput); }
  std::map<std::string, paddle::PaddleDType> GetInputTypes() override { return types(Side::kInput); }
  std::map<std::string, paddle::PaddleDType> GetOutputTypes() override { return types(Side::kOutput); }
  std::unique_ptr<paddle::ZeroCopyTensor> GetInputTensor(const std::string& name) override;
  std::unique_ptr<paddle::ZeroCopyTensor> GetOutputTensor(const std::string& name) override;
  bool ZeroCopyRun() override;
  void ClearIntermediateTensor() override { TryShrinkMemory(); }
  uint64_t TryShrinkMemory() override;
  bool Cancel() override { return session_->cancel(); }
  std::string GetSerializedProgram() const override;

 private:
  // Where the program's bytes are. The weights' buffer is not kept.
  struct Origin {
    std::shared_ptr<const std::string> buffer;
    ModelPaths paths;
  };

  ValuePredictor(std::shared_ptr<Session> session, Origin origin, Matching matching);

  std::map<std::string, Shape> shapes(Side side) const;
  std::map<std::string, paddle::PaddleDType> types(Side side) const;
  std::unique_ptr<paddle::ZeroCopyTensor> handle(Side side, const std::string& name) const;

  void check_call(const Tensors& inputs, const Tensors* outputs) const;
  std::vector<LodTensor> arrange(const Tensors& inputs) const;
  void run_checked(const Tensors& inputs, Tensors& outputs);
  void store(const LodTensor& result, paddle::PaddleTensor& output);

  std::shared_ptr<Session> session_;
  Origin origin_;
  Matching matching_;
};

}  // namespace oarlock
