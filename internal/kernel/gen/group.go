package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// group emits the work on one group of a packing: n floats at x, at least a vector of them, and their bytes at packed.
type group struct {
	packed, x, n reg.Register
	bits, header int
	labels       int
}

// v8 emits arithmetic on whole vectors, wherever they came from.
var v8 = lane{width: lanes}

func newGroup(function string, bits, header int) *group {
	build.Implement(function)
	return &group{packed: pointer("packed"), x: pointer("x"), n: pointer("n"), bits: bits, header: header}
}

// each finishes a function that runs body on every group.
func (g *group) each(body func()) {
	left, size := pointer("groups"), build.GP64()
	build.IMUL3Q(operand.Imm(uint64(g.bits)), g.n, size)
	build.ADDQ(operand.Imm(uint64(8*g.header+7)), size)
	build.SHRQ(operand.Imm(3), size)
	build.Label("group")
	body()
	build.ADDQ(size, g.packed)
	build.LEAQ(operand.Mem{Base: g.x, Index: g.n, Scale: 4}, g.x)
	build.DECQ(left)
	build.JNZ(operand.LabelRef("group"))
	finish()
}

func (g *group) label(name string) string {
	g.labels++
	return fmt.Sprint(name, g.labels)
}

// whole runs body over the group's whole vectors, four at a time and then singly.
func (g *group) whole(body func(...lane)) {
	l := loop{index: build.GP64(), n: g.n, prefix: g.label("pass")}
	build.XORQ(l.index, l.index)
	var four []lane
	l.by(lanes, 4, func(v lane) {
		if four = append(four, v); len(four) == 4 {
			body(four...)
		}
	})
	l.by(lanes, 1, func(v lane) { body(v) })
}

// tail runs body on the group's last 8 floats, unless they are a whole vector.
func (g *group) tail(body func(lane)) {
	done := g.label("tailDone")
	build.TESTQ(operand.U32(lanes-1), g.n)
	build.JZ(operand.LabelRef(done))
	body(lane{index: g.n, offset: -lanes, width: lanes})
	build.Label(done)
}

// all runs body over the whole group, and twice over the floats that the tail shares with the vector before it.
func (g *group) all(body func(...lane)) {
	g.whole(body)
	g.tail(func(v lane) { body(v) })
}

// singly makes a body for all from one that takes a vector.
func singly(body func(lane)) func(...lane) {
	return func(vs ...lane) {
		for _, v := range vs {
			body(v)
		}
	}
}

// at returns where v's floats are packed, if they take whole bytes.
func (g *group) at(v lane) operand.Mem {
	size := g.bits / 8
	return operand.Mem{Base: g.packed, Index: v.index, Scale: uint8(size), Disp: g.header + size*v.offset}
}

// top returns the group's largest magnitude, or floor, in every lane.
func (g *group) top(floor, magnitude vector) vector {
	top := build.YMM()
	build.VMOVAPS(floor, top)
	g.all(func(vs ...lane) {
		var terms []vector
		for _, v := range vs {
			terms = append(terms, apply(build.VANDPS, v.at(g.x), magnitude))
		}
		for len(terms) > 1 {
			terms = append(terms[2:], v8.op(build.VPMAXUD, terms[0], terms[1]))
		}
		build.VPMAXUD(terms[0], top, top)
	})
	return across(build.VPMAXUD, top)
}

// across folds x in halves, and leaves the result in every lane.
func across(combine func(...operand.Op), x vector) vector {
	other := build.YMM()
	build.VPERM2F128(operand.U8(1), x, x, other)
	x = v8.op(combine, x, other)
	x = v8.op(combine, x, apply(build.VPSHUFD, operand.U8(0x4e), x))
	return v8.op(combine, x, apply(build.VPSHUFD, operand.U8(0xb1), x))
}

func (g *group) storeScale(scale vector) {
	build.VPEXTRW(operand.U8(1), scale.AsX(), operand.Mem{Base: g.packed})
}

func (g *group) loadScale() vector {
	words := build.YMM()
	build.VPBROADCASTW(operand.Mem{Base: g.packed}, words)
	return apply(build.VPSLLD, operand.U8(16), words)
}

// apply returns the result of an instruction, whose other operands are in Go's order.
func apply(instruction func(...operand.Op), operands ...operand.Op) vector {
	result := build.YMM()
	instruction(append(operands, result)...)
	return result
}

// greater returns a mask of the lanes where a > b, as signed integers.
func greater(a, b vector) vector {
	mask := build.YMM()
	build.VPCMPGTD(b, a, mask)
	return mask
}

// table returns the address of read-only words.
func table(name string, words ...uint32) operand.Mem {
	address := build.GLOBL(name, build.RODATA|build.NOPTR)
	for i, word := range words {
		build.DATA(4*i, operand.U32(word))
	}
	return address
}
