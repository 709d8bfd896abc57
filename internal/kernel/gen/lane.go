package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const lanes = 8

type vector = reg.VecVirtual

// lane emits arithmetic on width floats, at offset floats past index.
type lane struct {
	index         reg.Register
	offset, width int
}

// each finishes a function that runs body over n floats: unroll vectors at a time, then one, then single floats.
func each(unroll int, body func(lane)) {
	l := newLoop()
	if unroll > 1 {
		l.by(lanes, unroll, body)
	}
	l.by(lanes, 1, body)
	l.by(1, 1, body)
	finish()
}

// loop walks an index from 0 to the parameter n, in stages.
type loop struct {
	index, n reg.Register
	prefix   string // of its labels, in a function with several loops
}

func newLoop() loop {
	l := loop{index: build.GP64(), n: build.Load(build.Param("n"), build.GP64())}
	build.XORQ(l.index, l.index)
	return l
}

// by runs body for as long as unroll times width floats are left. Each stage must be narrower than the last.
func (l loop) by(width, unroll int, body func(lane)) {
	step := width * unroll
	top, done := fmt.Sprint(l.prefix, "by", step), fmt.Sprint(l.prefix, "done", step)
	end := build.GP64()
	build.MOVQ(l.n, end)
	if step > 1 {
		build.ANDQ(operand.I8(-step), end)
	}
	build.CMPQ(l.index, end)
	build.JAE(operand.LabelRef(done))
	build.Label(top)
	for i := range unroll {
		body(lane{index: l.index, offset: i * width, width: width})
	}
	build.ADDQ(operand.Imm(uint64(step)), l.index)
	build.CMPQ(l.index, end)
	build.JB(operand.LabelRef(top))
	build.Label(done)
}

func finish() {
	build.VZEROUPPER()
	build.RET()
}

func pointer(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func broadcast(from operand.Op) vector {
	v := build.YMM()
	build.VBROADCASTSS(from, v)
	return v
}

func scalar(name string) vector {
	param, err := build.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return broadcast(param.Addr)
}

// fields broadcasts fields of the struct that the parameter a points to.
func fields(names ...string) map[string]vector {
	args, vectors := build.Dereference(build.Param("a")), map[string]vector{}
	for _, name := range names {
		field, err := args.Field(name).Resolve()
		if err != nil {
			panic(err)
		}
		vectors[name] = broadcast(field.Addr)
	}
	return vectors
}

var constants = map[uint32]operand.Mem{}

func bitPattern(bits uint32) vector {
	if _, ok := constants[bits]; !ok {
		constants[bits] = build.ConstData(fmt.Sprintf("bits%08x", bits), operand.U32(bits))
	}
	return broadcast(constants[bits])
}

func constant(x float32) vector { return bitPattern(math.Float32bits(x)) }

type bounds struct{ low, high vector }

func gradientLimit() bounds { return bounds{constant(-maxGradient), constant(maxGradient)} }

func plusMinus(limit vector) bounds {
	low := bitPattern(1 << 31)
	build.VXORPS(limit, low, low)
	return bounds{low, limit}
}

// flusher holds the constants of lane.flush.
type flusher struct{ magnitude, minNormal vector }

func newFlush() flusher { return flusher{bitPattern(1<<31 - 1), constant(minNormal)} }

// reg returns the part of x that this width uses.
func (v lane) reg(x vector) reg.Register {
	if v.width == 1 {
		return x.AsX()
	}
	return x
}

func (v lane) at(p reg.Register) operand.Mem {
	return operand.Mem{Base: p, Index: v.index, Scale: 4, Disp: 4 * v.offset}
}

// readAhead asks once for each cache line of the next page, since the processor's own prefetching stops at a page's end.
func (v lane) readAhead(pointers ...reg.Register) {
	for _, p := range pointers {
		if v.width == lanes && v.offset%(2*lanes) == 0 {
			build.PREFETCHT1(v.at(p).Offset(4096))
		}
	}
}

func (v lane) move(from, to operand.Op) {
	if v.width == 1 {
		build.VMOVSS(from, to)
	} else {
		build.VMOVUPS(from, to)
	}
}

func (v lane) load(p reg.Register) vector {
	x := build.YMM()
	v.move(v.at(p), v.reg(x))
	return x
}

func (v lane) store(p reg.Register, x vector) { v.move(v.reg(x), v.at(p)) }

// op returns a ∘ b, for an instruction given in Go's operand order.
func (v lane) op(instruction func(...operand.Op), a, b vector) vector {
	x := build.YMM()
	instruction(v.reg(b), v.reg(a), v.reg(x))
	return x
}

func (v lane) add(a, b vector) vector { return v.op(build.VADDPS, a, b) }
func (v lane) sub(a, b vector) vector { return v.op(build.VSUBPS, a, b) }
func (v lane) mul(a, b vector) vector { return v.op(build.VMULPS, a, b) }
func (v lane) div(a, b vector) vector { return v.op(build.VDIVPS, a, b) }

func (v lane) sqrt(a vector) vector {
	x := build.YMM()
	build.VSQRTPS(v.reg(a), v.reg(x))
	return x
}

// atMost and clamp pass x second, since VMINPS and VMAXPS return that operand for a tie or a NaN.
func (v lane) atMost(x, limit vector) vector { return v.op(build.VMINPS, limit, x) }

func (v lane) clamp(x vector, b bounds) vector { return v.atMost(v.op(build.VMAXPS, b.low, x), b.high) }

// Predicates of VCMPPS.
const equal, less = 0, 1

func (v lane) compare(predicate uint8, a, b vector) vector {
	mask := build.YMM()
	build.VCMPPS(operand.U8(predicate), v.reg(b), v.reg(a), v.reg(mask))
	return mask
}

func (v lane) zeroWhere(mask, x vector) vector { return v.op(build.VANDNPS, mask, x) }

func (v lane) flush(x vector, f flusher) vector {
	return v.zeroWhere(v.compare(less, v.op(build.VANDPS, x, f.magnitude), f.minNormal), x)
}
