// What every public C++ header needs: the export mark and the exception type.
#pragma once

#include <stdexcept>

#define PD_INFER_DECL __attribute__((visibility("default")))

namespace paddle {
namespace platform {

// Every failure of the C++ API. The predictor that threw it stays usable.
struct PD_INFER_DECL EnforceNotMet : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace platform
}  // namespace paddle
