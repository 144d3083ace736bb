package pga

// DataFile is a data file.
type DataFile struct {
	ID       int64  `pga:"data_file_id"`
	Begin    int64  `pga:"begin_snapshot"`
	End      int64  `pga:"end_snapshot,null"`
	Table    int64  `pga:"table_id"`
	Order    int64  `pga:"file_order"`
	Path     string `pga:"path"`
	Relative bool   `pga:"path_is_relative"`
	Format   string `pga:"file_format"`
	Rows     int64  `pga:"record_count"`
	Size     int64  `pga:"file_size_bytes"`
	FirstRow int64  `pga:"row_id_start"`
	Checksum int64  `pga:"checksum_crc32"`
	Layout   int64  `pga:"layout_id"`
	Origin   int64  `pga:"origin_snapshot,null"`
	Deleted  int64  `pga:"deleted_count"`
}

func (DataFile) table() string { return "pga_data_file" }

// Deletion is the rows of one origin that a snapshot has deleted from a file without rewriting it.
type Deletion struct {
	File      int64  `pga:"data_file_id"`
	Table     int64  `pga:"table_id"`
	Snapshot  int64  `pga:"snapshot_id"`
	Origin    int64  `pga:"origin_snapshot"`
	Rows      int64  `pga:"record_count"`
	Positions string `pga:"positions"`
}

func (Deletion) table() string { return "pga_deletion" }

// FileOrigin is the rows of one origin in a file that has several.
type FileOrigin struct {
	File   int64 `pga:"data_file_id"`
	Table  int64 `pga:"table_id"`
	Origin int64 `pga:"origin_snapshot"`
	Rows   int64 `pga:"record_count"`
}

func (FileOrigin) table() string { return "pga_file_origin" }

// PartitionValue is a file's value of one partition column.
type PartitionValue struct {
	File         int64   `pga:"data_file_id"`
	Table        int64   `pga:"table_id"`
	Index        int64   `pga:"partition_key_index"`
	Value        *string `pga:"partition_value"`
	Partitioning int64   `pga:"partition_id"`
}

func (PartitionValue) table() string { return "pga_partition_value" }

// FileColumnStats is a column's statistics in one file.
type FileColumnStats struct {
	File   int64   `pga:"data_file_id"`
	Table  int64   `pga:"table_id"`
	Column int64   `pga:"column_id"`
	Size   int64   `pga:"column_size"`
	Values int64   `pga:"value_count"`
	Nulls  int64   `pga:"null_count"`
	Min    *string `pga:"min_value"`
	Max    *string `pga:"max_value"`
	NaN    bool    `pga:"contains_nan"`
}

func (FileColumnStats) table() string { return "pga_file_column_statistics" }

// TableStats is the totals of a table's current files.
type TableStats struct {
	Table   int64 `pga:"table_id"`
	Rows    int64 `pga:"record_count"`
	NextRow int64 `pga:"next_row_id"`
	Size    int64 `pga:"file_size_bytes"`
}

func (TableStats) table() string { return "pga_table_stats" }

// TableColumnStats is a column's statistics over a table's current files.
type TableColumnStats struct {
	Table  int64   `pga:"table_id"`
	Column int64   `pga:"column_id"`
	Null   bool    `pga:"contains_null"`
	NaN    bool    `pga:"contains_nan"`
	Min    *string `pga:"min_value"`
	Max    *string `pga:"max_value"`
	Values int64   `pga:"value_count"`
}

func (TableColumnStats) table() string { return "pga_table_column_stats" }

// IcebergFile is a metadata file of a publication. The root has a URI.
type IcebergFile struct {
	ID       int64  `pga:"data_file_id"`
	Table    int64  `pga:"table_id"`
	Snapshot int64  `pga:"snapshot_id"`
	Path     string `pga:"path"`
	Size     int64  `pga:"file_size_bytes"`
	Checksum int64  `pga:"checksum_crc32"`
	RootURI  string `pga:"root_uri,null"`
}

func (IcebergFile) table() string { return "pga_iceberg_file" }

// Source is a user's file that a snapshot loaded into a table, until End forgot that.
type Source struct {
	Table     int64  `pga:"table_id"`
	Digest    string `pga:"digest"`
	Snapshot  int64  `pga:"snapshot_id"`
	End       int64  `pga:"end_snapshot,null"`
	ExpiredBy int64  `pga:"expired_by,null"`
}

func (Source) table() string { return "pga_source" }
