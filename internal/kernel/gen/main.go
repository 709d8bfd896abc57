package main

import (
	"log"
	"math"
	"os"

	"github.com/mmcloughlin/avo/build"
)

// These match the constants of package kernel.
const (
	maxGradient = 0x1p60
	minNormal   = 0x1p-126
)

func main() {
	// The signatures come from package kernel, which is in another module. -out is relative to it too.
	if err := os.Chdir(".."); err != nil {
		log.Fatal(err)
	}
	build.Package(".")
	build.ConstraintExpr("!purego")
	vectors()
	dot()
	pairs()
	maxAbs()
	prefetch()
	stream()
	rows()
	sgd()
	momentum()
	adagrad()
	adam()
	ftrl()
	fp16()
	bf16()
	int8s()
	signs()
	reaching()
	combine()
	halves()
	build.Generate()
}

func vectors() {
	build.Implement("addAVX2")
	dst, x := pointer("dst"), pointer("x")
	each(4, func(v lane) { v.store(dst, v.add(v.load(dst), v.load(x))) })

	build.Implement("axpyAVX2")
	dst, x, a := pointer("dst"), pointer("x"), scalar("a")
	each(4, func(v lane) { v.store(dst, v.add(v.load(dst), v.mul(a, v.load(x)))) })

	build.Implement("scaleAVX2")
	dst, x, a = pointer("dst"), pointer("x"), scalar("a")
	each(4, func(v lane) { v.store(dst, v.mul(a, v.load(x))) })

	build.Implement("scaleClampedAVX2")
	dst, x, a = pointer("dst"), pointer("x"), scalar("a")
	limit := plusMinus(scalar("limit"))
	each(4, func(v lane) { v.store(dst, v.mul(a, v.clamp(v.load(x), limit))) })
}

func sgd() {
	build.Implement("sgdAVX2")
	w, g, rate, decay := pointer("w"), pointer("grad"), scalar("rate"), scalar("decay")
	each(4, func(v lane) {
		x := v.load(w)
		v.store(w, v.sub(x, v.mul(rate, v.add(v.load(g), v.mul(decay, x)))))
	})
}

func momentum() {
	build.Implement("momentumAVX2")
	w, velocity, g := pointer("w"), pointer("velocity"), pointer("grad")
	a := fields("Rate", "Decay", "Momentum", "OfGradient", "OfVelocity")
	limit, tiny := gradientLimit(), newFlush()
	each(1, func(v lane) {
		x := v.load(w)
		d := v.clamp(v.add(v.load(g), v.mul(a["Decay"], x)), limit)
		speed := v.flush(v.add(v.mul(a["Momentum"], v.load(velocity)), d), tiny)
		v.store(velocity, speed)
		v.store(w, v.sub(x, v.mul(a["Rate"], v.add(v.mul(a["OfGradient"], d), v.mul(a["OfVelocity"], speed)))))
	})
}

func adagrad() {
	build.Implement("adagradAVX2")
	w, squares, g := pointer("w"), pointer("squares"), pointer("grad")
	rate, epsilon := scalar("rate"), scalar("epsilon")
	limit, top := gradientLimit(), constant(math.MaxFloat32)
	each(1, func(v lane) {
		d := v.clamp(v.load(g), limit)
		s := v.atMost(v.add(v.load(squares), v.mul(d, d)), top)
		v.store(squares, s)
		v.store(w, v.sub(v.load(w), v.mul(rate, v.div(d, v.add(v.sqrt(s), epsilon)))))
	})
}

func adam() {
	build.Implement("adamAVX2")
	w, mean, square, g := pointer("w"), pointer("mean"), pointer("square"), pointer("grad")
	a := fields("Beta1", "Rest1", "Beta2", "Rest2", "Step", "Unbias", "Epsilon", "Shrink")
	limit, tiny := gradientLimit(), newFlush()
	each(1, func(v lane) {
		d := v.clamp(v.load(g), limit)
		m := v.flush(v.add(v.mul(a["Beta1"], v.load(mean)), v.mul(a["Rest1"], d)), tiny)
		v.store(mean, m)
		s := v.flush(v.add(v.mul(a["Beta2"], v.load(square)), v.mul(a["Rest2"], v.mul(d, d))), tiny)
		v.store(square, s)
		ratio := v.div(m, v.add(v.mul(v.sqrt(s), a["Unbias"]), a["Epsilon"]))
		x := v.load(w)
		v.store(w, v.sub(x, v.add(v.mul(a["Step"], ratio), v.mul(a["Shrink"], x))))
	})
}

func ftrl() {
	build.Implement("ftrlAVX2")
	w, squares, held, g := pointer("w"), pointer("squares"), pointer("held"), pointer("grad")
	a := fields("InverseRate", "Beta", "L1", "L2")
	limit, top, l1 := gradientLimit(), constant(math.MaxFloat32), plusMinus(a["L1"])
	each(1, func(v lane) {
		d := v.clamp(v.load(g), limit)
		s := v.atMost(v.add(v.load(squares), v.mul(d, d)), top)
		v.store(squares, s)
		curvature := v.atMost(v.add(v.mul(v.add(v.sqrt(s), a["Beta"]), a["InverseRate"]), a["L2"]), top)
		pull := v.sub(v.load(held), d)
		x := v.load(w)
		total := v.add(v.mul(x, curvature), pull)
		h := v.clamp(total, l1)
		v.store(held, h)
		v.store(w, v.zeroWhere(v.compare(equal, h, total), v.add(x, v.div(v.sub(pull, h), curvature))))
	})
}
