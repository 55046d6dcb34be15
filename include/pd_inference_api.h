/* Paddle Inference's C API.
 *
 * A call that fails logs one line and returns FALSE, 0 or NULL; PD_GetLastError then gives the message. An
 * object that a call returns is the caller's, to free with the Destroy function of its type. A `const char*`
 * is borrowed.
 */
#pragma once

#include "pd_common.h"
#include "pd_config.h"
#include "pd_predictor.h"
#include "pd_tensor.h"
#include "pd_types.h"
#include "pd_utils.h"
