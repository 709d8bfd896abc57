// Command gen writes package kernel's AVX2 assembly. Run it with go generate.
//
// Each kernel here does its portable twin's operations in the same order, and so gives the same bits.
package main
