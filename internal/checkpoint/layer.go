package checkpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nlpodyssey/safetensors"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/braid-ml/braid/internal/wire"
)

// layer is what one save wrote, verified. A checkpoint has one, and one more for each increment.
type layer struct {
	tensors      map[string]tensor
	declarations []*wire.Variable
	variables    map[string]*savedVariable
	blobs        map[string]savedBlob
	unclaimed    int // tensors
}

// savedVariable is a variable in one layer.
type savedVariable struct {
	layout
	layer *layer
	index int
	items int64 // a dense variable's values, or a table's rows in this layer

	// Both are nil if the layer holds the variable whole.
	amends  *amendment
	earlier *savedVariable

	rows  int64    // of a table, with those of earlier layers
	stale []uint64 // a bit for each of a table's items that a later one supersedes, or nil
}

type savedBlob struct {
	layer *layer
	index int
	bytes int64
}

// index checks that the files hold exactly the tensors that a save implies, and that the layer
// before has what the save leaves out.
func (l *layer) index(save contents, before *layer) error {
	l.variables, l.blobs, l.unclaimed = map[string]*savedVariable{}, map[string]savedBlob{}, len(l.tensors)
	for i, entry := range save.Variables {
		declaration := new(wire.Variable)
		if err := protojson.Unmarshal(entry.Declaration, declaration); err != nil {
			return fmt.Errorf("variable %d: %w", i, err)
		}
		if err := l.addVariable(declaration, entry, before); err != nil {
			return fmt.Errorf("variable %q: %w", declaration.GetName(), err)
		}
	}
	for i, entry := range save.Blobs {
		if err := l.addBlob(i, entry, before); err != nil {
			return fmt.Errorf("blob %q: %w", entry.Name, err)
		}
	}
	if l.unclaimed > 0 {
		return fmt.Errorf("%d tensors belong to no variable or blob", l.unclaimed)
	}
	return nil
}

func (l *layer) claim(name string, dtype safetensors.DType, bytes int) error {
	if bytes == 0 {
		return nil
	}
	if t := l.tensors[name]; t.dtype != dtype || t.bytes != bytes {
		return fmt.Errorf("no file has a tensor %s with %d bytes of %v", name, bytes, dtype)
	}
	l.unclaimed--
	return nil
}

func (l *layer) addVariable(declaration *wire.Variable, entry variableEntry, before *layer) error {
	shape, err := layoutOf(declaration)
	if err != nil {
		return err
	}
	name := declaration.GetName()
	if l.variables[name] != nil || entry.Rows < 0 {
		return errors.New("it is listed twice, or with a negative number of rows")
	}
	v := &savedVariable{layout: shape, layer: l, index: len(l.declarations), items: shape.size, amends: entry.Amends}
	if v.table {
		v.items = entry.Rows
	}
	if v.amends != nil {
		v.earlier = before.variables[name]
		if err := v.checkAmendment(); err != nil {
			return err
		}
	}
	l.variables[name], l.declarations = v, append(l.declarations, declaration)
	for block, items := range cut(v.items, v.perBlock) {
		if !v.table && v.holder(block) != v {
			continue
		}
		bytes := v.of(items).bytes()
		for i, f := range (Block{}).fields() {
			if err := l.claim(variableTensor(v.index, block, f.name), f.dtype, bytes[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *savedVariable) checkAmendment() error {
	if v.earlier == nil || v.earlier.size != v.size || v.earlier.of(v.perBlock) != v.of(v.perBlock) {
		return errors.New("it amends an earlier save that lacks it, or has it in another shape")
	}
	list, limit := v.amends.Blocks, (v.size+DenseBlock-1)/DenseBlock
	if v.table {
		list, limit = v.amends.Replaced, int64(v.amends.Partitions)
	}
	for i, n := range list {
		if n < 0 || int64(n) >= limit || i > 0 && n <= list[i-1] {
			return fmt.Errorf("its amended part %d is out of order, or not among its %d", n, limit)
		}
	}
	return nil
}

func (l *layer) addBlob(index int, entry blobEntry, before *layer) error {
	if _, twice := l.blobs[entry.Name]; twice || entry.Bytes < 0 {
		return errors.New("it is listed twice, or with a negative size")
	}
	if entry.Kept {
		kept, ok := before.blobs[entry.Name]
		if !ok || kept.bytes != entry.Bytes {
			return errors.New("it is kept from an earlier save that lacks it, or has it in another size")
		}
		l.blobs[entry.Name] = kept
		return nil
	}
	l.blobs[entry.Name] = savedBlob{l, index, entry.Bytes}
	for block, n := range cut(entry.Bytes, blockBytes) {
		if err := l.claim(blobTensor(index, block), safetensors.U8, n); err != nil {
			return err
		}
	}
	return nil
}

// holder returns a dense variable in the newest layer that has one of its blocks.
func (v *savedVariable) holder(block int) *savedVariable {
	for ; v.amends != nil; v = v.earlier {
		if _, held := slices.BinarySearch(v.amends.Blocks, block); held {
			break
		}
	}
	return v
}

// load reads one of this layer's blocks into b.
func (v *savedVariable) load(b *Block, block, items int) error {
	*b = b.resized(v.of(items))
	for _, f := range b.fields() {
		if err := v.layer.read(variableTensor(v.index, block, f.name), f.data); err != nil {
			return err
		}
	}
	return nil
}
