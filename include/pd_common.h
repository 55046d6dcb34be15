/* The C API's numbers and opaque types. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
#define PADDLE_CAPI_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define PADDLE_CAPI_EXPORT __attribute__((visibility("default")))
#endif

typedef int8_t PD_Bool;
#ifndef TRUE
#define TRUE 1
#endif
#ifndef FALSE
#define FALSE 0
#endif

typedef int32_t PD_PrecisionType;
enum { PD_PRECISION_FLOAT32 = 0, PD_PRECISION_INT8, PD_PRECISION_HALF };

typedef int32_t PD_PlaceType;
enum { PD_PLACE_UNK = -1, PD_PLACE_CPU, PD_PLACE_GPU, PD_PLACE_XPU, PD_PLACE_CUSTOM };

/* INT32 comes before INT64 here, unlike in C++. */
typedef int32_t PD_DataType;
enum { PD_DATA_UNK = -1, PD_DATA_FLOAT32, PD_DATA_INT32, PD_DATA_INT64, PD_DATA_UINT8, PD_DATA_INT8 };

typedef struct PD_Config PD_Config;
typedef struct PD_Predictor PD_Predictor;
typedef struct PD_Tensor PD_Tensor;
