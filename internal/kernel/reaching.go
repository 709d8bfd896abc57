package kernel

import "math"

// Magnitude returns the bits of x without its sign. They order as magnitudes do, with NaN above Inf.
func Magnitude(x float32) uint32 { return math.Float32bits(x) &^ signBit }

// setBits lists the places of the ones in each byte.
var setBits = func() (table [256][lanes]byte) {
	for mask := range table {
		places := table[mask][:0]
		for place := range byte(lanes) {
			if mask>>place&1 != 0 {
				places = append(places, place)
			}
		}
	}
	return table
}()

// Reaching returns the ascending indexes of the floats whose [Magnitude] is at least bar, itself
// a Magnitude. They lie at the start of scratch, which must be as long as x.
func Reaching(scratch []int32, x []float32, bar uint32) []int32 {
	if len(scratch) != len(x) {
		panic(badLengths)
	}
	var done, found int
	if usePacking && len(x) >= lanes {
		done = len(x) &^ (lanes - 1)
		found = reachingAVX2(&scratch[0], &x[0], done, int32(bar)-1, &setBits)
	}
	for i := done; i < len(x); i++ {
		scratch[found] = int32(i)
		if Magnitude(x[i]) >= bar {
			found++
		}
	}
	return scratch[:found]
}
