"""Parts of the language that a random program may use. Each declares variables, and statements about them."""

from tests.differential.expressions import COMPARISONS
from tests.differential.sample import GROUP, INTEGERS, bits, signed, unsigned

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def _array(p, name, size):
    v = p.name("v")
    if p.rng.random() < 0.5:
        given = ", ".join(p.value(name, 0) for _ in range(p.rng.randint(1, min(size, 4))))
        p.lines.append(f"{name} {v}[{size}] = {{{given}}};")
    else:
        source = "a" if name in INTEGERS else "f"
        p.lines.append(f"{name} {v}[{size}]; for (int j = 0; j < {size}; j++) {v}[j] = {source}[id * 8 + j];")
    p.variable(name, lambda: f"{v}[{p.index(size)}]", indexed=True)
    p.dump(name, f"{v}[j]", size)
    return v


def _combined(name, left, right):
    return f"({unsigned(name)}){left} * 3u + {right}" if name in INTEGERS else f"{left} + {right}"


def arrays(p):
    name, size = p.any_type(), p.pick([2, 3, 4, 5, 8, 13])
    v = _array(p, name, size)
    p.statements += [
        lambda: f"for (int j = {p.index(size)}; j > 0; j--) {v}[j] = {v}[j - 1];",
        lambda: f"for (int j = 1; j < {size}; j++) {v}[j] = {_combined(name, f'{v}[j - 1]', f'{v}[j]')};",
        lambda: f"for (int j = 0; j < {size}; j++) {v}[j] = 0;",
        lambda: (
            f"{{ int j = {p.index(size)}, m = {p.index(size)}; "
            f"{name} t = {v}[j]; {v}[j] = {v}[m]; {v}[m] = t; }}"
        ),
        lambda: (
            f"{{ int j = 0; while (j < {size - 1} && {v}[j] < {v}[j + 1]) j++; "
            f"{v}[j] = {p.value(name, 1)}; }}"
        ),
    ]


def matrices(p):
    name, m, rows, columns = p.any_type(), p.name("m"), p.rng.randint(2, 3), p.rng.randint(2, 4)
    p.lines.append(f"{name} {m}[{rows}][{columns}] = {{{{{p.value(name, 0)}}}, {{1, {p.value(name, 0)}}}}};")
    p.variable(name, lambda: f"{m}[{p.index(rows)}][{p.index(columns)}]", indexed=True)
    p.statements.append(
        lambda: (
            f"{{ {name} *row = {m}[{p.index(rows)}]; "
            f"for (int j = 0; j < {columns}; j++) row[j] = {_combined(name, 'row[j]', f'{m}[0][j]')}; }}"
        )
    )
    p.dump(name, f"{m}[j / {columns}][j % {columns}]", rows * columns)


def tables(p):
    name, table, size = p.pick(p.integers), p.name("table"), p.rng.randint(2, 9)
    values = ", ".join(str(p.rng.randrange(120)) for _ in range(size))
    if p.rng.random() < 0.5:
        p.head.append(f"constant {name} {table}[{size}] = {{{values}}};")
    else:
        p.lines.append(f"const {name} {table}[{size}] = {{{values}}};")
    for _ in range(3):
        p.readable(name, lambda: f"{table}[{p.index(size)}]", indexed=True)


def _pointers(p, pointer, bases, reach):
    """Two pointers, which stay less than `reach` into one of `bases`. Each base is twice that long."""
    first, second = p.name("p"), p.name("p")
    p.lines.append(f"{pointer} *{first} = {bases[0]}, *{second} = {bases[1]};")
    moves = [
        lambda: f"{{ {pointer} *t = {first}; {first} = {second}; {second} = t; }}",
        lambda: (
            f"{p.pick([first, second])} = {p.condition(0)} ? {p.pick(bases)} : {p.pick([first, second])};"
        ),
        lambda: f"{p.pick([first, second])} = {p.pick(bases)} + {p.index(reach)};",
    ]
    p.statements += p.rng.sample(moves, p.rng.randint(1, 3))
    if p.rng.random() < 0.3:
        p.readers.append(lambda: f"({first} {p.pick(['==', '!='])} {p.pick([second, *bases])})")
    return first, second


def private_pointers(p):
    name, reach = p.any_type(), p.pick([2, 3, 4])
    u, w = _array(p, name, 2 * reach), _array(p, name, 2 * reach)
    first, second = _pointers(p, name, [u, w], reach)
    p.variable(name, lambda: f"{p.pick([first, second])}[{p.index(reach)}]", indexed=True)
    p.statements.append(
        lambda: (
            f"for (int j = 1; j < {reach}; j++) "
            f"{second}[j] = {_combined(name, f'{first}[j]', f'{first}[j - 1]')};"
        )
    )


def global_pointers(p):
    bases = p.pick([["a", "b"], ["a + id", "b + id"], ["a + id", "a + 8 * id"]])
    first, second = _pointers(p, "global const int", bases, 8)
    for _ in range(3):
        p.readable("int", lambda: f"{p.pick([first, second])}[{p.index(8)}]", indexed=True)
    p.dump("int", f"{first}[1] ^ *{second}")


def walks(p):
    name, size, total = p.pick(p.integers), p.pick([3, 4, 8]), p.name("sum")
    v = _array(p, name, size)
    p.lines.append(f"uint {total} = 0;")
    p.dump("uint", total)

    def walk():
        pointer, base = p.pick([(name, v), ("global const int", "a + id")])
        end = f"{base} + {p.one_of(lambda: size, lambda: p.index(size))}"
        return p.pick(
            [
                f"for ({pointer} *q = {base}; q {p.pick(['<', '!='])} {end}; q++) "
                f"{total} = {total} * 3 + *q;",
                f"{{ {pointer} *q = {end}; while (q != {base}) {total} = {total} * 5 + *--q; }}",
                f"{{ {pointer} *q = {base}; while (q < {end} && *q & 1) q++; {total} += q - ({base}); }}",
                f"{{ {name} *q = {v}; for (int j = 0; j < {p.index(size)}; j++) *q++ = {total} + j; }}",
            ]
        )

    p.statements += [walk] * 3


def casts(p):
    """Only character types may alias another type. vload and vstore cover the rest."""
    name = p.pick(["int", "uint", *p.integers])
    v, size = _array(p, name, 8), bits(name)
    p.variable("uchar", lambda: f"((uchar *){v})[{p.index(size)}]", indexed=True)
    p.readable("char", lambda: f"((global const char *)(a + id))[{p.index(32)}]", indexed=True)
    p.readable(name, lambda: f"(({unsigned(name)} *){v})[{p.index(8)}]", indexed=True)
    p.statements += [
        lambda: f"vstore2(vload2({p.index(4)}, {v}).yx, {p.index(3)}, {v} + {p.index(2)});",
        lambda: f"vstore4(convert_{name}4(vload4({p.index(4)}, b + id)), {p.index(2)}, {v});",
    ]


def functions(p):
    name, size, f = p.any_type(), p.pick([3, 4, 6]), p.name("f")
    v, x, space = _array(p, name, size), p.name("x"), p.pick(["", "private "])
    pointer, inline = f"{space}{name} *", p.pick(["", "static inline ", "__attribute__((noinline)) "])
    p.lines.append(f"{name} {x} = {p.value(name, 0)};")
    p.variable(name, lambda: x)
    p.dump(name, x)
    p.head += [
        f"{inline}void {f}_swap({pointer}x, {pointer}y) {{ {name} t = *x; *x = *y; *y = t; }}",
        f"{inline}{pointer}{f}_larger({pointer}x, {pointer}y) {{ return *x > *y ? x : y; }}",
        f"{inline}int {f}_find({pointer}x, int count, {name} least) "
        "{ for (int j = 0; j < count; j++) if (x[j] >= least) return j; return 0; }",
    ]

    def place():
        return p.pick([f"&{x}", f"&{v}[{p.index(size)}]", f"{v} + {p.index(size)}"])

    p.statements += [
        lambda: f"{f}_swap({place()}, {place()});",
        lambda: f"*{f}_larger({place()}, {place()}) = {p.value(name, 1)};",
        lambda: f"{v}[{f}_find({v} + 1, {p.index(size)}, {x})] = {p.value(name, 1)};",
    ]


def structs(p):
    kind, s = p.name("S"), p.name("s")
    x, y, z = p.any_type(), p.any_type(), p.pick(p.integers)
    p.head += [
        f"typedef struct {{ {x} x; {y} y[3]; struct {{ {z}2 z; }} in; }} {kind};",
        f"{kind} turn{kind}({kind} s, int j) {{ s.y[j] = s.y[0]; s.in.z = s.in.z.yx; return s; }}",
    ]
    first = f"{{{p.value(x, 0)}, {{{p.value(y, 0)}, 2}}, {{({z}2)({p.value(z, 0)}, 4)}}}}"
    p.lines.append(f"{kind} {s}[2] = {{{first}, {{{p.value(x, 0)}}}}};")

    def one():
        return f"{s}[{p.index(2)}]"

    p.variable(x, lambda: f"{one()}.x", indexed=True)
    p.variable(y, lambda: f"{one()}.y[{p.index(3)}]", indexed=True)
    p.variable(z, lambda: f"{one()}.in.z.{p.pick('xy')}", indexed=True)
    p.statements += [
        lambda: f"{one()} = {one()};",
        lambda: f"{one()} = turn{kind}({one()}, {p.index(3)});",
        lambda: f"{{ {kind} t = {s}[0]; {s}[0] = {s}[1]; {s}[1] = t; }}",
        lambda: f"{{ {kind} *q = {p.condition(0)} ? {s} : {s} + 1; q->y[{p.index(3)}] = {p.value(y, 1)}; }}",
    ]
    p.dump(x, f"{s}[j].x", 2)
    p.dump(y, f"{s}[j / 3].y[j % 3]", 6)
    p.dump(z, f"{s}[j].in.z.x", 2)


def unions(p):
    u, (first, second) = p.name("u"), p.rng.sample(list(INTEGERS), 2)
    members = f"uint w[2]; {first} x[{64 // bits(first)}]; {second} y[{64 // bits(second)}]; float r;"
    p.lines.append(f"union {{ {members} }} {u} = {{{{{p.integer('uint', 0)}, {p.integer('uint', 0)}}}}};")
    p.variable(first, lambda: f"{u}.x[{p.index(64 // bits(first))}]", indexed=True)
    p.variable(second, lambda: f"{u}.y[{p.index(64 // bits(second))}]", indexed=True)
    p.statements.append(lambda: f"{u}.r = {p.integer('int', 1)} % 999;")
    p.dump("uint", f"{u}.w[j]", 2)


def vectors(p):
    name, width = p.pick([unsigned(name) for name in p.integers]), p.pick([2, 3, 4, 4, 8, 16])
    kind, mask, names = f"{name}{width}", f"{signed(name)}{width}", [p.name("w"), p.name("w")]
    for w, source in zip(names, "ab", strict=True):
        p.lines.append(f"{kind} {w} = convert_{kind}(vload{width}(0, {source} + id * 8));")
    p.variable(name, lambda: f"{p.pick(names)}.s{p.rng.randrange(width):x}")

    def lanes(count, choose):
        return "".join(f"{lane:x}" for lane in choose(range(width), k=count))

    def x():
        return p.one_of(
            lambda: p.pick(names),
            lambda: f"{p.pick(names)}.s{lanes(width, p.rng.choices)}",
            lambda: f"({kind})({p.integer(name, 0)})",
        )

    def compared():
        return f"as_{mask}({x()}) {p.pick(COMPARISONS)} as_{mask}({x()})"

    p.statements += [
        lambda: f"{p.pick(names)} {p.pick('+-*^')}= {x()} {p.pick(['+', '*', '&', '>>', '<<'])} {x()};",
        lambda: f"{p.pick(names)}.s{lanes(2, p.rng.sample)} = {p.pick(names)}.s{lanes(2, p.rng.choices)};",
        lambda: f"{p.pick(names)} = {compared()} ? {x()} : {x()};",
        lambda: f"{p.pick(names)} ^= as_{kind}({compared()} {p.pick(['&&', '||'])} !({compared()}));",
        lambda: f"if ({p.pick(['any', 'all'])}({compared()})) {p.pick(names)} = ~{x()};",
        lambda: f"{p.pick(names)} = convert_{kind}(convert_{p.pick(p.integers)}{width}(as_{mask}({x()})));",
        lambda: f"{p.pick(names)}[{p.index(width)}] = {p.integer(name, 1)};",
    ]
    if width > 3:
        halves = ["lo", "hi", "even", "odd"]
        p.statements.append(lambda: f"{names[0]}.{p.pick(halves)} = {p.pick(names)}.{p.pick(halves)};")
    for w in names:
        p.dump(name, f"{w}[j]", width)


def real_vectors(p):
    name, width = p.pick(["float", "float", "double"]), p.pick([2, 3, 4, 4, 8])
    kind, w, lanes = f"{name}{width}", p.name("w"), "01234567"[:width]
    p.lines.append(
        f"{kind} {w}[3]; for (int j = 0; j < 3; j++) "
        f"{w}[j] = convert_{kind}(vload{width}(0, b + id + j) % 50) * 0.25f;"
    )

    def x():
        return f"{w}[{p.index(3)}]{p.pick(['', '', '.s' + ''.join(p.rng.choices(lanes, k=width))])}"

    def compared():
        return f"{x()} {p.pick(COMPARISONS)} {p.one_of(x, lambda: '0.0f', lambda: 'INFINITY')}"

    p.readable("int", lambda: f"convert_int_sat({x()}.s{p.pick(lanes)})", indexed=True)
    p.statements += [
        lambda: f"{w}[{p.index(3)}] = {x()} {p.pick('+-')} {x()} * 2;",
        lambda: f"{w}[{p.index(3)}].s{p.pick(lanes)} = {p.pick(['NAN', 'INFINITY', '-1.5f'])};",
        lambda: (
            f"{w}[{p.index(3)}] = select({x()}, -{x()}, {compared()} {p.pick(['&&', '||'])} {compared()});"
        ),
        lambda: f"{w}[{p.index(3)}] = {p.pick(['fmin', 'fmax'])}({x()}, floor({x()}));",
        lambda: f"if ({p.pick(['any', 'all'])}({compared()})) {w}[0] = {x()};",
    ]
    p.dump("int", f"convert_int_sat({w}[j / {width}][j % {width}] * 4)", 3 * width)


def buffer_views(p):
    """One part of a buffer is seen as records, another as vectors, and a third as narrower integers."""
    kind, narrow = p.name("R"), p.pick(["uchar", "char", "ushort"])
    records, quads, small = p.name("records"), p.name("quads"), p.name("small")
    p.head.append(f"typedef struct {{ int key; short pair[2]; uchar tag; }} {kind};")
    p.lines += [
        f"global {kind} *{records} = (global {kind} *){p.scratch(6)};",
        f"global int4 *{quads} = (global int4 *){p.scratch(8)};",
        f"global {narrow} *{small} = (global {narrow} *){p.scratch(4)};",
    ]
    p.variable("int", lambda: f"{records}[{p.index(2)}].key", indexed=True)
    p.variable("short", lambda: f"{records}[{p.index(2)}].pair[{p.index(2)}]", indexed=True)
    p.variable("uchar", lambda: f"{records}[{p.index(2)}].tag", indexed=True)
    p.variable("int", lambda: f"{quads}[{p.index(2)}].{p.pick('xyzw')}", indexed=True)
    p.variable(narrow, lambda: f"{small}[{p.index(8)}]", indexed=True)
    p.statements += [
        lambda: f"{records}[{p.index(2)}] = {records}[{p.index(2)}];",
        lambda: f"{quads}[{p.index(2)}] ^= ((global const int4 *)b)[id + {p.index(8)}].wzyx;",
    ]


def indirection(p):
    """Pointers that are kept in arrays and structs, are pointed to, or are null."""
    name, rows, cursor, maybe = p.any_type(), p.name("rows"), p.name("cursor"), p.name("maybe")
    u, w, form = _array(p, name, 4), _array(p, name, 4), p.rng.randrange(3)
    if form == 0:
        p.lines.append(f"{name} *{rows}[3] = {{{u}, {w}, {u} + 2}};")
        p.variable(name, lambda: f"{rows}[{p.index(3)}][{p.index(2)}]", indexed=True)
        p.statements.append(lambda: f"{rows}[{p.index(3)}] = {rows}[{p.index(3)}];")
    elif form == 1:
        p.head.append(f"void move_{cursor}({name} **at, {name} *to) {{ *at = to; }}")
        p.lines.append(f"struct {{ int step; {name} *at; }} {cursor} = {{n % 2, {u}}};")
        p.variable(name, lambda: f"{cursor}.at[{cursor}.step]")
        p.statements.append(lambda: f"move_{cursor}(&{cursor}.at, {p.pick([u, w])} + {p.index(3)});")
    else:
        p.lines.append(f"{name} *{maybe} = 0;")
        p.statements += [
            lambda: f"{maybe} = {p.condition(0)} ? {p.pick([u, w])} + {p.index(4)} : 0;",
            lambda: f"if ({maybe}) *{maybe} = {p.value(name, 1)};",
        ] * 2


def work_items(p):
    queries = ["global_id", "local_id", "group_id", "global_size", "local_size", "num_groups"]
    queries += ["global_offset", "enqueued_local_size"]
    p.readers += [
        lambda: f"get_{p.pick(queries)}({p.pick(['0', '0', '1', '2', 'n % 3', 'n - 5'])})",
        lambda: f"get_{p.pick(['work_dim', 'local_linear_id', 'global_linear_id'])}()",
    ] * 3


def async_copies(p):
    tile, event = p.name("tile"), p.name("event")

    def copy():
        start = f"b + get_group_id(0) * {p.rng.randint(1, 9)}"
        call = p.pick([f"copy({tile}, {start}, 24, 0)", f"strided_copy({tile}, {start}, 24, n, 0)"])
        return f"{{ event_t {event} = async_work_group_{call}; wait_group_events(1, &{event}); }} {BARRIER}"

    p.lines.append(f"local int {tile}[24]; {copy()}")
    p.readable("int", lambda: f"{tile}[{p.index(24)}]", indexed=True)
    p.uniform_statements.append(lambda: f"{BARRIER} {copy()}")
    p.dump("int", f"{tile}[id % 24]")


def local_memory(p):
    name, tile, x, lane = p.any_type(), p.name("tile"), p.name("x"), "get_local_id(0)"
    front, back = p.name("front"), p.name("back")
    shape, bases = p.pick(
        [
            (f"{tile}[2][{GROUP}]", (f"{tile}[0]", f"{tile}[1]")),
            (f"{tile}[{2 * GROUP}]", (tile, f"{tile} + {GROUP}")),
            (f"{tile}[{GROUP}], {tile}b[{GROUP}]", (tile, f"{tile}b")),
        ]
    )
    p.lines.append(
        f"local {name} {shape}; local {name} *{front} = {bases[0]}, *{back} = {bases[1]}; "
        f"{name} {x} = {p.value(name, 0)}; {front}[{lane}] = {x}; {back}[{lane}] = 1; {BARRIER}"
    )
    p.variable(name, lambda: x)
    p.statements.append(lambda: f"{x} = {p.pick([front, back])}[{p.index(GROUP)}];")
    p.uniform_statements += [
        lambda: (
            f"{BARRIER} {p.pick([front, back])}[{lane} ^ {p.rng.randrange(GROUP)}] = "
            f"{p.value(name)}; {BARRIER}"
        ),
        lambda: (
            f"{BARRIER} {back}[{lane}] = "
            f"{_combined(name, f'{front}[{lane}]', f'{front}[{p.index(GROUP)}]')}; "
            f"{{ local {name} *t = {front}; {front} = {back}; {back} = t; }} {BARRIER}"
        ),
    ]
    p.dump(name, x)
    p.dump(name, f"{front}[{GROUP - 1} - {lane}]")


def atomics(p):
    """Between two barriers there is one operation, and its order does not matter."""
    name, bins = p.pick(["int", "uint"]), p.name("bins")
    p.lines.append(f"local {name} {bins}[{GROUP}]; {bins}[get_local_id(0)] = id; {BARRIER}")
    p.uniform_statements.append(
        lambda: (
            f"if {p.condition(0)} atomic_{p.pick(['add', 'sub', 'min', 'max', 'and', 'or', 'xor'])}"
            f"({bins} + {p.index(GROUP)}, {p.integer(name, 1)}); {BARRIER}"
        )
    )
    p.dump(name, f"{bins}[get_local_id(0)]")


FEATURES = [
    *(arrays, matrices, tables, structs, unions, vectors, real_vectors, work_items),
    *(local_memory, atomics, async_copies),
    *(private_pointers, global_pointers, walks, casts, functions, buffer_views, indirection),
]
