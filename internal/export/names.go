package export

import (
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/wire"
)

const (
	idsSuffix  = ".ids"
	rowsSuffix = ".rows"
)

// names gives each variable its name in the file. That is its own unless the format cannot hold
// it, or it would clash, as a table "emb" does with a dense "emb.rows". Dense variables choose
// first, and a stand-in never takes the name of another variable.
func names(variables []*wire.Variable, f format) map[string]string {
	chosen, taken := map[string]string{}, map[string]bool{}
	claim := func(v *wire.Variable, name string) bool {
		if _, done := chosen[v.GetName()]; done {
			return true
		}
		keys := f.keys(name)
		if v.GetTable() != nil {
			keys = slices.Concat(f.keys(name+idsSuffix), f.keys(name+rowsSuffix))
		}
		if slices.ContainsFunc(keys, func(key string) bool { return taken[key] }) {
			return false
		}
		for _, key := range keys {
			taken[key] = true
		}
		chosen[v.GetName()] = name
		return true
	}
	for _, tables := range []bool{false, true} {
		for _, v := range variables {
			if (v.GetTable() != nil) == tables && f.spell(v.GetName()) == v.GetName() {
				claim(v, v.GetName())
			}
		}
	}
	for _, v := range variables {
		base := f.spell(v.GetName())
		for name, n := base, 2; !claim(v, name); n++ {
			name = fmt.Sprintf("%s_%d", base, n)
		}
	}
	return chosen
}
