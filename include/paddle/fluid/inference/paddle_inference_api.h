// The API where Paddle 0.15 and 1.0 had it.
#pragma once

#include "paddle/include/paddle_inference_api.h"
