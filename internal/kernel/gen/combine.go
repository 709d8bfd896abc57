package main

import "github.com/mmcloughlin/avo/build"

// quietBits matches the constant of package kernel.
const quietBits = 0x7fc00000

// nanWhere returns x, but nan in the lanes where a or b is a NaN.
func (v lane) nanWhere(a, b, x, nan vector) vector {
	const unordered = 3
	result := build.YMM()
	build.VBLENDVPS(v.compare(unordered, a, b), nan, x, result)
	return result
}

func combine() {
	pairs := func(function string, body func(v lane, x, y, nan vector) vector) {
		build.Implement(function)
		dst, x, y, nan := pointer("dst"), pointer("x"), pointer("y"), bitPattern(quietBits)
		each(4, func(v lane) {
			v.readAhead(x, y)
			v.store(dst, body(v, v.load(x), v.load(y), nan))
		})
	}
	oneNaN := func(v lane, x, nan vector) vector { return v.nanWhere(x, x, x, nan) }
	pairs("sumAVX2", func(v lane, x, y, nan vector) vector { return oneNaN(v, v.add(x, y), nan) })
	pairs("productAVX2", func(v lane, x, y, nan vector) vector { return oneNaN(v, v.mul(x, y), nan) })
	// Of two zeros, VMINPS and VMAXPS return the second. Both orders together give the right sign.
	pairs("minAVX2", func(v lane, x, y, nan vector) vector {
		return v.nanWhere(x, y, v.op(build.VORPS, v.op(build.VMINPS, x, y), v.op(build.VMINPS, y, x)), nan)
	})
	pairs("maxAVX2", func(v lane, x, y, nan vector) vector {
		return v.nanWhere(x, y, v.op(build.VANDPS, v.op(build.VMAXPS, x, y), v.op(build.VMAXPS, y, x)), nan)
	})

	build.Implement("ratioAVX2")
	dst, x, a, b, nan := pointer("dst"), pointer("x"), scalar("a"), scalar("b"), bitPattern(quietBits)
	each(1, func(v lane) { v.store(dst, oneNaN(v, v.div(v.mul(a, v.load(x)), b), nan)) })

	build.Implement("sumRatioAVX2")
	dst, x, y, a, b, nan := pointer("dst"), pointer("x"), pointer("y"), scalar("a"), scalar("b"), bitPattern(quietBits)
	each(4, func(v lane) {
		v.readAhead(x, y)
		v.store(dst, oneNaN(v, v.div(v.mul(a, v.add(v.load(x), v.load(y))), b), nan))
	})
}
