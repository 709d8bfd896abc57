// Package models says what "braid train" needs of a model. The models themselves live in the
// packages below it, and reach the cluster only through the public API.
package models
