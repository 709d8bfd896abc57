// Package rounds decides how far a variable's trainers have come together. It reads no clock and does no I/O.
package rounds
