// The portable twin of cuda/device.cuh. It includes no header, so that a kernel compiles quickly.

struct float2 {
  float x, y;
};
struct float4 {
  float x, y, z, w;
};
using Slot = unsigned long long;

// What emulator.cpp provides.
namespace emulator {
[[gnu::const]] int thread_index();
[[gnu::const]] int block_index();
[[gnu::const]] float* shared_memory();
void barrier(int line);
float shuffle_xor(float v, int mask);
float4 tile_product(float4 c, float4 a, float2 b);
void post(Slot* slot, Slot word);
Slot peek(const Slot* slot);
void keep_waiting();
void fence();
float load_fresh(const float* at);
void prefetch(const float* at);
void count_one(float* count);
void misaligned();
void launch(void (*kernel)(void**), void** args);
}  // namespace emulator

#ifndef EMULATOR
using emulator::block_index, emulator::count_one, emulator::fence, emulator::load_fresh, emulator::peek, emulator::post,
    emulator::prefetch, emulator::shared_memory, emulator::shuffle_xor, emulator::thread_index;

#define DEVICE inline
#define KERNEL(threads, blocks) static
#define TENSOR_CORES (ARCH >= 80)
#define barrier() emulator::barrier(__LINE__)

extern "C" {
float fabsf(float), floorf(float), sqrtf(float), expf(float), exp2f(float), logf(float), log1pf(float), sinf(float),
    cosf(float), tanhf(float), erff(float), erfcf(float), powf(float, float), atan2f(float, float);
}

template <class T>
T* aligned(T* at, unsigned long bytes) {
  if ((unsigned long)at % bytes != 0) emulator::misaligned();
  return at;
}

inline float2 load2(const float* at) { return {*aligned(at, 8), at[1]}; }
inline float4 load4(const float* at) { return {*aligned(at, 16), at[1], at[2], at[3]}; }
inline void store2(float* at, float2 v) { *aligned(at, 8) = v.x, at[1] = v.y; }
inline void store4(float* at, float4 v) { *aligned(at, 16) = v.x, at[1] = v.y, at[2] = v.z, at[3] = v.w; }

inline float from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned to_bits(float v) { return __builtin_bit_cast(unsigned, v); }
inline float fast_exp2(float v) { return exp2f(v); }
inline float fast_reciprocal(float v) { return 1.f / v; }
inline float to_tf32(float v) { return v != v ? v : from_bits((to_bits(v) + 0x1000) & ~0x1fffu); }

inline void tile_product(float (&c)[4], float4 a, float2 b) {
  const float4 d = emulator::tile_product({c[0], c[1], c[2], c[3]}, a, b);
  c[0] = d.x, c[1] = d.y, c[2] = d.z, c[3] = d.w;
}

inline void keep_waiting(int&) { emulator::keep_waiting(); }

// Calls a kernel with arguments that are laid out as for cuLaunchKernel.
template <class T>
[[gnu::no_sanitize_thread]] T argument(void** args, int i) {
  return *(T*)args[i];
}

template <int... I>
struct Positions {};

template <class... T, int... I>
void call(void (*kernel)(T...), void** args, Positions<I...>) {
  kernel(argument<T>(args, I)...);
}

template <class... T>
void call(void (*kernel)(T...), void** args) {
  call(kernel, args, Positions<__integer_pack((int)sizeof...(T))...>{});
}

#define ENTRY(kernel) \
  extern "C" void emulate(void** args) { emulator::launch([](void** args) { call(kernel, args); }, args); }
#endif
