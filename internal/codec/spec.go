package codec

import (
	"cmp"
	"math"
	"reflect"

	"github.com/braid-ml/braid/compress"
	"github.com/braid-ml/braid/internal/protocol"
)

// Format is how a value is written.
type Format uint8

// The formats. Their numbers travel.
const (
	Raw Format = iota
	FP16
	BF16
	Int8
	Int4
	OneBit

	// The formats of dithering are dithered, natural or not, and the bits of a value.
	dithered, natural, bitsMask Format = 0x80, 0x10, 0x0f
)

func (f Format) dithers() bool {
	return f&^(natural|bitsMask) == dithered && f&bitsMask >= minBits && f&bitsMask <= maxBits
}

func (f Format) known() bool { return f <= OneBit || f.dithers() }

// Pick is which values or rows are written.
type Pick uint8

// The picks. Their numbers travel.
const (
	All Pick = iota
	Top
	Random
)

const defaultShare = 0.01

// Spec is a codec with its defaults filled in. The zero Spec is exact.
type Spec struct {
	Format Format
	Pick   Pick
	Share  float64 // 0 under All
}

// Resolve checks a declaration, or a pointer to one, and fills in its defaults. Nil is exact.
func Resolve(c compress.Codec) (Spec, error) {
	var s Spec
	format := direct(c)
	switch c := format.(type) {
	case compress.TopK:
		s.Pick, s.Share, format = Top, cmp.Or(c.Share, defaultShare), direct(c.Then)
	case compress.RandomK:
		s.Pick, s.Share, format = Random, cmp.Or(c.Share, defaultShare), direct(c.Then)
	}
	switch f := format.(type) {
	case nil:
	case compress.FP16:
		s.Format = FP16
	case compress.BF16:
		s.Format = BF16
	case compress.Int8:
		s.Format = Int8
	case compress.Int4:
		s.Format = Int4
	case compress.OneBit:
		s.Format = OneBit
	case compress.Dithering:
		bits := cmp.Or(f.Bits, defaultBits)
		if bits < minBits || bits > maxBits {
			return Spec{}, invalid("%T: Bits is %d; want %d to %d", f, bits, minBits, maxBits)
		}
		if s.Format = dithered | Format(bits); f.Natural {
			s.Format |= natural
		}
	case compress.TopK, compress.RandomK:
		return Spec{}, invalid("%T: Then is a %T; want nil, FP16, BF16, Int8, Int4, OneBit or Dithering", c, format)
	default:
		return Spec{}, invalid("%T is not a codec of package compress", format)
	}
	if err := s.Check(); err != nil {
		return Spec{}, invalid("%T: %w", c, err)
	}
	return s, nil
}

// direct returns what c points to, if it is a pointer.
func direct(c compress.Codec) any {
	v := reflect.Indirect(reflect.ValueOf(c))
	if !v.IsValid() {
		return nil
	}
	return v.Interface()
}

// Check refuses a Spec that Resolve would not have made.
func (s Spec) Check() error {
	switch inRange := s.Share > 0 && s.Share <= 1; {
	case !s.Format.known() || s.Pick > Random:
		return invalid("unknown codec (format %d, pick %d); run one version of braid everywhere", s.Format, s.Pick)
	case s.Pick == All && s.Share != 0:
		return invalid("Share is %v, but only top-k and random-k take one", s.Share)
	case s.Pick != All && !inRange:
		return invalid("Share is %v; want above 0 and at most 1", s.Share)
	}
	return nil
}

// Exact reports whether s writes every value as it is.
func (s Spec) Exact() bool { return s.Pick == All && s.Format == Raw }

// Rounds reports whether s keeps every value near itself, and so needs no error feedback.
func (s Spec) Rounds() bool { return s.Pick == All && s.Format <= Int4 }

// Fine reports whether s rounds so little that it suits values as well as changes to them.
func (s Spec) Fine() bool { return s.Pick == All && s.Format <= Int8 }

// count returns how many of n items s picks.
func (s Spec) count(n int) int {
	if s.Pick == All {
		return n
	}
	// Shaved, since 0.07 * 100 is a little over 7.
	return min(max(int(math.Ceil(s.Share*float64(n)*(1-0x1p-50))), 1), n)
}

func invalid(format string, args ...any) error {
	return protocol.Errorf(protocol.ErrInvalid, format, args...)
}
