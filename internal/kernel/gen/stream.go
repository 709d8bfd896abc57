package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// stream copies whole cache lines, with stores that bypass the cache.
func stream() {
	build.Implement("streamAVX2")
	dst, x := build.Load(build.Param("dst"), build.GP64()), build.Load(build.Param("x"), build.GP64())
	lines := build.Load(build.Param("lines"), build.GP64())
	build.Label("line")
	for offset := 0; offset < 64; offset += 32 {
		v := build.YMM()
		build.VMOVUPS(operand.Mem{Base: x, Disp: offset}, v)
		build.VMOVNTPS(v, operand.Mem{Base: dst, Disp: offset})
	}
	build.ADDQ(operand.Imm(64), x)
	build.ADDQ(operand.Imm(64), dst)
	build.DECQ(lines)
	build.JNZ(operand.LabelRef("line"))
	build.SFENCE()
	build.VZEROUPPER()
	build.RET()
}
