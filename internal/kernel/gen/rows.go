package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func rows() {
	build.Implement("addRowsAVX2")
	eachPick(func(v lane, row, x reg.Register) { v.store(row, v.add(v.load(row), v.load(x))) })

	build.Implement("gatherRowsAVX2")
	eachPick(func(v lane, row, x reg.Register) { v.store(x, v.load(row)) })
}

// eachPick finishes a function that runs body over count rows of x, each with the row that picks names.
func eachPick(body func(v lane, row, x reg.Register)) {
	rows, picks, count, x := pointer("rows"), pointer("picks"), pointer("count"), pointer("x")
	build.Label("row")
	pick, row := build.GP64(), build.GP64()
	build.MOVL(operand.Mem{Base: picks}, pick.As32())
	build.MOVQ(operand.Mem{Base: rows, Index: pick, Scale: 8}, row)
	l, step := newLoop(), func(v lane) { body(v, row, x) }
	l.by(lanes, 2, step)
	l.by(lanes, 1, step)
	l.by(1, 1, step)
	build.LEAQ(operand.Mem{Base: x, Index: l.n, Scale: 4}, x)
	build.ADDQ(operand.Imm(4), picks)
	build.DECQ(count)
	build.JNZ(operand.LabelRef("row"))
	finish()
}
