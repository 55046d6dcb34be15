/* Frees what the C API returned, with everything in it, and explains failures. */
#pragma once

#include "pd_types.h"

PADDLE_CAPI_EXPORT void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array);
PADDLE_CAPI_EXPORT void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array);
PADDLE_CAPI_EXPORT void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_CstrDestroy(PD_Cstr* text);
PADDLE_CAPI_EXPORT void PD_IOInfoDestroy(PD_IOInfo* info);
PADDLE_CAPI_EXPORT void PD_IOInfosDestroy(PD_IOInfos* infos);

/* Oarlock's own: why this thread's latest call failed, or NULL if it succeeded. Destroy calls do not count.
 */
PADDLE_CAPI_EXPORT const char* PD_GetLastError(void);
