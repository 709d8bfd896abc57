// Command plot draws the curves in a report of bench/modes, as modes-time.svg and modes-bytes.svg.
//
//	go run -C tools/plot . REPORT.json FOLDER
package main
