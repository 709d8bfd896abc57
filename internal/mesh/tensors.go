package mesh

import "slices"

// tensors is a list of buffers, seen as one run of bytes. Grouped operations fuse through it, without a copy.
type tensors struct {
	parts [][]byte // none is empty
	ends  []int
}

func concat(parts ...[]byte) (t tensors) {
	t.parts, t.ends = make([][]byte, 0, len(parts)), make([]int, 0, len(parts))
	for _, part := range parts {
		if len(part) > 0 {
			t.parts, t.ends = append(t.parts, part), append(t.ends, t.size()+len(part))
		}
	}
	return t
}

func (t tensors) size() int {
	if len(t.ends) == 0 {
		return 0
	}
	return t.ends[len(t.ends)-1]
}

// index returns the part that holds a byte.
func (t tensors) index(at int) int {
	i, _ := slices.BinarySearch(t.ends, at+1)
	return i
}

// cut appends the spans that make up a range, one from each part that it touches.
func (t tensors) cut(spans [][]byte, from, to int) [][]byte {
	for i := t.index(from); from < to; i++ {
		part := t.parts[i][len(t.parts[i])-(t.ends[i]-from):]
		part = part[:min(len(part), to-from)]
		spans, from = append(spans, part), from+len(part)
	}
	return spans
}

func (t tensors) slice(from, to int) tensors { return concat(t.cut(nil, from, to)...) }

func length(spans [][]byte) (n int) {
	for _, span := range spans {
		n += len(span)
	}
	return n
}

// gather copies spans into flat, and scatter copies them back.
func gather(flat []byte, spans [][]byte) {
	for _, span := range spans {
		flat = flat[copy(flat, span):]
	}
}

func scatter(spans [][]byte, flat []byte) {
	for _, span := range spans {
		flat = flat[copy(span, flat):]
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
