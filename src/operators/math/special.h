// Special functions that other operators need too, without the headers that define them.
#pragma once

namespace oarlock::math {

// The x below which the standard normal distribution has that probability.
double normal_quantile(double probability);

}  // namespace oarlock::math
