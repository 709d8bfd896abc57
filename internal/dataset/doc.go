// Package dataset streams labelled examples from LIBSVM, CSV, TSV and Parquet files.
//
// Survey reads the training files once and settles their Schema: which column is the label, which
// label is positive, and which columns are numbers. Schema.Read then reads any file against that
// schema, whatever its separator or its order of columns. Schema.Scan leaves the parsing of each row
// for later, and Inspect describes files to the user. Memory does not grow with the files.
package dataset
