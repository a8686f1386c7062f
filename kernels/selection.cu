// Self-overlap and non-maximal suppression. Each gives exactly what its portable version gives.
// There are no headers, so NVRTC needs no toolkit. The launcher defines THREADS, a multiple of 32.

typedef long long Long;

// A pair of spans, as a rectangle. Frame numbers fit in 32 bits up to 5,900 hours; offsets and areas have 64.
struct Box {
    int start1, end1, start2, end2;
};

__device__ Box box_at(const Long* boxes, Long row) {
    const Long* edges = boxes + 4 * row;
    return {(int)edges[0], (int)edges[1], (int)edges[2], (int)edges[3]};
}

__device__ Long area(Box box) { return (Long)(box.end1 - box.start1) * (box.end2 - box.start2); }

__device__ int common(int start, int end, int other_start, int other_end) {
    return max(min(end, other_end) - max(start, other_start), 0);
}

__device__ Long common_area(Box a, Box b) {
    return (Long)common(a.start1, a.end1, b.start1, b.end1) * common(a.start2, a.end2, b.start2, b.end2);
}

extern "C" __global__ void self_overlap(
    const Long* start1, const Long* end1, const Long* start2, const Long* end2, Long count, float* share
) {
    Long row = (Long)blockIdx.x * THREADS + threadIdx.x;
    if (row >= count) return;
    Box box = {(int)start1[row], (int)end1[row], (int)start2[row], (int)end2[row]};
    int shorter = min(box.end1 - box.start1, box.end2 - box.start2);
    share[row] = (float)common(box.start1, box.end1, box.start2, box.end2) / (float)shorter;
}

// Kept pairs, in linked lists by the square of `side` frames that their starts fall in. No span is longer than
// `side`, so all that can touch a pair are in nine squares, however many its slot has.
struct Winners {
    Long *heads, *next, lists;
    int side;

    __device__ Long* head(int x, int y) const { return heads + (x * 1000003LL + y) % lists; }

    __device__ void add(Long row, Box box) const {
        unsigned long long* list = (unsigned long long*)head(box.start1 / side, box.start2 / side);
        next[row] = (Long)atomicExch(list, (unsigned long long)row);
    }

    __device__ bool cover(Box box, Long allowed, Long slot_start, const Long* boxes) const {
        for (int x = max(box.start1 / side - 1, 0); x <= (box.end1 - 1) / side; x++)
            for (int y = max(box.start2 / side - 1, 0); y <= (box.end2 - 1) / side; y++)
                for (Long row = *head(x, y); row >= 0; row = next[row])
                    if (row >= slot_start && common_area(box, box_at(boxes, row)) > allowed) return true;
        return false;
    }
};

constexpr int WORDS = THREADS / 32;

// Greedy suppression of pairs that come by slot, and best first in a slot. `slot_start` is the first row of each
// row's slot, and `heads` is filled with -1.
//
// A block takes whole slots, about THREADS rows of them, in batches of THREADS rows. So many small slots share a
// block, and a huge one keeps one block busy, for a time in proportion to its size, while the others go on.
extern "C" __global__ void __launch_bounds__(THREADS) suppress(
    const Long* slot_start, const Long* boxes, Long count, double limit, const Long* longest,
    Long* heads, Long* next, bool* kept
) {
    __shared__ Box batch[THREADS];
    __shared__ unsigned undecided[WORDS], won[WORDS];  // a bit for each row of the batch
    const int me = threadIdx.x;
    const Long mark = (Long)blockIdx.x * THREADS;
    const Long low = slot_start[mark], high = mark + THREADS < count ? slot_start[mark + THREADS] : count;
    const Winners winners = {heads + low, next, high - low, (int)*longest};

    for (Long base = low; base < high; base += THREADS) {
        const Long row = base + me;
        const Long from = row < high ? slot_start[row] : row;
        const Box box = batch[me] = row < high ? box_at(boxes, row) : Box{};
        const Long allowed = (Long)(limit * (double)area(box));  // an integer exceeds x just when it exceeds floor(x)
        if (me < WORDS) undecided[me] = won[me] = 0;
        __syncthreads();

        bool open = row < high && !(from < base && winners.cover(box, allowed, from, boxes));
        if (open) atomicOr(&undecided[me / 32], 1u << me % 32);

        unsigned rivals[WORDS];  // better rows of the batch that drop this one if they are kept
        const int first_rival = from < base ? 0 : (int)(from - base);
#pragma unroll
        for (int word = 0; word < WORDS; word++) {
            rivals[word] = 0;
            for (int other = max(first_rival, 32 * word); open && other < min(me, 32 * word + 32); other++)
                rivals[word] |= (unsigned)(common_area(box, batch[other]) > allowed) << other % 32;
        }

        // A row is settled once a rival has won or all have lost. Each round settles at least the best open row.
        bool keep = false;
        while (__syncthreads_or(open)) {
            unsigned beaten = 0, waiting = 0;
#pragma unroll
            for (int word = 0; word < WORDS; word++) {
                beaten |= rivals[word] & won[word];
                waiting |= rivals[word] & undecided[word];
            }
            __syncthreads();
            if (open && (beaten || !waiting)) {
                open = false;
                keep = !beaten;
                if (keep) atomicOr(&won[me / 32], 1u << me % 32);
                atomicAnd(&undecided[me / 32], ~(1u << me % 32));
            }
        }

        if (row < high) kept[row] = keep;
        if (keep && base + THREADS < high) winners.add(row, box);
    }
}
