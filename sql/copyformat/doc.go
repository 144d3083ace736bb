// Package copyformat reads and writes the data of COPY: PostgreSQL's text, CSV
// and binary formats, and the options that shape them.
//
// Input is checked and converted here, and spooled to a Parquet file. The engine
// sees it only when the client has sent it all, so a client that stalls occupies
// none of the engine's threads, and a load's memory does not grow with its size.
package copyformat
