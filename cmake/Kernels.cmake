# The CPU kernels, compiled once for each instruction set. src/backends/cpu/isa.cc chooses among them.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/*.cc)

# These loops are left to the compiler to vectorise, which it may do only if comparisons cannot trap.
set(loop_flags -fopenmp-simd -fno-trapping-math $<$<NOT:$<CXX_COMPILER_ID:GNU>>:-Wno-pass-failed>)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/any_type.cc
  PROPERTIES COMPILE_OPTIONS "${loop_flags}")

function(oarlock_kernels isa)
  add_library(oarlock_kernels_${isa} OBJECT ${kernel_sources})
  target_link_libraries(oarlock_kernels_${isa} PRIVATE oarlock_options oarlock::highway)
  target_compile_definitions(oarlock_kernels_${isa} PRIVATE
    OARLOCK_ISA=${isa} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  # Always optimised: the tiles are written to be unrolled into registers.
  target_compile_options(oarlock_kernels_${isa} PRIVATE -O2 ${ARGN})
  set(OARLOCK_ENGINE_OBJECTS ${OARLOCK_ENGINE_OBJECTS} $<TARGET_OBJECTS:oarlock_kernels_${isa}> PARENT_SCOPE)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway 1.0.3 compiles its NEON functions with +crypto, and g++ inlines them only into others that have it.
  # The kernels use none of those instructions, so they still run on a processor without them.
  # Scheduling before registers are allocated makes g++ 12 spill the sums of the largest tiles.
  set(baseline_flags -march=armv8-a+crypto $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
else()
  # One lane with every compiler. Highway's emulated vectors lose a NaN in Max and Min, where x86's keep it.
  set(baseline_flags -DHWY_BROKEN_EMU128=1)
endif()
oarlock_kernels(baseline ${baseline_flags})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mtune=skylake)
  oarlock_kernels(sse4 -msse4.2)
  oarlock_kernels(avx2 ${avx2_flags})
  oarlock_kernels(avx512 ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
endif()
