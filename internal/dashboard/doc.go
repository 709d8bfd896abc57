// Package dashboard owns what a node serves over HTTP: probes, Prometheus metrics, and the page
// that shows a status.Status. The page is made here in full, so a saved one needs no script.
package dashboard
