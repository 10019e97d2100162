// Everything that only a GPU can do. The tests' emulation replaces this file, and no other.

#define DEVICE __device__ __forceinline__
#define KERNEL(threads, blocks) extern "C" __global__ __launch_bounds__(threads, blocks)
#define TENSOR_CORES (__CUDA_ARCH__ >= 800)

DEVICE int thread_index() {
  __builtin_assume(threadIdx.x < 256);
  return threadIdx.x;
}

DEVICE int block_index() { return blockIdx.x; }

DEVICE float* shared_memory() {
  extern __shared__ __align__(16) float dynamic_shared[];
  return dynamic_shared;
}

// Waits for every thread of the block.
DEVICE void barrier() { __syncthreads(); }

// Returns the value of the lane whose number differs by mask. All 32 lanes must call it.
DEVICE float shuffle_xor(float v, int mask) { return __shfl_xor_sync(0xffffffffu, v, mask); }

// The addresses must be multiples of the vector's size.
DEVICE float2 load2(const float* at) { return *reinterpret_cast<const float2*>(at); }
DEVICE float4 load4(const float* at) { return *reinterpret_cast<const float4*>(at); }
DEVICE void store2(float* at, float2 v) { *reinterpret_cast<float2*>(at) = v; }
DEVICE void store4(float* at, float4 v) { *reinterpret_cast<float4*>(at) = v; }

// Asks for a line of global memory that will be read later.
DEVICE void prefetch(const float* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(at))); }

// Adds 1 to the unsigned integer whose bits are at a place in shared memory. That is one instruction,
// where a float's atomicAdd is a compare-and-swap loop.
DEVICE void count_one(float* count) { atomicAdd(reinterpret_cast<unsigned*>(count), 1u); }

DEVICE float from_bits(unsigned bits) { return __uint_as_float(bits); }
DEVICE unsigned to_bits(float v) { return __float_as_uint(v); }

// These are one instruction each, good to about 1e-7, and take what is below 1e-38 for 0.
DEVICE float fast_exp2(float v) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}

DEVICE float fast_reciprocal(float v) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}

#if TENSOR_CORES
// Rounds to nearest, since the tensor cores would cut the low bits off. NaN stays NaN.
DEVICE float to_tf32(float v) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(v));
  return from_bits(bits);
}

// C += A B for a 16 x 8 matrix A and an 8 x 8 matrix B. All 32 lanes must call it. Lane 4g + q holds
// a = (A[g][q], A[g+8][q], A[g][q+4], A[g+8][q+4]), b = (B[q][g], B[q+4][g]) and
// c = (C[g][2q], C[g][2q+1], C[g+8][2q], C[g+8][2q+1]).
DEVICE void tile_product(float (&c)[4], float4 a, float2 b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(to_bits(a.x)), "r"(to_bits(a.y)), "r"(to_bits(a.z)), "r"(to_bits(a.w)), "r"(to_bits(b.x)),
                 "r"(to_bits(b.y)));
}
#endif

// Blocks talk through slots, which are written and read whole and never cached by a multiprocessor.
using Slot = unsigned long long;

DEVICE void post(Slot* slot, Slot word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(slot)), "l"(word) : "memory");
}

DEVICE Slot peek(const Slot* slot) {
  Slot word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(__cvta_generic_to_global(slot)) : "memory");
  return word;
}

// Stands between two looks at a slot. A cooperative launch keeps every block running, so a wait
// ends. Should one last for minutes all the same, the launch fails and does not hang.
DEVICE void keep_waiting(int& looks) {
  if (++looks == 1 << 28) __trap();
}

// Orders this thread's accesses to global memory, and those it has synchronised with, for all blocks.
DEVICE void fence() { __threadfence(); }

// Reads what another block has written during this launch.
DEVICE float load_fresh(const float* at) {
  float v;
  asm volatile("ld.relaxed.gpu.global.f32 %0, [%1];" : "=f"(v) : "l"(__cvta_generic_to_global(at)) : "memory");
  return v;
}
