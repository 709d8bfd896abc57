// Package optim declares the rules by which shards turn gradients into new values, with
// their clipping and their schedules.
//
// Rules follow PyTorch where it has them. Rate is required. Another field left at zero means
// zero where that is of use (no decay, no L1), and otherwise the default that its comment gives.
// A declaration is checked when a variable is declared with it. See docs/rules.md.
package optim
