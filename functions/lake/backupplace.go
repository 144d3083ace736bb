package lake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/pgerr"
	"github.com/dredge/dredge/storage"
	"github.com/dredge/dredge/storage/s3"
)

// Place is where a backup lies, or several do: a path or an s3:// URI. The rest says
// how a bucket is reached.
type Place struct {
	URI, Endpoint, Region string
	PathStyle             bool
}

func (p Place) access() *catalog.Storage {
	return &catalog.Storage{Name: p.URI, Endpoint: p.Endpoint, Region: p.Region, PathStyle: p.PathStyle}
}

// CheckEndpoint returns the URL of an S3 service in its canonical form.
func CheckEndpoint(endpoint string) (string, error) {
	access := &catalog.Storage{Endpoint: endpoint}
	err := checkEndpoint(access, storage.Location{Scheme: storage.SchemeS3})
	return access.Endpoint, err
}

// parentOf returns the folder that holds a location, or for a root, itself.
func parentOf(location storage.Location) storage.Location {
	location.Path = path.Dir(location.Path)
	if location.Path == "." {
		location.Path = ""
	}
	return location
}

// openPlace opens a folder for backups, which must be closed. It touches no file there.
func (l *Lake) openPlace(defs *catalog.Definitions, p Place, folder storage.Location) (*Store, *catalog.Storage, error) {
	access := p.access()
	if folder.Scheme == storage.SchemeS3 {
		if err := checkEndpoint(access, folder); err != nil {
			return nil, nil, err
		}
		theirs := l.accessTo(defs, storage.Location{Scheme: storage.SchemeS3, Bucket: folder.Bucket})
		if access.Endpoint == "" || access.Endpoint == theirs.Endpoint {
			access.Endpoint, access.Region, access.PathStyle = theirs.Endpoint, cmp.Or(p.Region, theirs.Region), p.PathStyle || theirs.PathStyle
		}
	}
	opened, err := l.openStore(access, folder)
	if err != nil {
		return nil, nil, err
	}
	bucket, _ := opened.(*s3.Store)
	if l.config.Wrap != nil {
		opened = l.config.Wrap(opened)
	}
	return &Store{Store: opened, Name: p.URI, location: folder, bucket: bucket, aliases: &l.aliases}, access, nil
}

// insideAnyStorage reports whether a folder is, or is in, a storage or a data folder of any lake.
func (l *Lake) insideAnyStorage(ctx context.Context, access *catalog.Storage, folder storage.Location) bool {
	if folder.Scheme == storage.SchemeFile {
		return insideAnyLake(folder.Path)
	}
	for ; !l.hasMarker(ctx, access, folder); folder = parentOf(folder) {
		if folder.Path == "" {
			return false
		}
	}
	return true
}

// CheckBackupPlace returns a value of the option backup_to in its canonical form.
func (tx *Tx) CheckBackupPlace(uri string) (string, error) {
	folder, err := storage.ParseLocation(uri)
	switch {
	case err != nil:
		return "", err
	case !filepath.IsAbs(uri) && !strings.Contains(uri, "://"):
		return "", pgerr.New(pgerr.InvalidParameterValue, "%q is neither an absolute path nor an s3:// URI", uri)
	case strings.Contains(folder.Path, "?"): // the engine would put its log beside the part before it
		return "", pgerr.New(pgerr.InvalidParameterValue, "the folder for backups cannot have a question mark in its path")
	}
	endpoint, _ := tx.Definitions().Option(catalog.BackupEndpoint, nil)
	owned, err := tx.Lake.owned(tx.Definitions(), endpoint)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(owned, func(own storage.Location) bool { return own.Contains(folder) || folder.Contains(own) }) {
		return "", overlapsLake(uri)
	}
	if folder.Scheme == storage.SchemeFile {
		return folder.Path, nil
	}
	return folder.String(), nil
}

func overlapsLake(uri string) error {
	return pgerr.New(pgerr.InvalidParameterValue, "%s overlaps a data folder or a storage", uri).WithHint("Give the backups a folder of their own.")
}

const (
	// placeMarkerKey is to the place in backup_to what markerKey is to a storage. It keeps
	// a copy of the lake from pushing out the lake's backups with its own.
	placeMarkerKey storage.Key = ".dredge-backups"
	// placeNote has the last folder that this lake claimed for backups. If that has no
	// marker, its volume is missing.
	placeNote = "backup-folder"
)

// scheduledPlace is the open place of the option backup_to.
type scheduledPlace struct {
	*Store
	lake   *Lake
	access *catalog.Storage
}

func (l *Lake) openScheduledPlace(defs *catalog.Definitions, p Place) (*scheduledPlace, error) {
	folder, err := storage.ParseLocation(p.URI)
	if err != nil {
		return nil, err
	}
	store, access, err := l.openPlace(defs, p, folder)
	return &scheduledPlace{Store: store, lake: l, access: access}, err
}

// owner reads the place's marker. It is nil if there is none.
func (p *scheduledPlace) owner(ctx context.Context) (*marker, error) {
	content, err := p.Read(ctx, placeMarkerKey)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrNoRoot) {
		return nil, nil
	}
	if err != nil {
		return nil, p.Failure(ctx, err)
	}
	var found marker
	if err := json.Unmarshal(content, &found); err != nil {
		return nil, pgerr.New(pgerr.IOError, "%s is damaged", p.URI(placeMarkerKey)).WithHint("Remove it, and run metastore.adopt_backups().")
	}
	if found.Catalog != p.lake.Catalog.UUID() {
		return nil, pgerr.New(pgerr.NotInPrerequisiteState, "%s has the backups of another catalog", p.Name).
			WithDetail("Its marker names catalog %s and the data folder %q.", found.Catalog, found.DataFolder).
			WithHint("Give each lake's backups a folder of their own.")
	}
	return &found, nil
}

// claim fails unless the place belongs to this data folder, or is new and then does.
func (p *scheduledPlace) claim(ctx context.Context) error {
	found, err := p.owner(ctx)
	switch {
	case err != nil:
		return err
	case found != nil && *found == p.lake.outsideMarker():
		return nil
	case found != nil:
		return pgerr.New(pgerr.NotInPrerequisiteState, "%s has the backups of a copy of this catalog in another data folder", p.Name).
			WithDetail("Its marker names the data folder %q.", found.DataFolder).
			WithHint("If this server has taken the other's place for good, run metastore.adopt_backups().")
	}
	if err := p.checkUnclaimed(); err != nil {
		return err
	}
	return p.mark(ctx, p.Create)
}

// checkUnclaimed fails if a place without a marker once had one.
func (p *scheduledPlace) checkUnclaimed() error {
	claimed, err := readNote(p.lake.dir, placeNote)
	if err != nil {
		return FileFailure(err)
	}
	if claimed == p.Name {
		return pgerr.New(pgerr.IOError, "the folder for backups has no marker at %s", p.URI(placeMarkerKey)).
			WithHint("Check that its volume is mounted. If the folder was emptied or lost, run metastore.adopt_backups().")
	}
	return nil
}

func (p *scheduledPlace) mark(ctx context.Context, write func(context.Context, storage.Key, []byte) error) error {
	if p.lake.insideAnyStorage(ctx, p.access, p.location) {
		return overlapsLake(p.Name)
	}
	local := p.location.Scheme == storage.SchemeFile
	if local {
		if err := storage.MakeRoot(p.location.Path); err != nil {
			return p.Failure(ctx, err)
		}
	}
	if err := write(ctx, placeMarkerKey, p.lake.outsideMarker().content()); err != nil {
		return p.Failure(ctx, err)
	}
	if !local {
		return nil
	}
	return FileFailure(writeNote(p.lake.dir, placeNote, p.Name))
}

// AdoptBackups makes this data folder the owner of the place in backup_to.
func (tx *Tx) AdoptBackups(ctx context.Context) error {
	if !tx.Lone {
		return pgerr.New(pgerr.ActiveTransaction, "metastore.adopt_backups cannot run inside a transaction block")
	}
	plan := backupPlanOf(tx.Definitions())
	if plan.URI == "" {
		return pgerr.New(pgerr.NotInPrerequisiteState, "the option backup_to is not set")
	}
	place, err := tx.Lake.openScheduledPlace(tx.Definitions(), plan.Place)
	if err != nil {
		return err
	}
	defer place.Close()
	if _, err := place.owner(ctx); err != nil {
		return err
	}
	if err := place.mark(ctx, place.Replace); err != nil {
		return err
	}
	tx.AfterCommit(tx.renewNow)
	return nil
}

// readNote reads a small file of the data folder, which is empty if it is missing.
func readNote(dir, name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSuffix(string(content), "\n"), err
}

func writeNote(dir, name, text string) error {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text+"\n"), 0o600); err != nil {
		return err
	}
	return errors.Join(syncFile(path), syncFile(dir))
}
