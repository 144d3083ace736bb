package lake

import (
	"fmt"
	"os"

	"github.com/dredge/dredge/catalog"
)

// unlisted returns the files that the lake keeps beside those of its tables. It asks no
// storage, so that one which is down cannot hold up a query of what is stored.
func (l *Lake) unlisted() ([]catalog.Unlisted, error) {
	all, err := l.catalogFiles()
	if err != nil {
		return nil, FileFailure(err)
	}
	cached := catalog.Unlisted{Kind: catalog.CacheUsage, Name: cacheFolder}
	cached.Files, cached.Bytes = l.cache.Stored()
	all = append(all, cached)
	for _, s := range l.Catalog.Definitions().Storages {
		if store, err := l.Store(s); err == nil {
			own := catalog.Tally{Files: 1, Bytes: int64(len(store.marker.content()))}
			all = append(all, catalog.Unlisted{Kind: catalog.MetadataUsage, Name: fmt.Sprintf("storage %q", s.Name), Tally: own.Plus(l.watermarks.stored(s.ID))})
		}
	}
	return all, nil
}

// catalogFiles measures the files at the top of the data folder.
func (l *Lake) catalogFiles() ([]catalog.Unlisted, error) {
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	var named []catalog.Unlisted
	others := catalog.Unlisted{Kind: catalog.CatalogUsage, Name: "other files"}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() { // the log comes and goes
			continue
		}
		one := catalog.Tally{Files: 1, Bytes: info.Size()}
		if name := entry.Name(); name == CatalogFile || name == CatalogFile+".wal" {
			named = append(named, catalog.Unlisted{Kind: catalog.CatalogUsage, Name: name, Tally: one})
		} else {
			others.Tally = others.Plus(one)
		}
	}
	return append(named, others), nil
}
