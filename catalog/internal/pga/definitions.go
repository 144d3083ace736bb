package pga

import "time"

// Storage is a place for files.
type Storage struct {
	ID        int64  `pga:"storage_id"`
	Begin     int64  `pga:"begin_snapshot"`
	End       int64  `pga:"end_snapshot,null"`
	Name      string `pga:"storage_name"`
	URI       string `pga:"uri"`
	TmpURI    string `pga:"tmp_uri,null"`
	Endpoint  string `pga:"endpoint,null"`
	Region    string `pga:"region,null"`
	PathStyle bool   `pga:"path_style"`
}

func (Storage) table() string { return "pga_storage" }

// Folder is a drop folder.
type Folder struct {
	ID      int64  `pga:"folder_id"`
	Begin   int64  `pga:"begin_snapshot"`
	End     int64  `pga:"end_snapshot,null"`
	Path    string `pga:"path"`
	Name    string `pga:"folder_name"`
	Storage int64  `pga:"storage_id"`
}

func (Folder) table() string { return "pga_folder" }

// Namespace is a schema.
type Namespace struct {
	ID    int64  `pga:"schema_id"`
	UUID  string `pga:"schema_uuid,uuid"`
	Begin int64  `pga:"begin_snapshot"`
	End   int64  `pga:"end_snapshot,null"`
	Name  string `pga:"schema_name"`
}

func (Namespace) table() string { return "pga_schema" }

// Table is a lake table under one of its names.
type Table struct {
	ID      int64  `pga:"table_id"`
	UUID    string `pga:"table_uuid,uuid"`
	Begin   int64  `pga:"begin_snapshot"`
	End     int64  `pga:"end_snapshot,null"`
	Schema  int64  `pga:"schema_id"`
	Name    string `pga:"table_name"`
	Path    string `pga:"path"`
	Storage int64  `pga:"storage_id"`
}

func (Table) table() string { return "pga_table" }

// Column is a column of a lake table, between two changes to it.
type Column struct {
	ID           int64   `pga:"column_id"`
	Begin        int64   `pga:"begin_snapshot"`
	End          int64   `pga:"end_snapshot,null"`
	Table        int64   `pga:"table_id"`
	Order        int64   `pga:"column_order"`
	Name         string  `pga:"column_name"`
	Type         string  `pga:"column_type"`
	Initial      *string `pga:"initial_default"`
	Default      string  `pga:"default_value,null"`
	NullsAllowed bool    `pga:"nulls_allowed"`
	Declared     int64   `pga:"declared_type,null"`
	MaxLength    int64   `pga:"max_length,null"`
}

func (Column) table() string { return "pga_column" }

// Check is a check constraint of a lake table.
type Check struct {
	ID         int64  `pga:"check_id"`
	Table      int64  `pga:"table_id"`
	Name       string `pga:"check_name"`
	Columns    string `pga:"column_ids"`
	Expression string `pga:"expression"`
}

func (Check) table() string { return "pga_check" }

// Partitioning is how a table is partitioned, between two changes to that. It may have no columns.
type Partitioning struct {
	ID    int64 `pga:"partition_id"`
	Begin int64 `pga:"begin_snapshot"`
	End   int64 `pga:"end_snapshot,null"`
	Table int64 `pga:"table_id"`
}

func (Partitioning) table() string { return "pga_partition_info" }

// PartitionColumn is a column of a Partitioning.
type PartitionColumn struct {
	Partitioning int64  `pga:"partition_id"`
	Column       int64  `pga:"column_id"`
	Table        int64  `pga:"table_id"`
	Index        int64  `pga:"partition_key_index"`
	Transform    string `pga:"transform"`
	SourceType   string `pga:"source_type"`
}

func (PartitionColumn) table() string { return "pga_partition_column" }

// Layout is where a table's columns are in some of its files, as JSON.
type Layout struct {
	ID    int64  `pga:"layout_id"`
	Table int64  `pga:"table_id"`
	Text  string `pga:"layout"`
}

func (Layout) table() string { return "pga_layout" }

// Relation is anything in a schema but a lake table, as JSON.
type Relation struct {
	ID         int64  `pga:"relation_id"`
	Schema     int64  `pga:"schema_id"`
	Name       string `pga:"relation_name"`
	Definition string `pga:"definition"`
}

func (Relation) table() string { return "pga_relation" }

// MaterializedView is the definition, as JSON, of a lake table that is one.
type MaterializedView struct {
	Table      int64  `pga:"table_id"`
	Definition string `pga:"definition"`
}

func (MaterializedView) table() string { return "pga_materialized_view" }

// Role is a user or a group.
type Role struct {
	ID              int64  `pga:"role_id"`
	Name            string `pga:"role_name"`
	Login           bool   `pga:"can_login"`
	Verifier        string `pga:"verifier,null"`
	ConnectionLimit *int64 `pga:"connection_limit"`
}

func (Role) table() string { return "pga_role" }

// RoleSetting is a setting with which a role's sessions begin.
type RoleSetting struct {
	Role  int64  `pga:"role_id"`
	Name  string `pga:"setting_name"`
	Value string `pga:"value"`
}

func (RoleSetting) table() string { return "pga_role_setting" }

// Grant is a privilege, a membership or an ownership.
type Grant struct {
	Object    int64  `pga:"object_id"`
	Role      int64  `pga:"role_id"`
	Privilege string `pga:"privilege"`
}

func (Grant) table() string { return "pga_grant" }

// DefaultGrant is a grant that new objects get.
type DefaultGrant struct {
	Owner     int64  `pga:"owner_id"`
	Schema    int64  `pga:"schema_id"`
	Kind      string `pga:"object_kind"`
	Role      int64  `pga:"role_id"`
	Privilege string `pga:"privilege"`
}

func (DefaultGrant) table() string { return "pga_default_grant" }

// Extension is an extension that has been created.
type Extension struct {
	ID     int64  `pga:"extension_id"`
	Name   string `pga:"extension_name"`
	Schema int64  `pga:"schema_id"`
}

func (Extension) table() string { return "pga_extension" }

// Comment is the comment on an object or a column.
type Comment struct {
	Object int64  `pga:"object_id"`
	Text   string `pga:"comment"`
}

func (Comment) table() string { return "pga_comment" }

// Option is a setting of the lake, a schema or a table.
type Option struct {
	Name   string    `pga:"option_name"`
	Value  string    `pga:"value"`
	Object int64     `pga:"object_id"`
	SetAt  time.Time `pga:"set_at,null"`
}

func (Option) table() string { return "pga_option" }

// Tag is a name that keeps a version readable.
type Tag struct {
	Name     string    `pga:"tag_name"`
	Table    int64     `pga:"table_id"`
	Snapshot int64     `pga:"snapshot_id"`
	Created  time.Time `pga:"created_at"`
	Expires  time.Time `pga:"expires_at,null"`
}

func (Tag) table() string { return "pga_tag" }
