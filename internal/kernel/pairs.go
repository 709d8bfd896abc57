package kernel

// Dots sets dst[i] to Dot(x, rows[i]).
func Dots(dst, x []float32, rows [][]float32) {
	if fitsRows(x, rows, dst) {
		dotsAVX2(&dst[0], &x[0], len(x), &rows[0], len(rows))
		return
	}
	for i, row := range rows {
		dst[i] = Dot(x, row)
	}
}

// Attract adds steps[i]*rows[i] to x, and steps[i] times the x from before the call to rows[i], for each i in turn.
// That is a gradient step on their dot products. A row may come twice, but must not be x.
func Attract(x []float32, rows [][]float32, steps []float32) {
	if fitsRows(x, rows, steps) {
		attractAVX2(&x[0], len(x), &rows[0], len(rows), &steps[0])
		return
	}
	for j, before := range x {
		sum := before
		for i, row := range rows {
			sum += float32(steps[i] * row[j])
			row[j] += float32(steps[i] * before)
		}
		x[j] = sum
	}
}

// fitsRows checks that each row is as long as x and has a number, and reports whether the assembly can take them.
func fitsRows(x []float32, rows [][]float32, numbers []float32) bool {
	differ := len(rows) ^ len(numbers)
	for _, row := range rows {
		differ |= len(row) ^ len(x)
	}
	if differ != 0 {
		panic(badLengths)
	}
	return useAVX2 && len(x) >= lanes && len(rows) > 0
}
