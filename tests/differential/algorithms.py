"""Ordinary algorithms, with their types, sizes, storage and surrounding code varied.

Each works on `T v[SIZE]`, which holds small numbers, and may leave a result in `T r`.
"""

import re

from tests.differential.features import BARRIER
from tests.differential.program import SLOTS, Program
from tests.differential.sample import GROUP

ANY_TYPE = {
    "insertion sort": """for (int i = 1; i < SIZE; i++) {
        T key = v[i]; int j = i - 1;
        while (j >= 0 && v[j] > key) { v[j + 1] = v[j]; j--; }
        v[j + 1] = key;
        }""",
    "insertion sort by swaps": """for (int i = 1; i < SIZE; i++)
        for (int j = i; j > 0 && v[j - 1] > v[j]; j--) SWAP(v[j], v[j - 1])""",
    "bubble sort": """for (bool moved = true; moved;) {
        moved = false;
        for (int j = 0; j + 1 < SIZE; j++) if (v[j] > v[j + 1]) { SWAP(v[j], v[j + 1]) moved = true; }
        }""",
    "selection sort": """for (int i = 0; i < SIZE - 1; i++) {
        int least = i;
        for (int j = i + 1; j < SIZE; j++) if (v[j] < v[least]) least = j;
        SWAP(v[i], v[least])
        }""",
    "shell sort": """for (int gap = SIZE / 2; gap; gap /= 2) for (int i = gap; i < SIZE; i++) {
        T key = v[i]; int j;
        for (j = i; j >= gap && v[j - gap] > key; j -= gap) v[j] = v[j - gap];
        v[j] = key;
        }""",
    "merge sort": """T one[SIZE], two[SIZE], *from = one, *to = two;
        for (int i = 0; i < SIZE; i++) one[i] = v[i];
        for (int run = 1; run < SIZE; run *= 2) {
        for (int low = 0; low < SIZE; low += 2 * run) {
        int middle = min(low + run, SIZE), high = min(low + 2 * run, SIZE), i = low, j = middle;
        for (int m = low; m < high; m++) {
        to[m] = i < middle && (j >= high || from[i] <= from[j]) ? from[i++] : from[j++];
        }
        }
        T *t = from; from = to; to = t;
        }
        for (int i = 0; i < SIZE; i++) v[i] = from[i];""",
    "quicksort": """int2 stack[SIZE + 2]; int top = 0;
        stack[top++] = (int2)(0, SIZE - 1);
        while (top) {
        int2 span = stack[--top];
        if (span.x >= span.y) continue;
        int i = span.x;
        for (int j = i; j < span.y; j++) if (v[j] < v[span.y]) { SWAP(v[i], v[j]) i++; }
        SWAP(v[i], v[span.y])
        stack[top++] = (int2)(span.x, i - 1); stack[top++] = (int2)(i + 1, span.y);
        }""",
    "heap": """for (int start = SIZE / 2 - 1; start >= 0; start--)
        for (int i = start, child; (child = 2 * i + 1) < SIZE; i = child) {
        if (child + 1 < SIZE && v[child + 1] > v[child]) child++;
        if (v[i] >= v[child]) break;
        SWAP(v[i], v[child])
        }""",
    "top-k": """T best[FEW] = {0}; int where[FEW] = {0};
        for (int i = 0; i < SIZE; i++) {
        if (v[i] <= best[FEW - 1]) continue;
        int j = FEW - 1;
        for (; j > 0 && best[j - 1] < v[i]; j--) { best[j] = best[j - 1]; where[j] = where[j - 1]; }
        best[j] = v[i]; where[j] = i;
        }
        for (int j = 0; j < FEW; j++) v[j] = best[j] + where[j];""",
    "nearest records": """struct { T distance; int index; } near[FEW], next;
        for (int j = 0; j < FEW; j++) { near[j].distance = 99; near[j].index = -1; }
        for (int i = 0; i < SIZE; i++) {
        next.distance = v[i]; next.index = i;
        for (int j = 0; j < FEW; j++) if (next.distance < near[j].distance) {
        __typeof__(next) t = near[j]; near[j] = next; next = t;
        }
        }
        for (int j = 0; j < FEW; j++) v[j] = near[j].index;""",
    "scan": "for (int i = 0; i < SIZE; i++) { T t = v[i]; v[i] = r; r += t; }",
    "stencil": """T one[SIZE], two[SIZE] = {0}, *p = one, *q = two;
        for (int i = 0; i < SIZE; i++) one[i] = v[i];
        for (int step = 0; step < FEW; step++) {
        for (int j = 1; j < SIZE; j++) q[j] = p[j] + p[j - 1];
        T *t = p; p = q; q = t;
        }
        for (int i = 0; i < SIZE; i++) v[i] = p[i];""",
    "sliding window": """T window[FEW] = {0};
        for (int i = 0; i < SIZE; i++) {
        for (int j = FEW - 1; j > 0; j--) window[j] = window[j - 1];
        window[0] = v[i]; v[i] = 0;
        for (int j = 0; j < FEW; j++) v[i] += window[j];
        }""",
    "histogram": """uchar counts[8] = {0};
        for (int i = 0; i < SIZE; i++) counts[(int)v[i] & 7]++;
        for (int bin = 0, i = 0; bin < 8; bin++) while (counts[bin]--) v[i++] = bin;""",
    "binary search": """for (int i = 1; i < SIZE; i++) v[i] += v[i - 1];
        int low = 0, high = SIZE;
        while (low < high) {
        int middle = (low + high) / 2;
        if (v[middle] < 9 * n) low = middle + 1; else high = middle;
        }
        r = low;""",
    "compaction": """SPACE T *to = v;
        for (SPACE T *from = v; from != v + SIZE; ++from) if (*from > 12) *to++ = *from;
        r = to - v;""",
    "reversal": "for (SPACE T *p = v, *q = v + SIZE - 1; p < q; p++, q--) SWAP(*p, *q)",
    "edit distance": """int rows[2][SIZE + 1];
        for (int j = 0; j <= SIZE; j++) rows[0][j] = j;
        for (int i = 1; i <= n; i++) {
        int *above = rows[~i & 1], *row = rows[i & 1];
        row[0] = i;
        for (int j = 1; j <= SIZE; j++) {
        row[j] = min(min(above[j], row[j - 1]) + 1, above[j - 1] + ((int)v[j - 1] % 4 != i % 4));
        }
        }
        r = rows[n & 1][SIZE];""",
    "union-find": """int parent[SIZE];
        for (int i = 0; i < SIZE; i++) parent[i] = i;
        for (int i = 0; i < SIZE; i += 2) {
        int x = i, y = (int)v[i] % SIZE;
        while (parent[x] != x) x = parent[x];
        while (parent[y] != y) { parent[y] = parent[parent[y]]; y = parent[y]; }
        parent[x] = y;
        }
        for (int i = 0; i < SIZE; i++) v[i] = parent[i];""",
    "series": "int s = 0; for (int j = 0; j < (int)v[0]; j++) s += TERM; r = s % 100;",
    "gcd": "uint x = v[0], y = v[1]; while (y) { uint t = x % y; x = y; y = t; } r = x;",
    "checksum": """uint crc = ~0u;
        for (int i = 0; i < SIZE; i++) {
        crc ^= (uint)v[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320 & -(crc & 1));
        }
        r = crc % 101;""",
    "counting bits": "uint x = (uint)v[0] * 0x9E3779B9u; for (; x; r++) BIT_STEP;",
    "compensated sum": """float sum = 16777216.0f, lost = 0;
        for (int i = 0; i < SIZE; i++) {
        float y = (float)v[i] - lost, t = sum + y;
        lost = (t - sum) - y; sum = t;
        }
        r = (int)(sum - 16777216.0f) % 64; v[0] = (int)lost + 2;""",
}
# These run in all invocations of a workgroup, with `local T shared[2 * GROUP]`.
COOPERATIVE = {
    "tree reduction": """shared[lane] = v[0]; BARRIER
        for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (lane < step) shared[lane] += shared[lane + step];
        BARRIER
        }
        r = shared[0];""",
    "workgroup scan": """local T *from = shared, *to = shared + GROUP;
        from[lane] = v[0]; BARRIER
        for (int step = 1; step < GROUP; step *= 2) {
        to[lane] = lane >= step ? from[lane] + from[lane - step] : from[lane];
        BARRIER
        local T *t = from; from = to; to = t;
        }
        r = from[lane];""",
    "bitonic sort": """shared[lane] = v[0]; BARRIER
        for (int size = 2; size <= GROUP; size <<= 1) for (int step = size >> 1; step; step >>= 1) {
        int other = lane ^ step;
        if (other > lane && (shared[lane] > shared[other]) == !(lane & size)) {
        SWAP(shared[lane], shared[other])
        }
        BARRIER
        }
        r = shared[lane];""",
    "tiled product": """for (int i = 0; i + 1 < SIZE; i += 2) {
        shared[lane] = (int)v[i] % 4; shared[GROUP + lane] = (int)v[i + 1] % 4; BARRIER
        for (int j = 0; j < 4; j++) r += shared[lane / 4 * 4 + j] * shared[GROUP + j * 4 + lane % 4];
        BARRIER
        }""",
}
ALGORITHMS = ANY_TYPE | COOPERATIVE


def algorithm(rng, turn):
    name = list(ALGORITHMS)[turn % len(ALGORITHMS)]
    p = Program(rng, [])
    kind, size = p.any_type(), rng.choice([3, 4, 5, 7, 8, 9, 16])
    kind = "short" if kind == "char" else kind  # sums must not wrap to negative indices
    space = rng.choice(["private", "private", "private", "local", *["global"] * (kind == "int")])
    storage = {
        "private": "T v[SIZE];",
        "local": "local T all[GROUP * SIZE]; local T *v = all + lane * SIZE;",
        "global": f"global T *v = out + id * {SLOTS} + {SLOTS // 2};",
    }[space]
    p.lines += ["int lane = get_local_id(0);", "local T shared[2 * GROUP];" * (name in COOPERATIVE), storage]
    p.lines += ["T r = 0;", "for (int j = 0; j < SIZE; j++) v[j] = (uint)a[id * 8 + j] % 31;"]
    p.dump(kind, "r")
    p.dump(kind, "v[j]", size)
    p.readable(kind, lambda: f"v[{p.index(size)}]", indexed=True)
    p.uniform_statements.append(lambda: "")  # so that no invocation leaves early
    code, head = ALGORITHMS[name], ""
    if rng.random() < 0.35:
        shared = ["local T *shared, int lane, ", "shared, lane, "] if name in COOPERATIVE else ["", ""]
        head = f"T work({shared[0]}SPACE T *v, int n) {{\nT r = 0;\n{code}\nreturn r;\n}}"
        code = f"r = work({shared[1]}v, n);"
    opening = rng.choice(["{", "{", "if (n > 2) {", *["if (a[id] & 3) {"] * (name not in COOPERATIVE)])
    body = [*p.block(rng.randrange(2), 1), opening, code, "}", *p.block(rng.randrange(2), 1)]
    words = {
        "T": kind,
        "SIZE": size,
        "FEW": rng.randint(2, min(size, 4)),
        "SPACE": space if space != "private" else rng.choice(["", "private"]),
        "GROUP": GROUP,
        "BARRIER": BARRIER,
        "TERM": rng.choice(["j", "j * j", "2 * j + n", "j * j * j"]),
        "BIT_STEP": rng.choice(["x &= x - 1", "x >>= 1", "x <<= 1"]),
    }

    def filled(text):
        text = re.sub(r"SWAP\((.+?), (.+?)\)", r"{ T t = \1; \1 = \2; \2 = t; }", text)
        return re.sub(r"\b[A-Z_]+\b", lambda word: str(words.get(word[0], word[0])), text)

    p.lines = list(map(filled, p.lines))
    return p.sample(f"algorithm: {name}", list(map(filled, body)), filled(head))
