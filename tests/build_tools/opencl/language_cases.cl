// Each case starts with "//: " and its name. Lines up to "//-" stand before the kernel, and the rest are its body.
// It has `a`, `b` (ints from -50 to 50) and `f` (floats, with NaN and infinities), which point to the work-item's
// own 16 inputs, `o` and `o2`, which point to its 16 outputs, its global `id`, its local `me` of 16, and `n` = 5.

//: insertion sort
int v[8];
for (int i = 0; i < 8; i++) v[i] = a[i];
for (int i = 1; i < 8; i++) {
    int x = v[i], j = i - 1;
    while (j >= 0 && v[j] > x) { v[j + 1] = v[j]; j--; }
    v[j + 1] = x;
}
for (int i = 0; i < 8; i++) o[i] = v[i];

//: top four
int best[4] = {-99, -99, -99, -99};
for (int i = 0; i < 3 * n; i++) {
    int j = 3;
    if (a[i] <= best[3]) continue;
    for (; j > 0 && best[j - 1] < a[i]; j--) best[j] = best[j - 1];
    best[j] = a[i];
}
for (int i = 0; i < 4; i++) o[i] = best[i];

//: swapped local pointers
local int u[16], w[16];
local int *p = u, *q = w;
p[me] = a[0];
for (int d = 1; d < 3 * n; d *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    q[me] = p[me] + (me >= d ? p[me - d] : 0);
    local int *t = p; p = q; q = t;
}
o[0] = p[me];

//: swapped buffers
global int *p = o, *q = o2;
for (int i = 0; i < 16; i++) p[i] = a[i];
for (int r = 0; r < (a[0] & 3); r++) {
    for (int i = 1; i < 16; i++) q[i] = p[i] + p[i - 1];
    global int *t = p; p = q; q = t;
}
*p = p == o;

//: pointers compared and subtracted
global const int *p = a, *end = a + 2 * n + (b[0] & 3), *best = a;
while (p != end) { if (*p > *best) best = p; p++; }
o[0] = best - a;
int v[16], *w = v;
for (p = end - 1; p >= a; p--) if (*p > 0) *w++ = *p;
o[1] = w - v;
while (w > v) o[2] = o[2] * 3 + *--w;

//: null pointers
global const int *found = 0;
for (int i = 0; i < n && !found; i++) if (a[i] > 30) found = a + i; else if (b[i] > 30) found = b + i;
o[0] = found ? *found : -1;
o[1] = found == a;

//: arrays of pointers
int u[4] = {1, 2, 3, 4}, w[6] = {a[0], a[1], a[2], a[3], a[4], a[5]}, x = 7;
int *rows[4] = {u, w + 2, &x, 0};
global const int *inputs[2] = {a, b + 1};
for (int i = 0; i < n; i++) {
    int *row = rows[a[i] & 3];
    if (row) *row += inputs[b[i] & 1][i];
}
o[0] = u[0], o[1] = w[2], o[2] = x;

//: a linked list in a private array
typedef struct { void *next; int value; } Node;
//-
Node nodes[8], *head = 0;
for (int i = 0; i < n + 3; i++) {
    Node **at = &head;
    while (*at && (*at)->value < a[i]) at = (Node **)&(*at)->next;
    nodes[i].value = a[i], nodes[i].next = *at, *at = nodes + i;
}
for (int i = 0; head; head = head->next) o[i++] = head->value;

//: structs that hold pointers
typedef struct { global const int *data; int stride; } View;
int at(View v, int i) { return v.data[i * v.stride]; }
//-
View views[2] = {{a, 2}, {b + 1, 3}};
for (int i = 0; i < n; i++) { View v = views[a[i] & 1]; o[i] = at(v, i); }

//: a pointer through an integer
global const int *p = (global const int *)(((size_t)(a + (b[0] & 7)) + 7) & ~(size_t)7);
o[0] = *p;
o[1] = (size_t)(a + 1) % 8;

//: bytes of a private array
uint v[4] = {a[0], a[1], a[2], a[3]};
uchar *bytes = (uchar *)v;
for (int i = 0; i < n; i++) bytes[a[i] & 15] ^= bytes[b[i] & 15] + i;
for (int i = 0; i < 4; i++) o[i] = v[i];

//: buffers as other types
global const uchar *bytes = (global const uchar *)a;
((global char *)o)[b[0] & 15] = bytes[b[1] & 31];
((global int4 *)o)[1] = ((global const int4 *)b)[a[0] & 3].wzyx;
((global long *)o)[4] = ((global const long *)a)[b[2] & 7] * 3;
((global short8 *)o2)[1] = ((global const short8 *)b)[n - 4] + (short)1;

//: a union
typedef union { float f[4]; uint u[4]; ushort h[8]; uchar b[16]; ulong l[2]; uint4 v; } Bits;
//-
Bits x;
x.v = (uint4)(a[0], a[1], a[2], a[3]);
x.b[a[4] & 15] = 7, x.h[a[5] & 7] += 300, x.f[a[6] & 3] = 1.5f, x.l[a[7] & 1] >>= 3;
Bits y = x;
y.b[3] = x.b[9];
vstore4(as_int4(y.v), 0, o);

//: a small union
union { struct { uchar r, g, b; } c; uchar v[3]; } x = {{a[0], a[1], a[2]}}, y;
union { double d; int i[2]; short s[4]; } z;
y = x, y.v[1]++, z.d = a[3], z.s[1] = y.c.g;
o[0] = y.c.r + y.c.g * y.c.b, o[1] = z.i[0], o[2] = z.i[1];

//: padded structs are copied
typedef struct { char c; long l; short s[3]; float3 v; uchar tail; } Record;
Record make(int x) { Record r = {x, x * 5000000000L, {x, 2, -x}, (float3)(x, 1, 2), x + 1}; return r; }
//-
Record r[4];
for (int i = 0; i < 4; i++) r[i] = make(a[i]);
for (int i = 0; i < n; i++) { Record t = r[a[i] & 3]; t.s[i % 3]++; r[a[i] & 3] = r[b[i] & 3]; r[b[i] & 3] = t; }
for (int i = 0; i < 4; i++) o[i] = r[i].c + (r[i].l >> 20) + r[i].s[n - 3] + (int)r[i].v.x + r[i].tail;

//: structs in buffers
typedef struct { int key; short s; char c; int pair[2]; } Item;
//-
global Item *items = (global Item *)o;
for (int i = 0; i < 4; i++) items[i].key = a[i], items[i].s = b[i], items[i].c = i, items[i].pair[a[i] & 1] = i;
Item t = items[b[5] & 3];
o2[0] = t.key + t.s + t.c + t.pair[1];

//: a packed struct
typedef struct __attribute__((packed)) { char c; int i; short s; } Packed;
//-
Packed p[3];
for (int i = 0; i < 3; i++) p[i].c = a[i], p[i].i = b[i] * 100000, p[i].s = -i;
global Packed *q = (global Packed *)o;
q[a[4] & 3] = p[(b[4] & 63) % 3];

//: large structs are copied
typedef struct { int v[200]; } Large;
//-
Large x = {{0}}, y[2];
for (int i = 0; i < 16; i++) x.v[a[i] + 60] = i;
y[0] = x, x.v[60] = -1, y[1] = x;
x = y[b[0] & 1];
for (int i = 0; i < 16; i++) o[i] = x.v[b[i] + 60] + x.v[60];

//: constant tables
typedef struct { char c; float f; short s[3]; int8 v; } Entry;
constant Entry entries[2] = {{1, -2.5f, {3, 4, 5}, (int8)(1, 2, 3, 4, 5, 6, 7, 8)}, {-6, 7.0f}};
constant int grid[3][5] = {{1, 2}, {3}, {4, 5, 6, 7, 8}}, sparse[100] = {9, 8};
constant char text[] = "a\\\"b\n\xff; }";
constant double reals[2] = {0.1, -3e10};
//-
int i = a[0] & 1, j = (a[1] & 63) % 3;
const int own[6] = {4, 8, 15, 16, 23, 42};
o[0] = entries[i].c + (int)(2 * entries[i].f) + entries[i].s[j] + entries[i].v.s6;
o[1] = grid[j][a[2] & 3] + sparse[a[3] & 3], o[2] = text[a[4] & 7], o[3] = reals[i] / 1000 + own[j + 3];
o[4] = ((constant uchar *)reals)[a[5] & 15];
constant int *row = i ? grid[2] : sparse;
o[5] = row[j];

//: 3-vectors
int3 v[3];
for (int i = 0; i < 3; i++) v[i] = vload3(i, a);
int3 x = v[(b[0] & 63) % 3].zxy + v[n - 4];
((int *)v)[(b[1] & 1) + 4] = 99;
vstore3(x + v[1], 1, o);
char3 c = convert_char3(x);
o[0] = as_char4(c).z, o[1] = any(x > 20) + 2 * all(x < 40);
((global int3 *)o2)[1].xy = x.yz;

//: long vectors
int16 v = vload16(0, a), sum = 0;
for (int i = 0; i < n; i++) sum = (sum + v).s123456789abcdef0 ^ (v > b[i]);
sum.even = max(sum.odd, sum.lo);
sum[b[0] & 15] = sum[b[1] & 15];
vstore16(sum, 0, o);
vstore4(as_int4(convert_char16(sum)), 0, o2);
o2[4] = any(sum > 100) + 2 * all(v.hi < 45);
vstore8(convert_int8(fabs(convert_float8(v.lo) * 0.5f)) + mul_hi(v.hi, (int8)(1 << 30)), 1, o2);

//: shuffles
int8 v = vload8(0, a);
vstore16(shuffle2(v, vload8(1, a), as_uint16(vload16(0, b))), 0, o);
vstore2(shuffle(v, (uint2)(6, 9)), 0, o2);
vstore8(shuffle(v.lo, as_uint8(vload8(0, b))), 1, o2);

//: a struct with a long vector
struct { char c; float8 v; int tail; } s[2] = {{1, (float8)(2), 3}, {4, convert_float8(vload8(0, a)), 5}};
s[b[0] & 1].v.s3 += 1;
o[0] = s[b[1] & 1].v[b[2] & 7] + s[b[3] & 1].tail;

//: two comparisons of a float
for (int i = 0; i < 16; i++) {
    float x = f[i];
    double d = x;
    o[i] = (x > 0 && x < INFINITY) | (x < 0 && x > -INFINITY) << 1 | (isfinite(x) && x > 0) << 2 |
           (x == 0 || isnan(x)) << 3 | (isinf(x) || x != x) << 4 | (x >= 0 || x == -INFINITY) << 5 |
           (fabs(x) < FLT_MIN || x == INFINITY) << 6 | (d * n <= 0 && d * n != -INFINITY) << 7;
}

//: three-way comparisons
for (int i = 0; i < 8; i++) {
    o[i] = (a[i] > b[i]) - (a[i] < b[i]);
    o[8 + i] = (uint)a[i] < (uint)b[i] ? -1 : a[i] != b[i];
    o2[i] = ((long)a[i] * n > b[i]) - ((long)a[i] * n < b[i]);
}

//: overflow
uint x = a[0] * 3000, y = b[0] * 3000;
int s = a[1] * 40000000, t = b[1] * 40000000;
o[0] = (ulong)x * y > 0xffffffff, o[1] = x + y < x ? UINT_MAX : x + y, o[2] = x > y ? x - y : 0;
o[3] = clamp((long)s + t, (long)INT_MIN, (long)INT_MAX), o[4] = x && x * y / x != y;
o[5] = __builtin_mul_overflow(s, a[2] / 8, &s), o[6] = __builtin_sub_overflow(a[1] * 40000000, t, &t), o[7] = t;
o[8] = (long)s + t + 0x80000000L > 0xffffffffL;
o[9] = (char)min(max((char)(a[3] * 2) - (char)(b[3] * 2), -128), 127);

//: closed forms of loops
int s = 0, squares = 0;
long big = 0;
for (int j = 0; j < a[0]; j++) s += j, squares += j * j, big += (long)j * j * j;
o[0] = s, o[1] = squares, o[2] = big;

//: bit tricks
uint x = a[0] * 0x01234567u;
ulong l = (ulong)x * 0x9E3779B97F4A7C15ul;
ushort h = x;
uchar c = a[1];
o[0] = x >> 24 | (x >> 8 & 0xff00) | (x << 8 & 0xff0000) | x << 24, o[1] = (ushort)(h << 8 | h >> 8);
o[2] = x << (b[0] & 31) | x >> (-b[0] & 31), o[3] = (l << 13 | l >> 51) >> 7, o[4] = (uchar)(c << 3 | c >> 5);
l = a[2] & 15;
o[5] = (l & (l - 1)) == 0, o[6] = c && !(c & (c - 1));
o[7] = (x & 1) << 3 | (x & 2) << 1 | (x & 4) >> 1 | (x & 8) >> 3;
o[8] = a[3] % 7 + 100 * (a[4] / -3), o[9] = (char)a[5] % (char)(b[5] | 1);

//: booleans
bool seen[8] = {0}, odd = false;
for (int i = 0; i < n; i++) seen[a[i] & 7] = true, odd ^= b[i] > 0;
bool x = a[0] > 0, y = b[0] > 0;
o[0] = seen[b[1] & 7] + odd, o[1] = x < y, o[2] = -(float)x + (x == y), o[3] = (a[1] & 1) ? x : y;

//: switches
for (int i = 0; i < n; i++) {
    switch (a[i] & 3) {
    case 0: o[i] += 1;
    case 1: o[i] += 10; break;
    case 2: continue;
    case 3: if (b[i] > 30) return;
    }
    switch (b[i] & 7) { case 1: case 5: o2[i] = 4; break; case 2: o2[i] = a[0]; break; default: o2[i] = -1; }
}

//: a jump into a loop
int i = 0, s = 0;
if (a[0] > 0) goto middle;
for (; i < n; i++) {
    s = 3 * s + a[i];
middle:
    s ^= b[i];
    if (s > 200) goto out;
}
s = -s;
out:
o[0] = s, o[1] = i;

//: duff's device
int count = (a[0] & 7) + n, rounds = (count + 3) / 4;
global int *to = o;
global const int *from = b;
switch (count % 4) {
case 0: do { *to++ = *from++;
case 3: *to++ = *from++ + 1;
case 2: *to++ = *from++ + 2;
case 1: *to++ = *from++ + 3;
        } while (--rounds > 0);
}

//: exits from nested loops
for (int i = 0; i < n; i++)
    for (int j = 0; j < 2 * n; j++) {
        if (a[j] > 40) break;
        if (a[i] + b[j] == 7) { o[0] = 100 * i + j; return; }
        int k = 0;
        do { if (b[k] < -30) continue; o[1] += k; } while (++k < j && b[k] != a[i]);
    }
o[2] = 1;

//: barriers in loops with branches
local int shared[16];
int x = a[0];
for (int r = 0; r < n; r++) {
    if (x & 1) shared[me] = x; else if (x & 2) shared[me] = -x; else shared[me] = r;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < (x & 3); j++) x += shared[(me + j + 1) % 16];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < r) x++;
}
o[0] = x;

//: local memory as other types
local float4 tile[16];
local struct { int count; uchar flags[16]; } tally;
tile[me] = convert_float4(vload4(0, a));
if (me == 0) tally.count = 0;
tally.flags[me] = b[0];
barrier(CLK_LOCAL_MEM_FENCE);
atomic_add(&tally.count, tally.flags[15 - me]);
barrier(CLK_LOCAL_MEM_FENCE);
o[0] = ((local float *)tile)[b[1] & 63], o[1] = ((local int2 *)tile)[b[2] & 31].y, o[2] = tally.count;

//: atomics through chosen pointers
global int *p = a[0] > 0 ? o + 1 : o2 + 2;
atomic_add(p, 5), atomic_max(p + 1, b[0]), atomic_inc(p);
o[8] = atomic_cmpxchg(p, 6, 9), o[9] = atomic_xchg(p + 1, 3);
union { uint u; float f; } old, next;
do old.f = ((global float *)o)[10], next.f = old.f + 1.5f;
while (atomic_cmpxchg((volatile global uint *)o + 10, old.u, next.u) != old.u);

//: pointers given to functions
void swap(int *x, int *y) { int t = *x; *x = *y; *y = t; }
int *larger(int *x, int *y) { return *x > *y ? x : y; }
__attribute__((noinline)) int sum(int (*m)[3], int rows) { int s = 0; while (rows--) s += m[rows][rows]; return s; }
//-
int m[3][3], x = a[9], y = b[9];
for (int i = 0; i < 9; i++) m[i / 3][i % 3] = a[i];
swap(larger(&x, &y), larger(m[1] + 1, &m[b[0] & 1][2]));
o[0] = x, o[1] = y, o[2] = sum(m, n - 2);

//: overlapping moves
int v[16];
for (int i = 0; i < 16; i++) o[i] = v[i] = a[i];
for (int i = 0; i < n; i++) o[i] = o[i + 1];
for (int i = 15; i > 0; i--) v[i] = v[i - 1];
for (int i = 0; i < (b[0] & 7); i++) v[i] = 0;
o2[0] = v[b[1] & 15];

//: the launch, by a variable dimension
int d = a[0] & 3;
o[0] = get_global_id(d), o[1] = get_local_size(d), o[2] = get_num_groups(d), o[3] = get_global_size(d);
o[4] = get_local_id(d), o[5] = get_group_id(d), o[6] = get_enqueued_local_size(d);

//: volatile variables
volatile int x = a[0];
volatile short v[4] = {1, 2, 3, 4};
for (int i = 0; i < n; i++) x += v[a[i] & 3]++;
o[0] = x;

//: a return in nested loops that is never taken
for (uint i = 0; i < n; i++)
    for (int j = 1; j <= n; j *= 2)
        if ((uint)j + (uint)n < (uint)j && id % 4 == 1) return;
o[0] = id;

//: an array of char pointers is permuted
uchar x[8] = {1,2,3,4,5,6,7,8}, y[3] = {9,10,11}; uchar *t[3] = {x + 1, y, x + 5};
for (int i = 0; i < n; i++) { uchar **p = &t[(b[i] & 63) % 3]; **p += a[i]; uchar *s = t[0]; t[0] = *p; *p = s; }
o[0] = x[1] + 256 * y[0] + 65536 * x[5];

//: structs that hold pointers are swapped
typedef struct { int *p; int k; } R;
//-
int u[4] = {1,2,3,4}, w[4] = {5,6,7,8}; R r[3] = {{u, 1}, {w + 1, 2}, {u + 2, 0}};
for (int i = 0; i < n; i++) { R t = r[a[i] & 1]; r[a[i] & 1] = r[2]; r[2] = t; t.p[t.k] += i; }
o[0] = u[1], o[1] = w[3], o[2] = u[2];

//: a stack of pointers
global const int *stack[8], **top = stack; *top++ = a;
int k = 0;
while (top != stack) { global const int *p = *--top; o[k++ & 15] += *p; int i = p - a;
    if (2 * i + 2 < 15 && *p > -20) *top++ = a + 2 * i + 1, *top++ = a + 2 * i + 2; }

//: structs of 3, 6 and 12 bytes
typedef struct { uchar c[3]; } A; typedef struct { short s[3]; } B; typedef struct { int s[3]; } C;
//-
global A *p = (global A *)o; A t = ((global const A *)a)[b[0] & 7]; t.c[1] ^= 5; p[b[1] & 3] = t;
union { B b; uchar c[6]; } u; u.b = ((global const B *)a)[b[2] & 3]; u.c[3]++; ((global B *)o2)[1] = u.b;
union { C c; char3 v; long l; } w; w.c = ((global const C *)b)[1]; w.v.y = 1; w.l += 1; ((global C *)o2)[3] = w.c;

//: barriers in a loop with several exits
local int s[16], stop; int x = a[0];
for (int r = 0; ; r++) { s[me] = x; if (!me) stop = r + (x & 1) > n; barrier(CLK_LOCAL_MEM_FENCE); if (stop) break;
 for (int j = 0; j < 16; j++) { if (s[j] == 7) { x = j; goto next; } if (s[j] > x + 40) break; x += s[j] & 1; }
 x--; next: barrier(CLK_LOCAL_MEM_FENCE); if (r == 2 * n) return; }
o[0] = x;

//: ordered and unordered comparisons
for (int i = 0; i < 15; i++) { float x = f[i], y = f[i + 1];
    o[i] = (x < y) | !(x < y) << 1 | (x < y || x > y) << 2 | !(x <= y || x > y) << 3 |
    (x == x && y == y) << 4 | !(x < y || x > y) << 5 | (x != y) << 6 | (as_int(-x) < 0 && x == x) << 7;
    o2[i] = as_int(x < y ? x : y) ^ as_int(x > 0 ? x : 0.0f); }

//: memset and memcpy
int v[16]; __builtin_memset(v, a[0], sizeof v); __builtin_memcpy(v + 1, v + 8, 12);
    __builtin_memcpy(o, a, 4 * n + 1); __builtin_memcpy(o2, v, 40);

//: strings
constant char *s = a[0] > 0 ? "hello" : "wo"; int k = 0; while (*s) o[k++] = *s++; char t[] = "abc";
    t[b[0] & 1] = 'z'; o[9] = t[1]; constant char *names[2] = {"ab", "cde"}; o[10] = names[b[1] & 1][1];

//: a table of local pointers
local int u[16], w[16];
local int *tiles[2] = {u, w};
u[me] = a[0];
for (int r = 0; r < n; r++) {
    barrier(CLK_LOCAL_MEM_FENCE);
    tiles[~r & 1][me] = tiles[r & 1][(me + 1) % 16] + r;
}
o[0] = tiles[n & 1][me];

//: a table of constant pointers
constant int x[1] = {7}, y[3] = {1, 2, 3};
constant int *constant rows[3] = {x, y + 1, y};
//-
o[0] = *rows[(a[0] & 63) % 3];

//: unreachable code
switch (a[0] & 3) { case 0: o[0] = 1; break; case 1: o[1] = 2; break; case 2: o[2] = b[0]; break;
    case 3: o[4] = 1; break; default: __builtin_unreachable(); }
if (n < 0) __builtin_unreachable();

//: matrices passed by value
typedef struct { float m[3][3]; } M;
M mul(M x, M y) { M r; for (int i = 0; i < 3; i++) for (int j = 0; j < 3; j++) { r.m[i][j] = 0;
    for (int k = 0; k < 3; k++) r.m[i][j] += x.m[i][k] * y.m[k][j]; } return r; }
//-
M x, y; for (int i = 0; i < 9; i++) x.m[i / 3][i % 3] = a[i] % 3, ((float *)&y)[i] = b[i] % 3;
for (int i = 0; i < n - 2; i++) x = a[i] > 0 ? mul(x, y) : mul(y, x);
for (int i = 0; i < 9; i++) o[i] = x.m[i % 3][i / 3];
