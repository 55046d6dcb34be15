// One input or output of a session. The caller has locked the session, except for `port` and `session`.
#pragma once

#include <memory>
#include <string_view>
#include <thread>

#include "api/session.h"

namespace oarlock {

class Handle {
 public:
  Handle(std::shared_ptr<Session> session, Side side, std::string_view name);

  Session& session() const { return *session_; }
  Side side() const { return side_; }
  const Port& port() const { return session_->ports(side_)[index_]; }

  // The declared type, until there is a tensor.
  DType dtype() const;

  // {0} until the tensor is set or computed.
  Shape shape();

  Lod lod() const;
  void set_lod(Lod lod);

  // The input keeps its elements if they suffice.
  void reshape(const Shape& shape);

  // Memory for the input, in its present shape: the same as before, unless that is too small. The caller's
  // own memory serves only if `keep_external`.
  const Tensor& prepare(DType dtype, bool keep_external = false);

  // Runs read the input from `memory`, or leave the output there.
  void share(Tensor memory);

  // Likewise, in the memory of the GPU that the CUDA backend uses.
  void share_on_gpu(DType dtype, Shape shape, const void* memory, std::shared_ptr<const void> owner = {});

  // Refuses a tensor that is not set or computed.
  const Tensor& tensor() const;

  // For a copy to or from memory of unknown length. Refuses if another thread has enlarged the tensor since
  // this one learnt its shape.
  void check_not_outgrown() const;

 private:
  Session::Slot& slot() const;
  const LodTensor* value() const;
  void require_input(std::string_view action) const;
  void note_size(int64_t size);

  std::shared_ptr<Session> session_;
  Side side_;
  size_t index_;
  int64_t seen_size_ = 0;
  std::thread::id seen_by_;
};

bool is_aligned(DType dtype, const void* data);

// A view of the caller's memory. Refuses a null or misaligned pointer.
Tensor borrow_checked(DType dtype, Shape shape, const void* data);

}  // namespace oarlock
