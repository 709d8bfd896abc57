package sparse

import "github.com/braid-ml/braid/optim"

// Config declares a table. Dim and Rule are required.
type Config struct {
	// Dim is the number of floats in a row, from 1 to 65,536.
	Dim int
	// Rule updates the rows that a push names, and no others.
	Rule optim.Rule
	// Init gives the values of a row that does not exist yet; nil gives zeros.
	Init Init
	// Seed varies Init. A row's initial values depend only on it, the table's name and the id.
	Seed uint64
	// Admit makes a row only once its id has been in this many pushes, at most 65,535.
	// Earlier gradients are discarded, so rare ids cost no row. 0 and 1 admit at once.
	Admit int
	// MaxBytes limits the table's memory over all shards, with its index, rule state and
	// admission counts. At the limit, new rows replace old and rare ones. 0 sets no limit.
	MaxBytes int64
	// MaxAge removes a row when the job is more than this many steps past its last push.
	// 0 keeps rows for ever.
	MaxAge int
}

// Init is one of [Constant], [Uniform] and [Normal].
type Init interface{ initializer() }

// Constant starts every element at Value.
type Constant struct{ Value float64 }

// Uniform draws elements evenly from within ±Scale.
type Uniform struct{ Scale float64 }

// Normal draws elements from a normal distribution with mean 0 and standard deviation Std.
type Normal struct{ Std float64 }

func (Constant) initializer() {}
func (Uniform) initializer()  {}
func (Normal) initializer()   {}
