// How far tensors lie from those that were expected.
#pragma once

#include "base/tensor.h"

namespace oarlock {

// Over any number of pairs. Equal infinities agree, and so do two NaNs.
class Difference {
 public:
  void add(const LodTensor& actual, const LodTensor& expected);

  // Whether each pair had one type, shape and LoD.
  bool is_comparable() const { return is_comparable_; }

  // The largest difference over the largest expected magnitude. NaN if they are not comparable.
  double relative_largest() const { return ratio(largest_, largest_expected_); }

  // The sum of the norms of the pairs' differences, over that of the expected norms. One wild pair weighs
  // less in it than in a single norm over all.
  double relative_norm() const { return ratio(norms_, expected_norms_); }

  // The pair of elements that differ most.
  struct Element {
    int64_t index = 0;
    double actual = 0, expected = 0;
  };
  const Element& worst() const { return worst_; }

 private:
  double ratio(double difference, double expected) const;

  bool is_comparable_ = true;
  double largest_ = 0, largest_expected_ = 0, norms_ = 0, expected_norms_ = 0;
  Element worst_;
};

}  // namespace oarlock
