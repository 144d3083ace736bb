// Package monitor serves a lake's health and its Prometheus metrics over HTTP.
// They are read from the catalog when they are asked for.
package monitor

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dredge/dredge/catalog"
	"github.com/dredge/dredge/functions/lake"
)

// readTime bounds one reading of the catalog.
const readTime = 10 * time.Second

// Handler serves /healthz and /metrics. It counts the runs that complete after it is made.
func Handler(l *lake.Lake, version string, connections func() int) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		newCollector(l),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "dredge_connections", Help: "Clients that are logged in."},
			func() float64 { return float64(connections()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "dredge_build_info", Help: "Always 1.",
			ConstLabels: prometheus.Labels{"version": version, "format_version": fmt.Sprint(catalog.FormatVersion)},
		}, func() float64 { return 1 }),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(l.Logger.Handler(), slog.LevelWarn), MaxRequestsInFlight: 4,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		err := read(r.Context(), l, func(ctx context.Context, tx *lake.Tx) error {
			_, err := tx.Unfinished(ctx)
			return err
		})
		if err != nil {
			l.Logger.Warn("the health check failed", "error", err)
			http.Error(w, "the catalog does not answer", http.StatusServiceUnavailable)
			return
		}
		if err := l.CheckDisk(); err != nil {
			http.Error(w, err.Error()+": queries, expiry and sweeps work, and other writes do not", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// read does some work on a view of the catalog. It takes no lock.
func read(ctx context.Context, l *lake.Lake, work func(context.Context, *lake.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	tx, err := l.NewTx("the monitor")
	if err != nil {
		return err
	}
	defer tx.Close()
	if err := tx.Glance(ctx); err != nil {
		return err
	}
	return work(ctx, tx)
}
