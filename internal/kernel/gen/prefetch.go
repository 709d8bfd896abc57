package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

func prefetch() {
	build.Implement("prefetch")
	addrs := pointer("addrs")
	newLoop().by(1, 1, func(v lane) {
		addr := build.GP64()
		build.MOVQ(operand.Mem{Base: addrs, Index: v.index, Scale: 8}, addr)
		build.PREFETCHT0(operand.Mem{Base: addr})
	})
	build.RET()
}
