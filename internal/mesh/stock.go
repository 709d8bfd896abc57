package mesh

// stock keeps some values for reuse. A collection in one rank stalls them all, so small operations make little garbage.
type stock[T any] []*T

func (s *stock[T]) get() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	x := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return x
}

func (s *stock[T]) put(x *T) {
	if len(*s) < 256 {
		*s = append(*s, x)
	}
}
