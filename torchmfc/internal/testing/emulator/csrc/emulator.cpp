// Runs a kernel on the CPU, each thread as a fiber, and is as unkind as a GPU may be.
//
// Blocks, warps and lanes run in a seeded random order, each as far ahead as it can. Shared memory
// starts as NaN. The tensor cores cut their operands to TF32. A kernel compiled with
// -fsanitize=thread reports every access to the hooks at the end of this file, which stand in for
// that sanitizer's own library: they check bounds, unwritten shared memory, and races.
#define EMULATOR
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "host.h"

namespace {

constexpr size_t STACK_BYTES = 64 << 10;
constexpr int SEVERAL = -2;

enum State { READY, AT_BARRIER, AT_SHUFFLE, AT_PRODUCT, WAITING, DONE };

struct Block;

struct Fiber {
  void* resume[5];
  char* stack;
  Block* block;
  int thread, detail;  // the detail is a barrier's line or a shuffle's mask
  State state;
  float4 a, c;
  float2 b;
};

// An access by one thread, or by SEVERAL, between two barriers.
struct Access {
  int block = -1, thread = 0, epoch = 0;
};

struct Region {
  uintptr_t begin, end;
  struct Word {
    Access written, read, counted;
  };
  std::vector<Word> words;
};

struct Block {
  int index, epoch = 0;  // an epoch ends at a barrier
  int fenced = 0;        // other blocks may read what was written before this epoch
  bool done = false;
  std::vector<Fiber*> fibers;
  std::vector<float> memory;
  Region shared;
};

// The first argument of a launch. The extents of the tensors follow it.
struct Grid {
  int64_t blocks, threads, shared_bytes, cooperative, seed, checked, tensors;
};

struct Launch {
  Grid grid;
  void (*kernel)(void**);
  void** args;
  char* message;
  std::mt19937 random;
  std::vector<Region> tensors;
  std::vector<Block> blocks;
  long progress = 0;
};

Launch* now;
Fiber* current;
void* scheduler[5];
std::vector<Fiber*> idle;

// These jumps save no signal mask, which makes them far cheaper than swapcontext.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void transfer(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void yield(State state) {
  current->state = state;
  transfer(current->resume, scheduler);
}

void fiber_main() {
  for (;;) {
    yield(DONE);
    now->kernel(now->args);
  }
}

[[gnu::noipa]] Fiber* new_fiber() {
  current = new Fiber;
  current->stack = (char*)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = current->stack, .ss_flags = 0, .ss_size = STACK_BYTES};
  makecontext(&context, fiber_main, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
  return current;
}

bool failed() { return now->message[0] != 0; }

void report(const Block& block, int thread, const char* what) {
  if (!failed()) snprintf(now->message, 256, "block %d, thread %d, after %d barriers: %s", block.index, thread, block.epoch, what);
}

// Ends the launch from inside a fiber, which never runs again.
void stop(const char* what) {
  report(*current->block, current->thread, what);
  yield(WAITING);
}

float cut(float v) { return v != v ? v : std::bit_cast<float>(std::bit_cast<uint32_t>(v) & ~0x1fffu); }

// mma.m16n8k8 with .tf32 operands, by the fragment layouts of the PTX manual.
void multiply(Fiber* const* lanes) {
  float A[16][8], B[8][8], C[16][8] = {};
  for (int lane = 0; lane < 32; lane++) {
    const Fiber& f = *lanes[lane];
    const int g = lane / 4, q = lane % 4;
    A[g][q] = cut(f.a.x), A[g + 8][q] = cut(f.a.y), A[g][q + 4] = cut(f.a.z), A[g + 8][q + 4] = cut(f.a.w);
    B[q][g] = cut(f.b.x), B[q + 4][g] = cut(f.b.y);
  }
  for (int i = 0; i < 16; i++) {
    for (int k = 0; k < 8; k++) {
      for (int j = 0; j < 8; j++) C[i][j] += A[i][k] * B[k][j];
    }
  }
  for (int lane = 0; lane < 32; lane++) {
    float4& c = lanes[lane]->c;
    const int g = lane / 4, q = lane % 4;
    c = {c.x + C[g][2 * q], c.y + C[g][2 * q + 1], c.z + C[g + 8][2 * q], c.w + C[g + 8][2 * q + 1]};
  }
}

bool agree(Fiber* const* fibers, int count) {
  return std::all_of(fibers, fibers + count, [&](Fiber* f) { return f->state == fibers[0]->state && f->detail == fibers[0]->detail; });
}

// Runs a warp up to a barrier or the kernel's end. It returns false if a lane waits for another block.
bool run_warp(Fiber* const* lanes) {
  for (;; now->progress++) {
    bool waiting = false;
    const int order = now->random() % 32;
    for (int n = 0; n < 32 && !failed(); n++) {
      current = lanes[n ^ order];
      if (current->state == READY || current->state == WAITING) transfer(scheduler, current->resume);
      waiting |= current->state == WAITING;
    }
    if (waiting || failed()) return false;
    const State state = lanes[0]->state;
    if (!agree(lanes, 32)) return report(*lanes[0]->block, lanes[0]->thread, "the lanes of a warp have parted"), false;
    if (state == AT_BARRIER || state == DONE) return true;
    if (state == AT_PRODUCT) multiply(lanes);
    for (int lane = 0; lane < 32; lane++) {
      if (state == AT_SHUFFLE) lanes[lane]->b.y = lanes[lane ^ lanes[lane]->detail]->b.x;
      lanes[lane]->state = READY;
    }
  }
}

// Runs a block until it ends or waits for another.
void run_block(Block& block) {
  std::vector<int> warps(block.fibers.size() / 32);
  std::iota(warps.begin(), warps.end(), 0);
  for (;; block.epoch++, now->progress++) {
    std::shuffle(warps.begin(), warps.end(), now->random);
    bool arrived = true;
    for (int warp : warps) arrived &= run_warp(&block.fibers[32 * warp]);
    if (!arrived) return;
    if (!agree(block.fibers.data(), block.fibers.size())) return report(block, 0, "the threads of a block have parted");
    if (block.fibers[0]->state == DONE) break;
    for (Fiber* f : block.fibers) f->state = READY;
  }
  now->progress++;
  block.done = true;
  idle.insert(idle.end(), block.fibers.begin(), block.fibers.end());
  block.fibers = {}, block.memory = {}, block.shared = {};
}

Region region(uintptr_t begin, uintptr_t end) {
  return {begin, end, std::vector<Region::Word>(now->grid.checked ? (end - begin) / 4 : 0)};
}

void start(Block& block) {
  block.memory.assign(now->grid.shared_bytes / 4, std::numeric_limits<float>::quiet_NaN());
  block.shared = region((uintptr_t)block.memory.data(), (uintptr_t)block.memory.data() + now->grid.shared_bytes);
  for (int thread = 0; thread < now->grid.threads; thread++) {
    if (idle.empty()) idle.push_back(new_fiber());
    Fiber* f = block.fibers.emplace_back(idle.back());
    idle.pop_back();
    f->block = &block, f->thread = thread, f->state = READY, f->detail = 0;
  }
}

// Runs blocks that are on the GPU at the same time.
void run_together(std::vector<Block*> blocks) {
  for (Block* block : blocks) start(*block);
  while (!blocks.empty() && !failed()) {
    const long before = now->progress;
    std::shuffle(blocks.begin(), blocks.end(), now->random);
    for (Block* block : blocks) run_block(*block);
    std::erase_if(blocks, [](Block* block) { return block->done; });
    if (now->progress == before) report(*blocks[0], 0, "the blocks wait for ever");
  }
}

Region* find(uintptr_t at) {
  const auto holds = [at](const Region& r) { return r.begin <= at && at < r.end; };
  if (holds(current->block->shared)) return &current->block->shared;
  const auto found = std::find_if(now->tensors.begin(), now->tensors.end(), holds);
  if (found != now->tensors.end()) return &*found;
  stop("an access out of bounds");
  return nullptr;
}

enum Kind { READ, FRESH, WRITE, ATOMIC };

void check(uintptr_t at, Kind kind) {
  Region& r = *find(at);
  auto& [written, read, counted] = r.words[(at - r.begin) / 4];
  const Access mine{current->block->index, current->thread, current->block->epoch};
  const auto foreign = [&](Access a) { return a.block != -1 && a.block != mine.block; };
  const auto unordered = [&](Access a) { return a.block == mine.block && a.epoch == mine.epoch && a.thread != mine.thread; };
  if (unordered(written)) stop("a race with a write since the last barrier");
  if (kind != ATOMIC && unordered(counted)) stop("a race with a count since the last barrier");
  if (kind >= WRITE && unordered(read)) stop("a race with a read since the last barrier");
  if (kind == WRITE) {
    if (foreign(written) || foreign(read)) stop("a write to what another block uses");
    written = mine;
    return;
  }
  if (written.block == -1 && &r == &current->block->shared) stop("a read of unwritten shared memory");
  if (foreign(written) && (kind != FRESH || now->blocks[written.block].fenced <= written.epoch)) {
    stop("a read that may miss another block's write");
  }
  Access& last = kind == ATOMIC ? counted : read;
  last = foreign(last) ? Access{SEVERAL} : unordered(last) ? Access{mine.block, SEVERAL, mine.epoch} : mine;
}

void check_range(const void* address, size_t bytes, Kind kind) {
  const uintptr_t at = (uintptr_t)address;
  if (at - (uintptr_t)current->stack < STACK_BYTES) return;
  for (size_t offset = 0; offset < bytes; offset += 4) check(at + offset, kind);
}

}  // namespace

namespace emulator {

int thread_index() { return current->thread; }
int block_index() { return current->block->index; }
float* shared_memory() { return current->block->memory.data(); }
void misaligned() { stop("a misaligned vector"); }
void keep_waiting() { yield(WAITING); }
void fence() { current->block->fenced = current->block->epoch; }

void barrier(int line) {
  current->detail = line;
  yield(AT_BARRIER);
  current->detail = 0;
}

float shuffle_xor(float v, int mask) {
  current->b.x = v, current->detail = mask;
  yield(AT_SHUFFLE);
  current->detail = 0;
  return current->b.y;
}

float4 tile_product(float4 c, float4 a, float2 b) {
  current->c = c, current->a = a, current->b = b;
  yield(AT_PRODUCT);
  return current->c;
}

void post(Slot* slot, Slot word) {
  find((uintptr_t)slot);
  *slot = word;
  now->progress++;
}

Slot peek(const Slot* slot) {
  find((uintptr_t)slot);
  return *slot;
}

float load_fresh(const float* at) {
  if (now->grid.checked) check((uintptr_t)at, FRESH);
  return *at;
}

void prefetch(const float* at) { find((uintptr_t)at); }

// Counts may meet each other, but no plain access.
void count_one(float* count) {
  if (now->grid.checked) check((uintptr_t)count, ATOMIC);
  *count = __builtin_bit_cast(float, __builtin_bit_cast(unsigned, *count) + 1);
}

// The arguments are the Grid, room for a message of 256 bytes, and the kernel's own.
void launch(void (*kernel)(void**), void** args) {
  const Grid* grid = *(Grid**)args[0];
  Launch state{*grid, kernel, args + 2, *(char**)args[1], std::mt19937(grid->seed), {}, std::vector<Block>(grid->blocks)};
  now = &state;
  const int64_t* extents = (const int64_t*)(grid + 1);
  for (int i = 0; i < grid->tensors; i++) state.tensors.push_back(region(extents[2 * i], extents[2 * i + 1]));
  std::vector<Block*> blocks;
  for (Block& block : state.blocks) block.index = blocks.size(), blocks.push_back(&block);
  if (grid->cooperative) return run_together(blocks);
  std::shuffle(blocks.begin(), blocks.end(), state.random);
  for (Block* block : blocks) {
    if (!failed()) run_together({block});
  }
}

}  // namespace emulator

#define HOOKS(prefix, bytes)                                                           \
  extern "C" void prefix##read##bytes(void* at) { check_range(at, bytes, READ); }      \
  extern "C" void prefix##write##bytes(void* at) { check_range(at, bytes, WRITE); }

HOOKS(__tsan_, 1)
HOOKS(__tsan_, 2)
HOOKS(__tsan_, 4)
HOOKS(__tsan_, 8)
HOOKS(__tsan_, 16)
extern "C" void __tsan_read_range(void* at, size_t bytes) { check_range(at, bytes, READ); }
extern "C" void __tsan_write_range(void* at, size_t bytes) { check_range(at, bytes, WRITE); }
extern "C" void __tsan_init() {}
