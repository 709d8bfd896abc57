package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/braid-ml/braid/internal/dashboard"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
)

const httpUsage = "serve a dashboard, Prometheus metrics and probes on `HOST:PORT` (default $BRAID_HTTP, or none)"

// pageName is that of the page beside a model.
const pageName = "dashboard.html"

// shareDashboard has all of a launcher's children share an address, if one was given. The first shard takes it.
func shareDashboard(ctx context.Context, addr string, security secure.Config, log io.Writer) error {
	addr, err := dashboard.Reserve(ctx, dashboard.Config{Addr: addr, Security: security})
	if addr == "" {
		return err
	}
	fmt.Fprintf(log, "the dashboard is at http://%s/\n", addr)
	return os.Setenv(dashboard.Variable, addr)
}

// savePage writes the dashboard beside the model. The model is safe by then, so a failure is only a warning.
func (t *trainer) savePage(ctx context.Context, res *result, reports []*status.Report) {
	note := fmt.Sprintf("Trained on %d examples in %.1f s.", res.Examples, res.Seconds)
	if res.TestAUC != nil {
		note += fmt.Sprintf(" Test AUC %.4f.", *res.TestAUC)
	}
	if res.Interrupted {
		note += " It was interrupted."
	}
	observer := status.Observer{Reporter: status.ReporterOf(t.comm)}
	if err := dashboard.Save(filepath.Join(t.out, pageName), observer.Conclude(ctx, t.job, reports), note); err != nil {
		t.log.Warn("saved the model without its "+pageName, "cause", err)
	}
}
