package collective

import (
	"encoding"
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"
)

// State is what the ranks of an elastic group keep alike: the model, the optimizer, and how far training has come.
// It is not safe for concurrent use.
type State struct {
	values  []stateValue
	saved   []byte // each value's length and bytes
	commits uint64
}

type marshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// stateValue is memory to copy or, if it has a marshaler, that.
type stateValue struct {
	memory []byte
	marshaler
}

// NewState tracks the values, which a restore overwrites in place. Each is a slice of plain data, such as
// []float32; a pointer to plain data, such as *int; or has the methods MarshalBinary and UnmarshalBinary.
// Plain data is numbers and booleans, and arrays and structs of them.
func NewState(values ...any) (*State, error) {
	s := &State{values: make([]stateValue, len(values))}
	for i, value := range values {
		v := reflect.ValueOf(value)
		m, marshals := value.(marshaler)
		switch {
		case v.Kind() == reflect.Pointer && v.IsNil():
			return nil, invalid("value %d of the state is a nil %T; make it first", i, value)
		case marshals:
			s.values[i].marshaler = m
		case v.Kind() == reflect.Slice && plain(v.Type().Elem()):
			s.values[i].memory = unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
		case v.Kind() == reflect.Pointer && plain(v.Type().Elem()):
			s.values[i].memory = unsafe.Slice((*byte)(v.UnsafePointer()), v.Type().Elem().Size())
		default:
			return nil, invalid("value %d of the state is a %T; want a slice of numbers, a pointer to numbers, "+
				"or a value with MarshalBinary and UnmarshalBinary", i, value)
		}
	}
	return s, nil
}

func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Complex128
}

// save leaves the last copy whole if it fails.
func (s *State) save() (err error) {
	parts := make([][]byte, len(s.values))
	for i, v := range s.values {
		if parts[i] = v.memory; v.marshaler != nil {
			if parts[i], err = v.MarshalBinary(); err != nil {
				return fmt.Errorf("save value %d of the state: %w", i, err)
			}
		}
	}
	s.saved = s.saved[:0]
	for _, part := range parts {
		s.saved = append(binary.LittleEndian.AppendUint64(s.saved, uint64(len(part))), part...)
	}
	return nil
}

func (s *State) restore() error {
	var parts [][]byte
	for rest := s.saved; len(rest) > 0; {
		end := 8 + binary.LittleEndian.Uint64(rest)
		parts, rest = append(parts, rest[8:end]), rest[end:]
	}
	if len(parts) != len(s.values) {
		return mismatch("this rank's state has %d values, and the group's has %d; run the same program on all", len(s.values), len(parts))
	}
	for i, v := range s.values {
		if v.marshaler == nil && len(parts[i]) != len(v.memory) {
			return mismatch("value %d of the state has %d bytes on this rank, and %d in the group; give all ranks the same model",
				i, len(v.memory), len(parts[i]))
		}
	}
	for i, v := range s.values {
		if v.marshaler == nil {
			copy(v.memory, parts[i])
		} else if err := v.UnmarshalBinary(parts[i]); err != nil {
			return fmt.Errorf("restore value %d of the state: %w", i, err)
		}
	}
	return nil
}
