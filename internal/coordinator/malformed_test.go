package coordinator

import (
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/braid-ml/braid/internal/wire"
)

// scramble sets fields at random, to values small enough to meet each other.
func scramble(r *rand.Rand, m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	for _, i := range r.Perm(fields.Len()) {
		f := fields.Get(i)
		switch {
		case f.IsMap() || r.IntN(3) == 0:
		case f.IsList():
			for list := m.Mutable(f).List(); r.IntN(3) > 0; {
				list.Append(anyValue(r, f, list.NewElement()))
			}
		default:
			m.Set(f, anyValue(r, f, m.NewField(f)))
		}
	}
}

func anyValue(r *rand.Rand, f protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	n := []int64{0, 1, 1, 2, 3, 4, 100, -1}[r.IntN(8)]
	switch v := zero.Interface().(type) {
	case protoreflect.Message:
		scramble(r, v)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(protoreflect.EnumNumber(r.IntN(f.Enum().Values().Len() + 1)))
	case string:
		return protoreflect.ValueOf([]string{"", "j", "j", "v0", "v0", "t1", "addr2"}[r.IntN(7)])
	case bool:
		return protoreflect.ValueOf(n > 2)
	case uint32:
		return protoreflect.ValueOf(uint32(n))
	case uint64:
		return protoreflect.ValueOf(uint64(n))
	case int64:
		return protoreflect.ValueOf(n)
	case float64:
		return protoreflect.ValueOf(float64(n) / 8)
	}
	return zero
}

// Every voter applies every request, so one that panics would end them all.
func TestMalformedRequestsLeaveVotersAlike(t *testing.T) {
	for seed := range uint64(300) {
		r, s := rand.New(rand.NewPCG(seed, 0)), newStory(t, 3)
		s.join(1, 2)
		s.declare(1, 4)
		for range 20 {
			c := new(wire.Control)
			scramble(r, c.ProtoReflect())
			s.ask(1+r.Uint64N(3), c)
		}
	}
}
