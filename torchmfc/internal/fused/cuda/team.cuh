// Sums over particles. A block works on a tile of TILE particles at a time. Thread r + TILE * s
// stands for row r of the tile, so that SLICES threads know each particle's scalars and share its wider work.
// All sums are taken in a fixed order.

constexpr int SLICES = THREADS / TILE;

// A block's running sum has one part for each warp that a slice spans.
constexpr int PARTS = most(1, TILE / 32);

// Adds the sum of v over the tile's rows to the running sum at parts, in the slices that want it.
// Every thread must call it.
DEVICE void add_rows(float* parts, float v, bool wanted) {
#pragma unroll
  for (int mask = least(TILE, 32) / 2; mask > 0; mask /= 2) v += shuffle_xor(v, mask);
  const int row = thread_index() % TILE;
  if (wanted && row % 32 == 0) parts[row / 32] += v;
}

// Returns the sum over the slices of what each thread has left at its place in values.
DEVICE float sum_slices(const float* values) {
  float sum = 0.f;
#pragma unroll
  for (int slice = 0; slice < SLICES; slice++) sum += values[slice * TILE + thread_index() % TILE];
  return sum;
}

// The blocks that share a population.
//
// A slot holds a number together with the round that it belongs to, so it is its own flag. Slots
// start at zero. Rounds alternate between two sets of them: no block can finish a round before all
// have begun it, and so none is still reading the round before.
struct Team {
  static constexpr int AT_ONCE = 4;  // the slots that a thread looks at together

  Slot* slots;
  int blocks, rank, set_size;
  int sharing;  // 2 to this power is how many lanes add up one sum
  unsigned round;

  // A launch has 2 * widest * (blocks + 1) slots for each team.
  DEVICE Team(Slot* all, int blocks, int widest)
      : blocks(blocks), rank(block_index() % blocks), set_size(widest * (blocks + 1)), sharing(0), round(0) {
    slots = all + 2L * set_size * (block_index() / blocks);
    while (sharing < 5 && AT_ONCE << sharing < blocks) sharing++;
  }

  DEVICE void send(Slot* slot, float v) const { post(slot, (Slot)round << 32 | to_bits(v)); }

  // Waits for from[first], from[first + step], ... below from[end], and returns their sum.
  DEVICE float receive(const Slot* from, int first, int step, int end) const {
    float sum = 0.f;
    for (; first < end; first += AT_ONCE * step) {
      Slot words[AT_ONCE];
      for (int looks = 0;; keep_waiting(looks)) {
        bool arrived = true;
#pragma unroll
        for (int j = 0; j < AT_ONCE; j++) words[j] = first + j * step < end ? peek(from + first + j * step) : (Slot)round << 32;
#pragma unroll
        for (int j = 0; j < AT_ONCE; j++) arrived &= (unsigned)(words[j] >> 32) == round;
        if (arrived) break;
      }
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) sum += from_bits((unsigned)words[j]);
    }
    return sum;
  }

  // Adds up the team's WIDTH running sums into every block's totals, and resets them. With FENCED,
  // each block may afterwards read what the others wrote to global memory before.
  template <int WIDTH, bool FENCED>
  DEVICE void exchange(float* parts, float* totals) {
    const int thread = thread_index();
    Slot* const set = slots + ++round % 2 * set_size;
    barrier();
    if (FENCED && blocks > 1 && thread < WIDTH) fence();
    EACH(k, WIDTH, thread, THREADS) {
      float sum = 0.f;
#pragma unroll
      for (int part = 0; part < PARTS; part++) {
        sum += parts[k * PARTS + part];
        parts[k * PARTS + part] = 0.f;
      }
      if (blocks == 1) totals[k] = sum;
      else send(set + k * blocks + rank, sum);
    }
    if (blocks > 1) gather<WIDTH, FENCED>(set, totals);
    barrier();
  }

  // Each block takes a few sums itself. Many sums are dealt out, and their totals relayed.
  template <int WIDTH, bool FENCED>
  DEVICE void gather(Slot* set, float* totals) const {
    const int thread = thread_index(), sharers = 1 << sharing, share = thread & (sharers - 1), together = THREADS >> sharing;
    const bool relayed = WIDTH > 2 * WARPS && WIDTH > 2 * together;
    const int first = relayed ? rank : 0, step = relayed ? blocks : 1;
    Slot* const relay = set + WIDTH * blocks;
    for (int base = first; base < WIDTH; base += together * step) {
      const int k = base + (thread >> sharing) * step;
      float sum = 0.f;
      if (k < WIDTH) {
        sum = receive(set + k * blocks, share, sharers, blocks);
        if (FENCED) fence();
      }
#pragma unroll
      for (int mask = 16; mask > 0; mask /= 2) {
        const float other = shuffle_xor(sum, mask);
        if (mask < sharers) sum += other;
      }
      if (!relayed) {
        if (k < WIDTH && share == 0) totals[k] = sum;
        continue;
      }
      if (FENCED) {
        barrier();
        fence();
      }
      if (k < WIDTH && share == 0) send(relay + k, sum);
    }
    if (!relayed) return;
    EACH(k, WIDTH, thread, THREADS) totals[k] = receive(relay, k, 1, k + 1);
    if (FENCED) fence();
  }
};

DEVICE void clear(float* values, int count) {
  EACH(k, count, thread_index(), THREADS) values[k] = 0.f;
}

// Turns what count_one has counted into floats.
DEVICE void finish_counts(float* counts, int count) {
  EACH(k, count, thread_index(), THREADS) counts[k] = (float)to_bits(counts[k]);
}

// Returns a place in an array that the launch may lack.
template <class T>
DEVICE T* at(T* array, long offset) {
  return array ? array + offset : nullptr;
}

DEVICE void prefetch_all(const float* values, int count) {
  EACH(k, count, 8 * thread_index(), 8 * THREADS) prefetch(values + k);
}

// The count is a multiple of 4.
DEVICE void copy(float* to, const float* from, int count) {
#pragma unroll 4
  EACH(k, count, 4 * thread_index(), 4 * THREADS) store4(to + k, load4(from + k));
}
