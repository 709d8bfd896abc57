package link

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/braid-ml/braid/internal/wire"
)

// Two bytes of protobuf can decode to a whole struct, so a header is weighed before it is decoded.

const (
	// maxWeight bounds the memory of one decoded header.
	maxWeight = 256 << 20
	// A header of up to smallHeader bytes, as those of most calls are, is taken to be at its heaviest.
	smallHeader, heaviestByte = 128, 128
	maxDepth                  = 32
)

// shape is what decoding a field allocates.
type shape struct {
	each, perByte int
	fields        map[protowire.Number]*shape // nil unless it is a message
}

var (
	requestShape = sync.OnceValue(func() *shape { return shapeOf(new(wire.Request)) })
	replyShape   = sync.OnceValue(func() *shape { return shapeOf(new(wire.Reply)) })
	plainShape   = &shape{perByte: 1}
)

func shapeOf(m proto.Message) *shape {
	return messageShape(m.ProtoReflect().Descriptor(), map[protoreflect.FullName]*shape{})
}

func messageShape(d protoreflect.MessageDescriptor, known map[protoreflect.FullName]*shape) *shape {
	if s := known[d.FullName()]; s != nil {
		return s
	}
	s := &shape{each: 64, fields: map[protowire.Number]*shape{}}
	known[d.FullName()] = s
	if t, err := protoregistry.GlobalTypes.FindMessageByName(d.FullName()); err == nil { // a map's entry has no type
		s.each = 16 + int(reflect.TypeOf(t.Zero().Interface()).Elem().Size())
	}
	for i := range d.Fields().Len() {
		switch f := d.Fields().Get(i); {
		case f.Message() != nil:
			s.fields[f.Number()] = messageShape(f.Message(), known)
		case f.IsPacked():
			s.fields[f.Number()] = &shape{perByte: 8}
		case f.IsList():
			s.fields[f.Number()] = &shape{each: 32, perByte: 1}
		}
	}
	return s
}

// weigh returns about how much memory a header takes once decoded. One that is malformed is too heavy.
func (s *shape) weigh(header []byte) int {
	if len(header) <= smallHeader {
		return heaviestByte * len(header)
	}
	return s.walk(header, maxDepth)
}

func (s *shape) walk(b []byte, depth int) (weight int) {
	for len(b) > 0 && weight <= maxWeight {
		number, kind, tag := protowire.ConsumeTag(b)
		if tag < 0 || kind == protowire.StartGroupType || depth == 0 {
			return maxWeight + 1
		}
		size := protowire.ConsumeFieldValue(number, kind, b[tag:])
		if size < 0 {
			return maxWeight + 1
		}
		field := s.fields[number]
		if field == nil {
			field = plainShape
		}
		weight += field.each + field.perByte*(tag+size)
		if field.fields != nil && kind == protowire.BytesType {
			inner, _ := protowire.ConsumeBytes(b[tag:])
			weight += field.walk(inner, depth-1)
		}
		b = b[tag+size:]
	}
	return weight
}
