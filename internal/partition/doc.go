// Package partition is what a partition actor owns: values, optimizer state and
// verdicts. It answers one call at a time, and trusts no length that a call brings.
package partition
