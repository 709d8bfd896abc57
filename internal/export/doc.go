// Package export turns a checkpoint's weights into one file that NumPy and PyTorch open.
// Optimizer state and blobs are left out. It holds one variable in memory at a time.
package export
