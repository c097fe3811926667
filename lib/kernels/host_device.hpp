#pragma once

/// Marks a function that is compiled for the CPU and, under nvcc, for the GPU too.
#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define LOCKSTEP_HOST_DEVICE __attribute__((always_inline)) inline
#endif

namespace lockstep {

/// std::bit_cast, which device code cannot call.
template <class To, class From>
LOCKSTEP_HOST_DEVICE constexpr To same_bits(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace lockstep
