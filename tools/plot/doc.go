// Command plot draws the JSON report of bench as speed.svg, or that of bench/modes as modes-time.svg and modes-bytes.svg.
//
//	go run -C tools/plot . speed|modes REPORT.json FOLDER
package main
