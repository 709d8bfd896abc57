package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// sliceBytes is the size of a slice's header, which starts with its pointer.
const sliceBytes = 24

// eachRow runs body on the address of each of the parameter rows, and the place of its number.
func eachRow(label string, numbers reg.Register, body func(row reg.Register, number operand.Mem)) {
	header, count, i, row := pointer("rows"), pointer("count"), build.GP64(), build.GP64()
	build.XORQ(i, i)
	build.Label(label)
	build.MOVQ(operand.Mem{Base: header}, row)
	body(row, operand.Mem{Base: numbers, Index: i, Scale: 4})
	build.ADDQ(operand.Imm(sliceBytes), header)
	build.INCQ(i)
	build.CMPQ(i, count)
	build.JB(operand.LabelRef(label))
}

func pairs() {
	build.Implement("dotsAVX2")
	x := pointer("x")
	eachRow("row", pointer("dst"), func(row reg.Register, dst operand.Mem) {
		build.VMOVSS(fold(build.VADDPS, func(v lane) vector { return v.mul(v.load(x), v.load(row)) }), dst)
	})
	finish()

	// A stretch of x stays in registers while all the rows pass by.
	build.Implement("attractAVX2")
	x, steps, l := pointer("x"), pointer("steps"), newLoop()
	for _, stage := range []struct{ width, unroll int }{{lanes, 4}, {lanes, 1}, {1, 1}} {
		var stretch []lane
		var before, sums []vector
		l.by(stage.width, stage.unroll, func(v lane) {
			stretch, before, sums = append(stretch, v), append(before, v.load(x)), append(sums, v.load(x))
			if len(stretch) < stage.unroll {
				return
			}
			eachRow(fmt.Sprint("row", stage.width*stage.unroll), steps, func(row reg.Register, number operand.Mem) {
				step := broadcast(number)
				for i, v := range stretch {
					r := v.load(row)
					build.VADDPS(v.reg(v.mul(step, r)), v.reg(sums[i]), v.reg(sums[i]))
					v.store(row, v.add(r, v.mul(step, before[i])))
				}
			})
			for i, v := range stretch {
				v.store(x, sums[i])
			}
		})
	}
	finish()
}
