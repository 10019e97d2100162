// CUDA devices, streams and graphs. Only the graphs need CUDA's headers.
#pragma once
#include <ATen/Context.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#ifdef TM_GRAPHS
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <ATen/core/CachingHostAllocator.h>
#include <torch/csrc/api/include/torch/version.h>
#include <map>
#endif

#ifdef TM_CUDA
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);
#endif

namespace {

c10::impl::VirtualGuardImpl gpus() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }

void wait_for_gpu() { gpus().synchronizeDevice(gpus().getDevice().index()); }

void* current_stream() {
  void* stream = nullptr;
#ifdef TM_CUDA
  TORCH_CHECK(aoti_torch_get_current_cuda_stream(gpus().getDevice().index(), &stream) == 0, "CUDA error: no stream");
#endif
  return stream;
}

#ifdef TM_GRAPHS
// All captures on a GPU use one stream, since libtorch keeps a cuBLAS workspace for each stream that it meets.
// The Go side lets only one session capture at a time.
c10::cuda::CUDAStream capture_stream(c10::DeviceIndex device) {
  static std::map<c10::DeviceIndex, c10::cuda::CUDAStream> streams;
  if (!streams.contains(device)) streams.emplace(device, c10::cuda::getStreamFromPool(false, device));
  return streams.at(device);
}

class Graph {
 public:
  // The default stream cannot be captured, so the thread moves to another until end.
  void begin() {
    wait_for_gpu();
    c10::cuda::CUDACachingAllocator::emptyCache();  // The graph's own pool cannot use cached blocks.
    c10::cuda::setCurrentCUDAStream(capture_stream(home.device_index()));
    try {
      graph.capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    } catch (...) {
      abandon();
      throw;
    }
  }

  void end() {
    try {
      graph.capture_end();
    } catch (...) {
      abandon();
      throw;
    }
    c10::cuda::setCurrentCUDAStream(home);
  }

  void replay() { graph.replay(); }

 private:
  // A capture that fails may leave the allocator serving its pool.
  void abandon() {
    try {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(home.device_index(), pool);
      c10::cuda::CUDACachingAllocator::releasePool(home.device_index(), pool);
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR > 10
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(pool);  // Pinned memory has pools too.
#endif
    } catch (const c10::Error&) {
      // The failure came before the allocator was told of the capture, or after it was released.
    }
    c10::cuda::setCurrentCUDAStream(home);
  }

  const c10::cuda::CUDAStream home = c10::cuda::getCurrentCUDAStream();
  const at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
  at::cuda::CUDAGraph graph;
};
#else
struct Graph {
  void begin() { TORCH_CHECK(false, "CUDA error: graphs need a CUDA libtorch and CUDA's headers"); }
  void end() {}
  void replay() {}
};
#endif

}  // namespace
