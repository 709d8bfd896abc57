package ctr

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// world makes examples whose true logits are known, and so the best scores too.
type world struct {
	name string
	ext  string
	rows int
	draw func(r *rand.Rand) (logit float64, rest string) // rest follows the label
}

// effect is a fixed standard normal value for a key.
func effect(column, value int) float64 {
	return rand.New(rand.NewPCG(uint64(column)*0x9e3779b97f4a7c15+1, uint64(value)*0xbf58476d1ce4e5b9+1)).NormFloat64()
}

// zipf draws from 1 to n, each about as likely as its inverse.
func zipf(r *rand.Rand, n float64) int { return int(math.Pow(n, r.Float64())) }

// categories is a world of skewed columns, each with so many values and an effect of such a size.
func categories(name string, rows int, base, size float64, values ...float64) world {
	return world{name, ".csv", rows, func(r *rand.Rand) (logit float64, rest string) {
		for column, n := range values {
			v := zipf(r, n)
			logit, rest = logit+size*effect(column, v), rest+fmt.Sprintf(",v%d", v)
		}
		return base + logit, rest
	}}
}

var (
	denseWorld = world{"dense numbers", ".csv", 5000, func(r *rand.Rand) (logit float64, rest string) {
		for column := range 40 {
			x := r.NormFloat64()
			logit += 0.35 * effect(0, column) * x
			rest += fmt.Sprintf(",%.8g", (x+float64(column%3-1)*100)*math.Pow(10, float64(column-20)))
		}
		return logit, rest
	}}
	bentWorld = world{"bends and tails", ".csv", 10000, func(r *rand.Rand) (float64, string) {
		unit, signed, heavy := r.Float64(), r.NormFloat64(), r.NormFloat64()
		return 2*math.Sin(9*unit) + signed*signed - 1 + heavy, fmt.Sprintf(",%.4f,%.4f,%.5g", unit, signed-7, math.Exp(9*heavy))
	}}
	scaledWorld = world{"LIBSVM of any scale", ".svm", 10000, func(r *rand.Rand) (float64, string) {
		stamp, tiny := r.NormFloat64(), r.NormFloat64()
		logit, rest := stamp-tiny, fmt.Sprintf(" 0:%.0f 1:%.4g", 1.7e9+1e4*stamp, 1e-200*tiny)
		for group := range 5 {
			id, x := 10+group*40+r.IntN(40), r.NormFloat64()
			logit, rest = logit+0.7*effect(0, id)*x, rest+fmt.Sprintf(" %d:%.4g", id, x*math.Pow(10, float64(id%30-15)))
		}
		return logit, rest
	}}
	twinWorld = world{"the gap between twins", ".csv", 5000, func(r *rand.Rand) (float64, string) {
		open, gain, other := r.NormFloat64(), r.NormFloat64(), r.NormFloat64()
		return 1.5*gain + other/2, fmt.Sprintf(",%.3f,%.3f,%.3f,%.3[1]f", 100+10*open, other, 100+10*open+gain/2)
	}}
	rareIDWorld = world{"ids seen once", ".csv", 10000, func(r *rand.Rand) (float64, string) {
		a, b := r.IntN(20), r.IntN(50)
		rest := fmt.Sprintf(",a%d,b%d", a, b)
		for range 10 {
			rest += fmt.Sprintf(",n%d", r.IntN(20000))
		}
		return effect(0, a) + effect(1, b) - 1, rest
	}}
	smallWorld     = categories("few rows", 600, 0, 2, 6, 8)
	rareClickWorld = categories("rare positives", 100000, -6, 0.6, 5, 10, 10, 30, 100, 300)
	largeWorld     = categories("a million rows", 1000000, -2, 0.35, 5, 10, 30, 100, 100, 300, 1e3, 1e3, 3e3, 1e4, 1e4, 1e5, 1e5, 1e6, 1e6)

	parityWorld = world{"parity", ".csv", 4000, func(r *rand.Rand) (float64, string) {
		a, b := r.IntN(10), r.IntN(10)
		return float64((a+b)%2*6 - 3), fmt.Sprintf(",a%d,b%d,c%d", a, b, r.IntN(5))
	}}
	crowdedWorld = world{"parity among noise", ".csv", 20000, func(r *rand.Rand) (float64, string) {
		logit, rest := parityWorld.draw(r)
		for range 20 {
			rest += fmt.Sprintf(",n%d", r.IntN(30))
		}
		return logit, rest
	}}
	tasteWorld = world{"users and items", ".csv", 40000, func(r *rand.Rand) (logit float64, rest string) {
		user, item := r.IntN(200), r.IntN(200)
		for k := range 4 {
			logit += effect(k, user) * effect(10+k, item)
		}
		return logit, fmt.Sprintf(",u%d,i%d,h%d,d%d", user, item, r.IntN(24), r.IntN(7))
	}}
	productWorld = world{"a product of numbers", ".csv", 5000, func(r *rand.Rand) (float64, string) {
		x, y := r.NormFloat64(), r.NormFloat64()
		return 3 * x * y, fmt.Sprintf(",%.4f,%.1f,%.3f", x, 1000*y, r.Float64())
	}}
)

// write saves so many examples, and returns the scores of their true logits.
func (w world) write(t testing.TB, rows int, seed uint64) (path string, best *metrics) {
	t.Helper()
	path, best = filepath.Join(t.TempDir(), "data"+w.ext), new(metrics)
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	out, r := bufio.NewWriter(file), rand.New(rand.NewPCG(seed, 7))
	for range rows {
		logit, rest := w.draw(r)
		label := 0
		if r.Float64() < sigmoid(logit) {
			label = 1
		}
		best.add(min(max(logit, -maxLogit), maxLogit), label == 1)
		fmt.Fprintf(out, "%d%s\n", label, rest)
	}
	if err := out.Flush(); err != nil {
		t.Fatal(err)
	}
	return path, best
}
