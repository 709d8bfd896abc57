// Package parquetfile reads a Parquet file's rows as text, spelled as they would be in a CSV file,
// so that one table gives the same examples in either format.
package parquetfile
