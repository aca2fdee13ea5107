// Hashes and random numbers.

__device__ inline u64 mix(u64 x) {
    x = (x ^ x >> 33) * 0xff51afd7ed558ccdull;
    x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53ull;
    return x ^ x >> 33;
}

KERNEL void hash_rows_64(int rows, int columns, const u64 *table, u64 *hashes) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    u64 hash = 0x9e3779b97f4a7c15ull;
    for (int column = 0; column < columns; column++) {
        hash ^= mix(table[(size_t)column * rows + row]);
        hash = (hash << 27 | hash >> 37) * 5 + 0x52dce729;
    }
    hashes[row] = mix(hash);
}

// A key is never 0, which marks a free slot.
KERNEL void hash_insert_64(int n, u64 capacity, const u64 *keys, u64 *slots, u32 *distinct) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    u64 key = keys[i];
    for (u64 slot = mix(key) % capacity;; slot = slot + 1 == capacity ? 0 : slot + 1) {
        u64 found = atomicCAS(&slots[slot], 0ull, key);
        if (found == 0) atomicAdd(distinct, 1u);
        if (found == 0 || found == key) return;
    }
}

__device__ inline u32 rotate(u32 x, int by) { return x << by | x >> (32 - by); }

// One block of SHA-1 a thread.
KERNEL void sha1(int n, const u32 *blocks, u32 *digests) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const u32 start[5] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    u32 w[16], a = start[0], b = start[1], c = start[2], d = start[3], e = start[4];
    for (int t = 0; t < 16; t++) w[t] = blocks[t * n + i];
#pragma unroll
    for (int t = 0; t < 80; t++) {
        if (t >= 16) w[t % 16] = rotate(w[(t - 3) % 16] ^ w[(t - 8) % 16] ^ w[(t - 14) % 16] ^ w[t % 16], 1);
        u32 f = t < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                : t < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                         : (b ^ c ^ d) + 0xca62c1d6;
        u32 next = rotate(a, 5) + f + e + w[t % 16];
        e = d, d = c, c = rotate(b, 30), b = a, a = next;
    }
    u32 state[5] = {a, b, c, d, e};
    for (int t = 0; t < 5; t++) digests[t * n + i] = start[t] + state[t];
}

// Philox 4x32-10, and a count of the points inside the unit circle.
KERNEL void monte_carlo(int draws, u32 seed, u32 *inside) {
    u32 thread = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (int draw = 0; draw < draws; draw++) {
        uint4 c = make_uint4(draw, thread, 0, 0);
        u32 k0 = seed, k1 = 0;
        for (int round = 0; round < 10; round++, k0 += 0x9e3779b9, k1 += 0xbb67ae85)
            c = make_uint4(__umulhi(0xcd9e8d57, c.z) ^ c.y ^ k0, 0xcd9e8d57 * c.z, __umulhi(0xd2511f53, c.x) ^ c.w ^ k1,
                           0xd2511f53 * c.x);
        const float unit = 1.f / 4294967296.f;
        float x0 = c.x * unit, y0 = c.y * unit, x1 = c.z * unit, y1 = c.w * unit;
        count += (x0 * x0 + y0 * y0 < 1.f) + (x1 * x1 + y1 * y1 < 1.f);
    }
    atomicAdd(inside, count);
}
