package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These match the constants of package kernel.
const (
	scaleBytes = 2
	signBit    = 1 << 31
	infBits    = 0x7f800000
	maxBF16    = 0x1.fep127
	maxFP16    = 0x1.ffcp127
)

func fp16() {
	g := newGroup("packFP16AVX2", 16, scaleBytes)
	floor, magnitude, inf := constant(0x1p-112), bitPattern(signBit-1), bitPattern(infBits)
	down, one, limit := constant(0x1p-14), constant(1), plusMinus(constant(maxFP16))
	g.each(func() {
		scale := v8.mul(v8.op(build.VANDPS, g.top(floor, magnitude), inf), down)
		g.storeScale(scale)
		inverse := v8.div(one, scale)
		g.all(singly(func(v lane) {
			const nearestEven = 0
			build.VCVTPS2PH(operand.U8(nearestEven), v.mul(v.clamp(v.load(g.x), limit), inverse), g.at(v))
		}))
	})

	g = newGroup("unpackFP16AVX2", 16, scaleBytes)
	g.each(func() {
		scale := g.loadScale()
		g.all(singly(func(v lane) { v.store(g.x, v.mul(apply(build.VCVTPH2PS, g.at(v)), scale)) }))
	})
}

func bf16() {
	g := newGroup("packBF16AVX2", 16, 0)
	magnitude, limit, one, half := bitPattern(signBit-1), constant(maxBF16), bitPattern(1), bitPattern(0x7fff)
	round := func(v lane) vector {
		x := v.load(g.x)
		odd := v.op(build.VANDPS, apply(build.VPSRLD, operand.U8(16), x), one)
		small := greater(limit, v.op(build.VANDPS, x, magnitude))
		x = v.op(build.VPADDD, x, v.op(build.VANDPS, small, v.op(build.VPADDD, odd, half)))
		return apply(build.VPSRLD, operand.U8(16), x)
	}
	// Packing works within each half of a vector, and leaves the middle quarters swapped.
	narrow := func(a, b vector) vector { return apply(build.VPERMQ, operand.U8(0xd8), v8.op(build.VPACKUSDW, a, b)) }
	g.each(func() {
		g.all(func(vs ...lane) {
			if len(vs) == 1 {
				x := round(vs[0])
				build.VMOVDQU(narrow(x, x).AsX(), g.at(vs[0]))
			}
			for ; len(vs) > 1; vs = vs[2:] {
				build.VMOVDQU(narrow(round(vs[0]), round(vs[1])), g.at(vs[0]))
			}
		})
	})

	g = newGroup("unpackBF16AVX2", 16, 0)
	g.each(func() {
		g.all(singly(func(v lane) { v.store(g.x, apply(build.VPSLLD, operand.U8(16), apply(build.VPMOVZXWD, g.at(v)))) }))
	})
}

func int8s() {
	// Packing works within each half of a vector. This puts its runs of four bytes in order.
	runs := table("runOrder", 0, 4, 1, 5, 2, 6, 3, 7)
	g := newGroup("packInt8AVX2", 8, scaleBytes)
	floor, magnitude, inf := constant(0x1p-119), bitPattern(signBit-1), bitPattern(infBits)
	step, one, fraction, order := constant(1.0/127), constant(1), bitPattern(0xffff), apply(build.VMOVUPS, runs)
	g.each(func() {
		scale := v8.op(build.VPADDD, v8.mul(v8.op(build.VPMINUD, g.top(floor, magnitude), inf), step), fraction)
		g.storeScale(scale)
		inverse := v8.div(one, v8.op(build.VANDNPS, fraction, scale))
		steps := func(v lane) vector { return apply(build.VCVTPS2DQ, apply(build.VMULPS, v.at(g.x), inverse)) }
		g.all(func(vs ...lane) {
			if len(vs) == 1 {
				x, upper := steps(vs[0]), build.XMM()
				build.VEXTRACTI128(operand.U8(1), x, upper)
				build.VPACKSSDW(upper, x.AsX(), upper)
				build.VPACKSSWB(upper, upper, upper)
				build.VMOVQ(upper, g.at(vs[0]))
				return
			}
			first := v8.op(build.VPACKSSDW, steps(vs[0]), steps(vs[1]))
			second := v8.op(build.VPACKSSDW, steps(vs[2]), steps(vs[3]))
			build.VMOVDQU(v8.op(build.VPERMD, order, v8.op(build.VPACKSSWB, first, second)), g.at(vs[0]))
		})
	})

	g = newGroup("unpackInt8AVX2", 8, scaleBytes)
	g.each(func() {
		scale := g.loadScale()
		g.all(singly(func(v lane) { v.store(g.x, v.mul(apply(build.VCVTDQ2PS, apply(build.VPMOVSXBD, g.at(v))), scale)) }))
	})
}

func signs() {
	packSigns(table("laneNumbers", 0, 1, 2, 3, 4, 5, 6, 7))
	unpackSigns(table("toSign", 31, 30, 29, 28, 27, 26, 25, 24))
}

// signsAt returns the byte that holds the sign of the float at index.
func (g *group) signsAt(index reg.Register) operand.Mem {
	at := build.GP64()
	build.MOVQ(index, at)
	build.SHRQ(operand.Imm(3), at)
	return operand.Mem{Base: g.packed, Index: at, Scale: 1, Disp: g.header}
}

// spread returns the low half of r in every lane.
func spread(r reg.Register) vector {
	x := build.XMM()
	build.VMOVQ(r, x)
	return apply(build.VPBROADCASTD, x)
}

func packSigns(laneNumbers operand.Mem) {
	g := newGroup("packSignsAVX2", 1, scaleBytes)
	magnitude, limit, half := bitPattern(signBit-1), constant(maxBF16), bitPattern(0x7fff)
	largest, inf := constant(math.MaxFloat32), bitPattern(infBits)
	count, whole := build.XMM(), build.GP64()
	build.VCVTSI2SSQ(g.n, half.AsX(), count)
	counts := broadcast(count)
	build.MOVQ(g.n, whole)
	build.ANDQ(operand.I8(-lanes), whole)
	// A sum must not count a float twice, so the tail is loaded under a mask.
	inTail := greater(v8.op(build.VANDPS, spread(g.n), bitPattern(lanes-1)), apply(build.VMOVUPS, laneNumbers))
	g.each(func() {
		sum, top := v8.op(build.VXORPS, half, half), v8.op(build.VXORPS, half, half)
		take := func(x vector, to operand.Mem) {
			bits := build.GP32()
			build.VMOVMSKPS(x, bits)
			build.MOVB(bits.As8(), to)
			x = v8.op(build.VANDPS, x, magnitude)
			build.VADDPS(x, sum, sum)
			build.VPMAXUD(x, top, top)
		}
		g.whole(func(vs ...lane) {
			to := g.signsAt(vs[0].index)
			for i, v := range vs {
				take(v.load(g.x), to.Offset(i))
			}
		})
		g.tail(func(lane) {
			x := build.YMM()
			build.VMASKMOVPS(operand.Mem{Base: g.x, Index: whole, Scale: 4}, inTail, x)
			take(x, g.signsAt(whole))
		})
		scale := v8.op(build.VPADDD, v8.div(v8.atMost(across(build.VADDPS, sum), limit), counts), half)
		build.VBLENDVPS(greater(across(build.VPMAXUD, top), largest), inf, scale, scale)
		g.storeScale(scale)
	})
}

func unpackSigns(toSign operand.Mem) {
	g := newGroup("unpackSignsAVX2", 1, scaleBytes)
	sign, shifts := bitPattern(signBit), apply(build.VMOVUPS, toSign)
	// The tail's signs belong in its last lanes. It goes first, and whole vectors overwrite the others.
	missing := v8.op(build.VPSUBD, bitPattern(lanes), v8.op(build.VANDPS, spread(g.n), bitPattern(lanes-1)))
	tailShifts := v8.op(build.VPADDD, shifts, missing)
	g.each(func() {
		scale := g.loadScale()
		put := func(v lane, from operand.Mem, shifts vector) {
			bits := v.op(build.VPSLLVD, apply(build.VPBROADCASTB, from), shifts)
			v.store(g.x, v.op(build.VXORPS, scale, v.op(build.VANDPS, bits, sign)))
		}
		g.tail(func(v lane) { put(v, g.signsAt(g.n), tailShifts) })
		g.whole(func(vs ...lane) {
			from := g.signsAt(vs[0].index)
			for i, v := range vs {
				put(v, from.Offset(i), shifts)
			}
		})
	})
}
