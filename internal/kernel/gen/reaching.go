package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// reaching takes whole vectors only. For each it stores 8 indexes, those that count first, and so never branches on the data.
func reaching() {
	build.Implement("reachingAVX2")
	dst, x, setBits := pointer("dst"), pointer("x"), pointer("setBits")
	below, magnitude, step := scalar("below"), bitPattern(signBit-1), bitPattern(lanes)
	base, found := v8.op(build.VXORPS, step, step), build.GP64()
	build.XORQ(found, found)
	newLoop().by(lanes, 1, func(v lane) {
		mask := build.GP64()
		build.VMOVMSKPS(greater(apply(build.VANDPS, v.at(x), magnitude), below), mask.As32())
		places := apply(build.VPMOVZXBD, operand.Mem{Base: setBits, Index: mask, Scale: lanes})
		build.VMOVDQU(v.op(build.VPADDD, places, base), operand.Mem{Base: dst, Index: found, Scale: 4})
		build.VPADDD(step, base, base)
		build.POPCNTQ(mask, mask)
		build.ADDQ(mask, found)
	})
	build.VZEROUPPER()
	build.Store(found, build.ReturnIndex(0))
	build.RET()
}
